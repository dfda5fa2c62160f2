//! A script, and the requests that reached it.

use std::time::Duration;

use serde::Serialize;

use crate::request::{Request, header};
use crate::step::Step;
use crate::window::Window;

/// A whole request, as the server saw it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Arrival {
    /// Whole milliseconds from the mock's start to the request's last byte.
    pub at_ms: u64,
    /// Such as `POST`.
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// Each `(name, value)` in order, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body as text.
    pub body: String,
    /// The connection's serial number, from 1. A number seen before means a warm connection.
    pub connection: u64,
    /// The status of the answer, or `None` (JSON `null`) if the step gives none.
    pub status: Option<u16>,
}

impl Arrival {
    pub(crate) fn new(request: &Request, answer: &Step, now: Duration) -> Self {
        Self {
            at_ms: now.as_millis() as u64,
            method: request.method.clone(),
            target: request.target.clone(),
            headers: request.headers.clone(),
            body: String::from_utf8_lossy(&request.body).into_owned(),
            connection: request.connection,
            status: answer.status(),
        }
    }

    /// The first value of a header, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }
}

/// A stand-in for a real API. It shares no limiter with redial, which it is there to check.
pub(crate) trait Api: Send {
    /// `now` counts from the mock's start.
    fn answer(&mut self, request: &Request, now: Duration) -> Step;

    fn report(&self) -> Option<serde_json::Value> {
        None
    }
}

#[derive(Default)]
pub(crate) struct Script {
    /// Answers in place of the steps.
    pub api: Option<Box<dyn Api>>,
    pub steps: Vec<Step>,
    pub window: Option<Window>,
    pub played: usize,
    pub arrivals: Vec<Arrival>,
}

impl Script {
    pub fn of(api: impl Api + 'static) -> Self {
        Self { api: Some(Box::new(api)), ..Self::default() }
    }

    pub fn answer(&mut self, request: &Request, now: Duration) -> Step {
        let refusal = self.window.as_mut().and_then(|window| window.refusal(now));
        let step = refusal.unwrap_or_else(|| self.next_step(request, now));
        self.arrivals.push(Arrival::new(request, &step, now));
        step
    }

    fn next_step(&mut self, request: &Request, now: Duration) -> Step {
        if let Some(api) = &mut self.api {
            return api.answer(request, now);
        }
        let step = self.steps.get(self.played).or(self.steps.last());
        self.played += 1;
        step.cloned().unwrap_or_default()
    }
}
