//! What a scenario expects, and whether it came about.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

use super::record::CallRecord;
use crate::Printable;
use crate::sim::json::{Millis, present};

/// A microsecond.
const TOLERANCE: f64 = 0.001;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CallExpectation {
    end: Option<String>,
    #[serde(deserialize_with = "present")]
    status: Option<Option<Bounds>>,
    #[serde(deserialize_with = "present")]
    tag: Option<Option<String>>,
    may_have_run: Option<bool>,
    sends: Option<Bounds>,
    first_send_ms: Option<Bounds>,
    end_ms: Option<Bounds>,
    #[serde(deserialize_with = "present")]
    retry_in_ms: Option<Option<Bounds>>,
    timeouts_ms: Option<Vec<Bounds>>,
    waits_ms: Option<Vec<Bounds>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScenarioExpectation {
    sends: Option<Bounds>,
    done: Option<Bounds>,
    last_end_ms: Option<Bounds>,
    most_sends_in: Option<FullestSpan>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct FullestSpan {
    ms: Millis,
    sends: Bounds,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number, or [low, high]")]
enum Bounds {
    Exactly(Number),
    Between(Number, Number),
}

impl CallExpectation {
    pub(super) fn unmet(&self, start: Duration, call: &CallRecord) -> impl Iterator<Item = String> {
        let timeouts = call.sends.iter().map(|send| Millis(send.timeout));
        let waits = call.sends.windows(2).map(|pair| Millis(pair[1].at - pair[0].answered));
        let checks = [
            check("end", &self.end, call.end),
            check("tag", &self.tag, &call.tag),
            check("may_have_run", &self.may_have_run, call.may_have_run),
            check("status", &self.status, call.status),
            check("retry_in_ms", &self.retry_in_ms, call.retry_in.map(Millis)),
            check(
                "first_send_ms",
                &self.first_send_ms,
                call.sends.first().map(|it| Millis(it.at - start)),
            ),
            check("sends", &self.sends, call.sends.len()),
            check("end_ms", &self.end_ms, Millis(call.ended - start)),
            check("timeouts_ms", &self.timeouts_ms, Vec::from_iter(timeouts)),
            check("waits_ms", &self.waits_ms, Vec::from_iter(waits)),
        ];
        checks.into_iter().flatten()
    }
}

impl ScenarioExpectation {
    pub(super) fn unmet(&self, calls: &[CallRecord]) -> impl Iterator<Item = String> {
        let mut sends: Vec<_> = calls.iter().flat_map(|call| &call.sends).map(|it| it.at).collect();
        let fullest = self.most_sends_in.as_ref().and_then(|FullestSpan { ms, sends: most }| {
            sends.sort_unstable();
            let from = |first| sends[first..].partition_point(|&at| at < sends[first] + ms.0);
            check("most_sends_in", &Some(most), (0..sends.len()).map(from).max().unwrap_or(0))
        });
        let checks = [
            check("sends", &self.sends, sends.len()),
            check("done", &self.done, calls.iter().filter(|call| call.end == "done").count()),
            check(
                "last_end_ms",
                &self.last_end_ms,
                calls.iter().map(|it| it.ended).max().map(Millis),
            ),
            fullest,
        ];
        checks.into_iter().flatten()
    }
}

/// A printable line, if something was expected and not found.
fn check(key: &str, expected: &Option<impl Serialize>, found: impl Serialize) -> Option<String> {
    let (expected, found) = (json!(expected.as_ref()?), json!(found));
    let show = |value: &Value| Printable(&value.to_string()).to_string();
    (!holds(&expected, &found))
        .then(|| format!("{key}: expected {}, found {}", show(&expected), show(&found)))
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
