//! The policy format: loading, building, matching and reviewing.

mod builder;
mod examples;
mod loader;
mod memory;
mod redirect;
mod released;
mod requests;
mod review;
mod rules;
#[cfg(feature = "schema")]
mod schema;
mod successes;
mod waits;

use redial::{CallOptions, Decision, Now, Policy, Reply, Request, Situation, decide};
use serde_json::Value;

#[track_caller]
fn load(document: &Value) -> Policy {
    Policy::from_json(document.to_string()).unwrap()
}

/// The policy's document, with all that it inherits.
fn merged(policy: &Policy) -> Value {
    serde_json::from_str(&policy.to_json()).unwrap()
}

#[track_caller]
fn refusal(json: impl AsRef<[u8]>) -> String {
    Policy::from_json(json).unwrap_err().to_string()
}

/// The lines of a table, each `case => expected`. Blank lines and `//` comments are left out.
fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
    lines.map(|line| line.split_once(" => ").unwrap())
}

/// Sun, 15 Mar 2026 12:00:00 GMT.
const WALL: i64 = 1_773_576_000_000_000_000;

fn described(policy: &Policy, method: &str, url: &str) -> CallOptions {
    CallOptions::new().describe(policy, &Request::new(method, url))
}

fn decided(policy: &Policy, options: CallOptions, reply: Reply<'_>) -> Decision {
    let mut situation = Situation::new(1, Now::from_nanos(0, WALL), 1);
    situation.options = options;
    decide(policy, reply, &situation).unwrap()
}

/// `done`, `retry`, `throttle` or the reason of a stop, with a `?` if the request may have run.
fn verdict(policy: &Policy, options: CallOptions, reply: Reply<'_>) -> String {
    let (name, may_have_run) = match decided(policy, options, reply) {
        Decision::Done => ("done", false),
        Decision::Retry(retry) if retry.is_throttle() => ("throttle", retry.may_have_run()),
        Decision::Retry(retry) => ("retry", retry.may_have_run()),
        Decision::Stop(stop) => (stop.reason().as_str(), stop.may_have_run()),
    };
    format!("{name}{}", if may_have_run { "?" } else { "" })
}
