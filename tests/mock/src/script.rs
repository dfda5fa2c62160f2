//! Named scripts, and the requests that reached each.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use crate::apis::{Api, Expand};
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

/// The name of the script that is the Expand API.
pub(crate) const API: &str = "v1";

pub(crate) struct Scripts(HashMap<String, Script>);

impl Default for Scripts {
    fn default() -> Self {
        let mut scripts = Self(HashMap::new());
        scripts.named(API).serve(Expand::default());
        scripts
    }
}

impl Scripts {
    pub fn get(&mut self, name: &str) -> Option<&mut Script> {
        self.0.get_mut(name)
    }

    /// The script of this name, made if there is none.
    pub fn named(&mut self, name: &str) -> &mut Script {
        self.0.entry(name.into()).or_default()
    }
}

#[derive(Default)]
pub(crate) struct Script {
    /// Answers in place of the steps.
    api: Option<Box<dyn Api>>,
    steps: Vec<Step>,
    played: usize,
    window: Option<Window>,
    pub arrivals: Vec<Arrival>,
}

impl Script {
    pub fn play(&mut self, steps: Vec<Step>) {
        *self = Self { steps, window: self.window.take(), ..Self::default() };
    }

    pub fn serve(&mut self, api: impl Api + 'static) {
        *self = Self { api: Some(Box::new(api)), ..Self::default() };
    }

    /// What the API has counted, if there is one and it counts.
    pub fn report(&self) -> Option<serde_json::Value> {
        self.api.as_ref()?.report()
    }

    pub fn limit(&mut self, requests: usize, per: Duration) {
        self.window = Some(Window::new(requests, per));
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
