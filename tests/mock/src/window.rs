//! The server's sliding window. It shares no code with redial's, which it is there to check.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::step::Step;

/// A window, as JSON gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limit {
    pub requests: usize,
    per_ms: u64,
}

impl Limit {
    pub fn per(&self) -> Duration {
        Duration::from_millis(self.per_ms)
    }
}

pub(crate) struct Window {
    requests: usize,
    per: Duration,
    admitted: VecDeque<Duration>,
}

impl Window {
    pub fn new(requests: usize, per: Duration) -> Self {
        Self { requests, per, admitted: VecDeque::new() }
    }

    /// Counts a request, or gives the 429 that refuses it.
    pub fn refusal(&mut self, now: Duration) -> Option<Step> {
        while self.admitted.front().is_some_and(|&oldest| now - oldest >= self.per) {
            self.admitted.pop_front();
        }
        if self.admitted.len() < self.requests {
            self.admitted.push_back(now);
            return None;
        }
        let age = self.admitted.front().map_or(Duration::ZERO, |&oldest| now - oldest);
        Some(too_many_requests(self.requests, self.per - age))
    }
}

pub(crate) fn too_many_requests(limit: usize, wait: Duration) -> Step {
    let detail = format!("Rate limit exceeded. {limit} requests per minute allowed.");
    Step::json(429, json!({"detail": detail})).retry_after(wait)
}
