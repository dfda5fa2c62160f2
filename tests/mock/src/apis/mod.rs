//! Stand-ins for real APIs. They share no limiter with redial, which they are there to check.

mod expand;
mod github;
mod models;

use std::time::{Duration, SystemTime};

pub(crate) use expand::Expand;
pub(crate) use github::GitHub;
pub(crate) use models::Models;

use crate::request::Request;
use crate::step::Step;

pub(crate) trait Api: Send {
    /// `now` counts from the mock's start.
    fn answer(&mut self, request: &Request, now: Duration) -> Step;

    fn report(&self) -> Option<serde_json::Value> {
        None
    }
}

fn dated(step: Step) -> Step {
    let sent = SystemTime::now() + Duration::from_millis(step.delay_ms);
    step.header("date", httpdate::fmt_http_date(sent))
}
