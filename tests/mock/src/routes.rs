//! Which request gets which answer.

use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use serde::Deserialize;
use serde_json::json;

use crate::apis::{GitHub, Models};
use crate::programs::Nginx;
use crate::request::Request;
use crate::script::{API, Scripts};
use crate::step::Step;
use crate::window::Limit;
use crate::wire::Referee;

/// The name of the script that is GitHub's API.
const GITHUB: &str = "github";

pub(crate) struct Routes {
    /// A second origin with the same routes.
    pub other_url: OnceLock<String>,
    started: Instant,
    scripts: Mutex<Scripts>,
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
            started: Instant::now(),
            scripts: Mutex::default(),
            referee: Referee::default(),
            nginxes: Mutex::default(),
        }
    }

    pub fn scripts(&self) -> MutexGuard<'_, Scripts> {
        self.scripts.lock().unwrap()
    }

    pub fn answer(&self, request: &Request) -> Step {
        let path = request.path().trim_start_matches('/');
        let (route, rest) = path.split_once('/').unwrap_or((path, ""));
        let answer = match (request.method.as_str(), route) {
            (_, "wire") => self.referee.answer(request, rest),
            ("POST", "nginx") => self.start_nginx(&request.body),
            _ => self.script(request, route, rest),
        };
        answer.unwrap_or_else(|error| {
            Step::text(if error.kind() == io::ErrorKind::NotFound { 404 } else { 400 }, error)
        })
    }

    fn script(&self, request: &Request, route: &str, name: &str) -> io::Result<Step> {
        let mut scripts = self.scripts();
        // The clock is read under the lock, so that arrivals are in order of time.
        let now = self.started.elapsed();
        let step = match (request.method.as_str(), route) {
            ("PUT", "script") => {
                let steps = serde_json::from_slice(&request.body)?;
                scripts.named(name).play(steps);
                Some(Step::default())
            }
            ("PUT", "limit") => {
                let limit: Limit = serde_json::from_slice(&request.body)?;
                scripts.named(name).limit(limit.requests, limit.per());
                Some(Step::default())
            }
            ("PUT", "models") => {
                let models = Models::new(serde_json::from_slice(&request.body)?);
                scripts.named(API).serve(models);
                Some(Step::default())
            }
            ("GET", "models") => {
                scripts.get(API).and_then(|it| it.report()).map(|it| Step::json(200, it))
            }
            ("PUT", GITHUB) => {
                let downloads = self.other_url.get().cloned().unwrap_or_default();
                let github = GitHub::new(serde_json::from_slice(&request.body)?, downloads);
                scripts.named(GITHUB).serve(github);
                Some(Step::default())
            }
            (_, "repos" | "repositories" | "search" | "download") => {
                scripts.get(GITHUB).map(|it| it.answer(request, now))
            }
            ("GET", "arrivals") => scripts.get(name).map(|it| Step::json(200, json!(it.arrivals))),
            ("GET", "count") => scripts.get(name).map(|it| Step::text(200, it.arrivals.len())),
            (_, "run") => scripts.get(name).map(|it| it.answer(request, now)),
            (_, API) => scripts.get(API).map(|it| it.answer(request, now)),
            _ => None,
        };
        Ok(step.unwrap_or_else(|| Step::text(404, "the mock has no such route or script")))
    }

    fn start_nginx(&self, body: &[u8]) -> io::Result<Step> {
        let more: Directives =
            if body.is_empty() { Directives::default() } else { serde_json::from_slice(body)? };
        let nginx = Nginx::with(&more.http, &more.server)?;
        let urls = format!("{}\n{}\n", nginx.url(), nginx.http2_url());
        self.nginxes.lock().unwrap().push(nginx);
        Ok(Step::text(200, urls))
    }
}
