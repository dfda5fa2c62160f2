//! One line of a scenario file.

use std::time::Duration;

use serde::Deserialize;

use super::expect::{Expect, OF_A_CALL, OF_A_SCENARIO};
use crate::base::node::{MILLION, Node, Result};
use crate::sim::agenda::DEFAULT_START;
use crate::{CallOptions, Failure, Policy, Reply, Request};

const CALL_KEYS: &str = "at_ms repeat every_ms idempotent priority cost key scope method path \
    request_body deadline_ms max_queue_ms max_attempts attempt_timeout_ms cancel_after_ms replies expect";

#[derive(Debug)]
pub(super) struct Script {
    pub name: String,
    pub why: Option<String>,
    pub seed: u64,
    /// In Unix nanoseconds.
    pub start: i64,
    calls: Vec<CallScript>,
    pub expect: Expect,
}

#[derive(Debug)]
pub(super) struct CallScript {
    at: Duration,
    repeat: u32,
    every: Duration,
    pub options: CallOptions,
    pub cancel_after: Option<Duration>,
    replies: Vec<ReplyScript>,
    pub expect: Expect,
}

#[derive(Debug)]
pub(super) struct ReplyScript {
    pub after: Duration,
    status: std::result::Result<u16, Failure>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    pub redirected: Option<u16>,
}

impl Script {
    /// `policy` is the scenario's own, which describes its requests.
    pub(super) fn read(keys: &Node<'_>, policy: &Policy) -> Result<Self> {
        keys.allow_keys("name why policy seed start calls expect")?;
        let calls = keys.get("calls");
        let script = Self {
            name: keys.get("name").text()?.into(),
            why: keys.get("why").optional(Node::text)?.map(String::from),
            seed: keys.get("seed").optional(any_count)?.unwrap_or(1),
            start: keys.get("start").optional(timestamp)?.unwrap_or(DEFAULT_START),
            calls: calls.list(|call| CallScript::read(call, policy))?,
            expect: Expect::read(&keys.get("expect"), OF_A_SCENARIO)?,
        };
        let count: u64 = script.calls.iter().map(|call| u64::from(call.repeat)).sum();
        if calls.value().is_null() || count > MILLION.into() {
            return Err(calls.error("expected a list of at most 1000000, repeats included"));
        }
        Ok(script)
    }

    /// Each call with its start, repeats spelled out.
    pub(super) fn starts(&self) -> impl Iterator<Item = (&CallScript, Duration)> {
        self.calls
            .iter()
            .flat_map(|call| (0..call.repeat).map(move |n| (call, call.at + call.every * n)))
    }
}

impl CallScript {
    fn read(keys: &Node<'_>, policy: &Policy) -> Result<Self> {
        keys.allow_keys(CALL_KEYS)?;
        let replies = keys.get("replies").list(ReplyScript::read)?;
        if replies.is_empty() {
            return Err(keys.get("replies").expected("at least one reply"));
        }
        Ok(Self {
            at: keys.get("at_ms").duration_or_zero()?,
            repeat: keys.get("repeat").count_or_one(MILLION)?,
            every: keys.get("every_ms").duration_or_zero()?,
            options: options(keys, policy)?,
            cancel_after: keys.get("cancel_after_ms").optional(Node::duration)?,
            replies,
            expect: Expect::read(&keys.get("expect"), OF_A_CALL)?,
        })
    }

    /// The last reply repeats.
    pub(super) fn reply_to(&self, attempt: u32) -> &ReplyScript {
        &self.replies[self.replies.len().min(attempt as usize) - 1]
    }
}

fn options(call: &Node<'_>, policy: &Policy) -> Result<CallOptions> {
    let text = |key| call.get(key).optional(|it| it.text().map(String::from));
    let time = |key| call.get(key).optional(|it| it.millis(0));
    let mut options = CallOptions::new().priority(call.get("priority").priority()?);
    options.idempotent = call.get("idempotent").flag()?;
    options.cost = call.get("cost").optional(any_count)?;
    options.deadline = time("deadline_ms")?;
    options.max_queue = time("max_queue_ms")?;
    options.attempt_timeout = time("attempt_timeout_ms")?;
    options.max_attempts = call.get("max_attempts").optional(|it| it.count(1, u32::MAX))?;
    options = text("key")?.map_or(options, |label| options.key(label));
    options = text("scope")?.map_or(options, |label| options.scope(label));
    let (method, path, body) = (text("method")?, text("path")?, text("request_body")?);
    if method.is_none() && path.is_none() {
        return Ok(options);
    }
    let [method, path, body] = [method, path, body].map(Option::unwrap_or_default);
    Ok(options.describe(policy, &Request::new(&method, &path).body(body.as_bytes())))
}

impl ReplyScript {
    fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys("after_ms status headers body body_hex failure redirected")?;
        let status = keys.get("status").optional(|it| it.count(200, 999))?;
        let failure = keys.get("failure").optional(|it| it.word(&Failure::NAMES))?;
        let headers = keys.get("headers").list(|it| {
            Deserialize::deserialize(it.value()).map_err(|_| it.expected("[name, value]"))
        })?;
        let text = keys.get("body").optional(Node::text)?.unwrap_or_default();
        let bytes = (keys.get("body_hex")).optional(|it| {
            hex::decode(it.text()?).map_err(|_| it.expected("pairs of hex digits"))
        })?;
        let body = match bytes.filter(|bytes| !bytes.is_empty()) {
            Some(_) if !text.is_empty() => {
                return Err(keys.error("expected either body or body_hex"));
            }
            bytes => bytes.unwrap_or(text.into()),
        };
        let status = match (status, failure) {
            (Some(status), None) => Ok(status as u16),
            (None, Some(failure)) if headers.is_empty() && body.is_empty() => Err(failure),
            (None, Some(_)) => return Err(keys.error("a failure has no headers or body")),
            _ => return Err(keys.error("expected either status or failure")),
        };
        let after = keys.get("after_ms").duration_or_zero()?;
        let redirected = keys.get("redirected").optional(|it| Ok(it.count(0, 65_535)? as u16))?;
        Ok(Self { after, status, headers, body, redirected })
    }

    pub(super) fn reply(&self) -> Reply<'_> {
        self.status.map_or_else(Reply::from, |it| Reply::response(it, &self.headers, &self.body))
    }
}

fn any_count(count: &Node<'_>) -> Result<u64> {
    count.value().as_u64().ok_or_else(|| count.expected("a whole number, at least 0"))
}

fn timestamp(time: &Node<'_>) -> Result<i64> {
    let parsed = time.text()?.parse::<jiff::Timestamp>().ok();
    let nanos = parsed.and_then(|time| time.as_nanosecond().try_into().ok());
    nanos.ok_or_else(|| time.expected("a time such as 2026-03-15T12:00:00Z, from 1678 to 2261"))
}
