//! GitHub's redirects, and its `core` and `search` limits.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::json;

use crate::request::Request;
use crate::script::Api;
use crate::step::Step;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    core: u64,
    search: u64,
    window_ms: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { core: 5000, search: 30, window_ms: 3_600_000 }
    }
}

pub(crate) struct GitHub {
    settings: Settings,
    /// The origin that serves files.
    downloads: String,
    windows: HashMap<&'static str, FixedWindow>,
}

#[derive(Default)]
struct FixedWindow {
    /// In Unix seconds.
    reset: u64,
    used: u64,
}

impl GitHub {
    pub fn new(settings: Settings, downloads: String) -> Self {
        Self { settings, downloads, windows: HashMap::new() }
    }
}

impl Api for GitHub {
    fn answer(&mut self, request: &Request, _: Duration) -> Step {
        let path: Vec<_> = request.path().split('/').skip(1).collect();
        let (resource, limit) = match path[..] {
            ["download"] if request.header("authorization").is_some() => {
                return Step::text(400, "a signed URL takes no other credential");
            }
            ["download"] => return Step::text(200, "the file"),
            ["search", ..] => ("search", self.settings.search),
            _ => ("core", self.settings.core),
        };
        let window = self.windows.entry(resource).or_default();
        if unix_time(Duration::ZERO).as_secs() >= window.reset {
            let end = unix_time(Duration::from_millis(self.settings.window_ms));
            *window = FixedWindow { reset: end.as_secs_f64().ceil() as u64, used: 0 };
        }
        let step = if window.used < limit {
            window.used += 1;
            route(&path, &request.origin(), &self.downloads)
        } else {
            Step::json(403, json!({"message": "API rate limit exceeded for user ID 1."}))
        };
        step.dated()
            .header("x-ratelimit-limit", limit)
            .header("x-ratelimit-remaining", limit - window.used)
            .header("x-ratelimit-used", window.used)
            .header("x-ratelimit-reset", window.reset)
            .header("x-ratelimit-resource", resource)
    }
}

/// The Unix time that is `delay` from now.
fn unix_time(delay: Duration) -> Duration {
    (SystemTime::now() + delay).duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn route(path: &[&str], origin: &str, downloads: &str) -> Step {
    let repository = |owner, name| {
        Step::json(200, json!({"id": 1, "name": name, "full_name": format!("{owner}/{name}")}))
    };
    match *path {
        ["repos", _, "old"] => Step::json(301, json!({"message": "Moved Permanently"}))
            .header("location", format!("{origin}/repositories/1")),
        ["repositories", "1"] => repository("octo", "new"),
        ["repos", owner, name] => repository(owner, name),
        ["repos", _, _, "releases", "assets", _] | ["repos", _, _, "tarball", ..] => {
            Step::text(302, "").header("location", format!("{downloads}/download?signature=1"))
        }
        ["search", _] => {
            Step::json(200, json!({"total_count": 0, "incomplete_results": false, "items": []}))
        }
        _ => Step::json(404, json!({"message": "Not Found"})),
    }
}
