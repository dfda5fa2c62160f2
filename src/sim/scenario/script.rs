//! One line of a scenario file.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::value::RawValue;

use super::expect::{CallExpectation, ScenarioExpectation};
use crate::base::text::without_bom;
use crate::sim::json::Millis;
use crate::{CallOptions, Failure, Policy, Reply, Request};

const MAX_CALLS: u64 = 1_000_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a scenario: an object with name and calls, on one line")]
pub(super) struct Script {
    pub name: String,
    pub why: Option<String>,
    pub policy: Option<Box<RawValue>>,
    pub seed: Option<u64>,
    /// In Unix nanoseconds.
    #[serde(default, deserialize_with = "timestamp")]
    pub start: Option<i64>,
    pub calls: Vec<CallScript>,
    #[serde(default)]
    pub expect: ScenarioExpectation,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a call: an object with replies")]
pub(super) struct CallScript {
    at_ms: Millis,
    repeat: Option<NonZeroU32>,
    every_ms: Millis,
    idempotent: Option<bool>,
    priority: i32,
    cost: Option<u64>,
    key: Option<String>,
    scope: Option<String>,
    method: Option<String>,
    path: Option<String>,
    request_body: String,
    deadline_ms: Option<Millis>,
    max_queue_ms: Option<Millis>,
    max_attempts: Option<NonZeroU32>,
    attempt_timeout_ms: Option<Millis>,
    pub cancel_after_ms: Option<Millis>,
    replies: Vec<ReplyScript>,
    pub expect: CallExpectation,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a reply: an object with status or failure")]
pub(super) struct ReplyScript {
    pub after_ms: Millis,
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: String,
    #[serde(with = "hex")]
    body_hex: Vec<u8>,
    failure: Option<Failure>,
    pub redirected: Option<u16>,
}

pub(super) fn read(line: &[u8]) -> Result<Script, String> {
    // Files that were joined end to end have a byte-order mark on later lines too.
    let mut json = serde_json::Deserializer::from_slice(without_bom(line));
    let in_columns = |error: String| error.replace(" at line 1 column ", " at column ");
    let script: Script = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let hint = if error.inner().is_eof() { "; a scenario must fit on one line" } else { "" };
        in_columns(format!("{error}{hint}"))
    })?;
    json.end().map_err(|error| in_columns(error.to_string()))?;

    if script.calls.iter().map(|call| u64::from(call.repeats())).sum::<u64>() > MAX_CALLS {
        return Err(format!("calls: expected at most {MAX_CALLS}, repeats included"));
    }
    for (index, call) in script.calls.iter().enumerate() {
        if call.replies.is_empty() {
            return Err(format!("calls[{index}].replies: expected at least one reply"));
        }
        for (number, reply) in call.replies.iter().enumerate() {
            let name = |problem| format!("calls[{index}].replies[{number}]: {problem}");
            reply.check().map_err(name)?;
        }
    }
    Ok(script)
}

impl Script {
    /// Each call with its start, repeats spelled out.
    pub(super) fn starts(&self) -> impl Iterator<Item = (&CallScript, Duration)> {
        self.calls.iter().flat_map(|call| {
            (0..call.repeats()).map(move |n| (call, call.at_ms.0 + call.every_ms.0 * n))
        })
    }
}

impl CallScript {
    fn repeats(&self) -> u32 {
        self.repeat.map_or(1, NonZeroU32::get)
    }

    pub(super) fn options(&self, policy: &Policy) -> CallOptions {
        let mut options = CallOptions::new().priority(self.priority);
        options = self.idempotent.map_or(options, |idempotent| options.idempotent(idempotent));
        options = self.cost.map_or(options, |cost| options.cost(cost));
        options = self.key.as_ref().map_or(options, |label| options.key(label));
        options = self.scope.as_ref().map_or(options, |label| options.scope(label));
        options = self.deadline_ms.map_or(options, |it| options.deadline(it.0));
        options = self.max_queue_ms.map_or(options, |it| options.max_queue(it.0));
        options = self.max_attempts.map_or(options, |it| options.max_attempts(it.get()));
        options = self.attempt_timeout_ms.map_or(options, |it| options.attempt_timeout(it.0));
        if self.method.is_none() && self.path.is_none() {
            return options;
        }
        let (method, path) = (self.method.as_deref(), self.path.as_deref());
        let request = Request::new(method.unwrap_or_default(), path.unwrap_or_default());
        options.describe(policy, &request.body(self.request_body.as_bytes()))
    }

    /// The last reply repeats.
    pub(super) fn reply_to(&self, attempt: u32) -> &ReplyScript {
        &self.replies[self.replies.len().min(attempt as usize) - 1]
    }
}

impl ReplyScript {
    fn check(&self) -> Result<(), &'static str> {
        let has_content =
            !(self.headers.is_empty() && self.body.is_empty() && self.body_hex.is_empty());
        match (self.status, self.failure) {
            (Some(_), Some(_)) | (None, None) => Err("expected either status or failure"),
            (Some(..200 | 1000..), _) => Err("expected a status from 200 to 999"),
            (None, _) if has_content => Err("a failure has no headers or body"),
            _ if !self.body.is_empty() && !self.body_hex.is_empty() => {
                Err("expected either body or body_hex")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn reply(&self) -> Reply<'_> {
        let body = if self.body.is_empty() { &self.body_hex } else { self.body.as_bytes() };
        match self.failure {
            Some(failure) => failure.into(),
            None => Reply::response(self.status.unwrap_or_default(), &self.headers, body),
        }
    }
}

fn timestamp<'a, D: Deserializer<'a>>(json: D) -> Result<Option<i64>, D::Error> {
    let time = String::deserialize(json)?.parse::<jiff::Timestamp>().ok();
    time.and_then(|time| time.as_nanosecond().try_into().ok()).map(Some).ok_or_else(|| {
        Error::custom("expected a time such as 2026-03-15T12:00:00Z, from 1678 to 2261")
    })
}
