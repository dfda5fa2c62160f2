//! The server's sliding window. It shares no code with redial's, which it is there to check.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::step::Step;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Window {
    requests: usize,
    per_ms: u64,
    #[serde(skip)]
    admitted: VecDeque<Duration>,
}

impl Window {
    /// Counts a request, or gives the 429 that refuses it.
    pub fn refusal(&mut self, now: Duration) -> Option<Step> {
        let per = Duration::from_millis(self.per_ms);
        while self.admitted.front().is_some_and(|&oldest| now - oldest >= per) {
            self.admitted.pop_front();
        }
        if self.admitted.len() < self.requests {
            self.admitted.push_back(now);
            return None;
        }
        let age = self.admitted.front().map_or(Duration::ZERO, |&oldest| now - oldest);
        Some(too_many_requests(self.requests, per - age))
    }
}

pub(crate) fn too_many_requests(limit: usize, wait: Duration) -> Step {
    let detail = format!("Rate limit exceeded. {limit} requests per minute allowed.");
    Step::json(429, json!({"detail": detail})).retry_after(wait)
}
