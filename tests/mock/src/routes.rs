//! Which request gets which answer.

use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, from_slice, json};

use crate::apis::{Expand, GitHub, Models};
use crate::programs::Nginx;
use crate::request::Request;
use crate::script::Script;
use crate::step::Step;
use crate::wire::Referee;

/// The name of the script that is the Expand API, or the model APIs.
const API: &str = "v1";
const GITHUB: &str = "github";

pub(crate) struct Routes {
    /// A second origin with the same routes.
    pub other_url: OnceLock<String>,
    pub scripts: Mutex<HashMap<String, Script>>,
    started: Instant,
    referee: Referee,
    nginxes: Mutex<Vec<Nginx>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Directives {
    http: String,
    server: String,
}

impl Routes {
    pub fn new() -> Self {
        Self {
            other_url: OnceLock::new(),
            scripts: Mutex::new([(API.into(), Script::of(Expand::default()))].into()),
            started: Instant::now(),
            referee: Referee::default(),
            nginxes: Mutex::default(),
        }
    }

    pub fn answer(&self, request: &Request) -> Step {
        let path = request.path().trim_start_matches('/');
        let (route, rest) = path.split_once('/').unwrap_or((path, ""));
        let answer = match (request.method.as_str(), route) {
            (_, "wire") => self.referee.answer(request, rest),
            ("POST", "nginx") => self.start_nginx(&request.body),
            ("PUT", "script" | "limit" | "models" | GITHUB) => {
                self.put(route, rest, &request.body).map(|()| Step::default())
            }
            _ => self.play(request, route, rest).ok_or_else(|| {
                io::Error::new(io::ErrorKind::NotFound, "the mock has no such route or script")
            }),
        };
        answer.unwrap_or_else(|error| {
            Step::text(if error.kind() == io::ErrorKind::NotFound { 404 } else { 400 }, error)
        })
    }

    pub fn put(&self, route: &str, name: &str, json: &[u8]) -> io::Result<()> {
        let mut scripts = self.scripts.lock().unwrap();
        let (name, script) = match route {
            "script" => {
                let steps = from_slice(json)?;
                let window = scripts.remove(name).and_then(|old| old.window);
                (name, Script { steps, window, ..Script::default() })
            }
            "limit" => {
                let window = Some(from_slice(json)?);
                (name, Script { window, ..scripts.remove(name).unwrap_or_default() })
            }
            "models" => (API, Script::of(Models::new(from_slice(json)?))),
            _ => {
                let downloads = self.other_url.get().cloned().unwrap_or_default();
                (GITHUB, Script::of(GitHub::new(from_slice(json)?, downloads)))
            }
        };
        scripts.insert(name.into(), script);
        Ok(())
    }

    pub fn models_report(&self) -> Option<Value> {
        self.scripts.lock().unwrap().get(API)?.api.as_ref()?.report()
    }

    fn play(&self, request: &Request, route: &str, name: &str) -> Option<Step> {
        let scripts = || self.scripts.lock().unwrap();
        let name = match (request.method.as_str(), route) {
            ("GET", "models") => return Some(Step::json(200, self.models_report()?)),
            ("GET", "arrivals") => {
                return Some(Step::json(200, json!(scripts().get(name)?.arrivals)));
            }
            ("GET", "count") => return Some(Step::text(200, scripts().get(name)?.arrivals.len())),
            (_, "repos" | "repositories" | "search" | "download") => GITHUB,
            (_, API) => API,
            (_, "run") => name,
            _ => return None,
        };
        // The clock is read under the lock, so that arrivals are in order of time.
        Some(scripts().get_mut(name)?.answer(request, self.started.elapsed()))
    }

    fn start_nginx(&self, body: &[u8]) -> io::Result<Step> {
        let more: Directives =
            if body.is_empty() { Directives::default() } else { from_slice(body)? };
        let nginx = Nginx::with(&more.http, &more.server)?;
        let urls = format!("{}\n{}\n", nginx.url(), nginx.http2_url());
        self.nginxes.lock().unwrap().push(nginx);
        Ok(Step::text(200, urls))
    }
}
