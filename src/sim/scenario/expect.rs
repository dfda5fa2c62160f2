//! What a scenario expects, and whether it came about.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::record::{CallRecord, Millis};
use crate::Printable;
use crate::base::node::{Node, Result};

/// A microsecond.
const TOLERANCE: f64 = 0.001;

pub(super) const OF_A_CALL: &str =
    "end status tag may_have_run sends first_send_ms end_ms retry_in_ms timeouts_ms waits_ms";
pub(super) const OF_A_SCENARIO: &str = "sends done last_end_ms most_sends_in";

/// An `expect` object, as it was written.
#[derive(Debug)]
pub(super) struct Expect(Value);

impl Expect {
    pub(super) fn read(keys: &Node<'_>, allowed: &str) -> Result<Self> {
        keys.optional(|it| it.allow_keys(allowed))?;
        keys.entries(|key, value| match key {
            _ if value.value().is_null() => Ok(()),
            "end" | "tag" => value.text().map(drop),
            "may_have_run" => value.flag().map(drop),
            "timeouts_ms" | "waits_ms" => value.list(check_bounds).map(drop),
            "most_sends_in" => {
                value.allow_keys("ms sends")?;
                value.get("ms").duration()?;
                check_bounds(&value.get("sends"))
            }
            _ => check_bounds(value),
        })?;
        Ok(Self(keys.value().clone()))
    }

    pub(super) fn unmet_by_call(&self, start: Duration, call: &CallRecord) -> Vec<String> {
        let timeouts = call.sends.iter().map(|send| Millis(send.timeout));
        let waits = call.sends.windows(2).map(|pair| Millis(pair[1].at - pair[0].answered));
        let checks = [
            self.check("end", call.end),
            self.check("tag", &call.tag),
            self.check("may_have_run", call.may_have_run),
            self.check("status", call.status),
            self.check("retry_in_ms", call.retry_in.map(Millis)),
            self.check("first_send_ms", call.sends.first().map(|it| Millis(it.at - start))),
            self.check("sends", call.sends.len()),
            self.check("end_ms", Millis(call.ended - start)),
            self.check("timeouts_ms", Vec::from_iter(timeouts)),
            self.check("waits_ms", Vec::from_iter(waits)),
        ];
        checks.into_iter().flatten().collect()
    }

    pub(super) fn unmet_by_all(&self, calls: &[CallRecord]) -> Vec<String> {
        let mut sends: Vec<_> = calls.iter().flat_map(|call| &call.sends).map(|it| it.at).collect();
        let most = &self.0["most_sends_in"];
        let fullest = Node::root(&most["ms"]).duration().ok().and_then(|span| {
            sends.sort_unstable();
            let from = |first| sends[first..].partition_point(|&at| at < sends[first] + span);
            compare("most_sends_in", &most["sends"], (0..sends.len()).map(from).max().unwrap_or(0))
        });
        let checks = [
            self.check("sends", sends.len()),
            self.check("done", calls.iter().filter(|call| call.end == "done").count()),
            self.check("last_end_ms", calls.iter().map(|it| it.ended).max().map(Millis)),
            fullest,
        ];
        checks.into_iter().flatten().collect()
    }

    /// `null` expects no status, tag or advice. Under any other key it expects nothing.
    fn check(&self, key: &str, found: impl Serialize) -> Option<String> {
        let may_be_null = matches!(key, "status" | "tag" | "retry_in_ms");
        compare(key, self.0.get(key).filter(|it| may_be_null || !it.is_null())?, found)
    }
}

fn check_bounds(bounds: &Node<'_>) -> Result<()> {
    match bounds.value() {
        Value::Number(_) => Ok(()),
        Value::Array(ends) if ends.len() == 2 && ends.iter().all(Value::is_number) => Ok(()),
        _ => Err(bounds.expected("a number, or [low, high]")),
    }
}

/// A printable line, unless what was found is as expected.
fn compare(key: &str, expected: &Value, found: impl Serialize) -> Option<String> {
    let (found, show) = (json!(found), |it: &Value| Printable(&it.to_string()).to_string());
    (!holds(expected, &found))
        .then(|| format!("{key}: expected {}, found {}", show(expected), show(&found)))
}

fn holds(expected: &Value, found: &Value) -> bool {
    match (expected, found, found.as_f64()) {
        (Value::Array(list), Value::Array(found), _) => {
            list.len() == found.len() && list.iter().zip(found).all(|(it, found)| holds(it, found))
        }
        (_, _, Some(found)) => {
            let end = |index: usize| expected.get(index).unwrap_or(expected).as_f64();
            end(0)
                .zip(end(1))
                .is_some_and(|(low, high)| (low - TOLERANCE..=high + TOLERANCE).contains(&found))
        }
        _ => expected == found,
    }
}
