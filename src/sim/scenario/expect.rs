//! What a scenario expects, and whether it came about.

use std::fmt::{self, Debug};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::CallRecord;
use super::script::Script;
use crate::Printable;
use crate::sim::millis::{Millis, as_millis};

/// A microsecond.
const TOLERANCE: f64 = 0.001;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CallExpectation {
    end: Option<String>,
    #[serde(deserialize_with = "given")]
    status: Option<Option<Bounds>>,
    #[serde(deserialize_with = "given")]
    tag: Option<Option<String>>,
    may_have_run: Option<bool>,
    sends: Option<Bounds>,
    first_send_ms: Option<Bounds>,
    end_ms: Option<Bounds>,
    #[serde(deserialize_with = "given")]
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

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a number, or [low, high]")]
enum Bounds {
    Exactly(f64),
    Between(f64, f64),
}

/// Tells `null`, which expects none, from a missing key, which expects nothing.
fn given<'a, D: Deserializer<'a>, T: Deserialize<'a>>(json: D) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

impl Bounds {
    fn hold(self, found: f64) -> bool {
        let (low, high) = match self {
            Self::Exactly(value) => (value, value),
            Self::Between(low, high) => (low, high),
        };
        (low - TOLERANCE..=high + TOLERANCE).contains(&found)
    }
}

impl Debug for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(value) => write!(f, "{value}"),
            Self::Between(low, high) => write!(f, "[{low}, {high}]"),
        }
    }
}

pub(super) fn unmet(script: &Script, calls: &[CallRecord]) -> Vec<String> {
    let mut check = Checker { call: None, unmet: Vec::new() };
    for (index, ((call, start), record)) in script.starts().zip(calls).enumerate() {
        check.call = Some(index + 1);
        check.call_record(&call.expect, start, record);
    }
    check.call = None;
    check.whole(&script.expect, calls);
    check.unmet
}

struct Checker {
    call: Option<usize>,
    unmet: Vec<String>,
}

impl Checker {
    fn call_record(&mut self, expect: &CallExpectation, start: Duration, call: &CallRecord) {
        let since_start = |at: Duration| as_millis(at - start);
        self.equal("end", expect.end.as_deref().map(Some), Some(call.end));
        self.equal("tag", expect.tag.as_ref().map(Option::as_deref), call.tag.as_deref());
        self.equal("may_have_run", expect.may_have_run.map(Some), Some(call.may_have_run));
        self.optional("status", expect.status, call.status.map(f64::from));
        self.optional("retry_in_ms", expect.retry_in_ms, call.retry_in.map(as_millis));
        let first_send = call.sends.first().map(|send| since_start(send.at));
        self.optional("first_send_ms", expect.first_send_ms.map(Some), first_send);
        self.number("sends", expect.sends, call.sends.len() as f64);
        self.number("end_ms", expect.end_ms, since_start(call.ended));
        self.list("timeouts_ms", &expect.timeouts_ms, call.sends.iter().map(|send| send.timeout));
        self.list(
            "waits_ms",
            &expect.waits_ms,
            call.sends.windows(2).map(|pair| pair[1].at - pair[0].answered),
        );
    }

    fn whole(&mut self, expect: &ScenarioExpectation, calls: &[CallRecord]) {
        let mut sends: Vec<_> =
            calls.iter().flat_map(|call| &call.sends).map(|send| send.at).collect();
        self.number("sends", expect.sends, sends.len() as f64);
        self.number(
            "done",
            expect.done,
            calls.iter().filter(|call| call.end == "done").count() as f64,
        );
        let last_end = calls.iter().map(|call| call.ended).max();
        self.optional("last_end_ms", expect.last_end_ms.map(Some), last_end.map(as_millis));
        if let Some(FullestSpan { ms: Millis(span), sends: most }) = expect.most_sends_in {
            sends.sort_unstable();
            let from =
                |first: usize| sends[first..].partition_point(|&at| at < sends[first] + span);
            self.number(
                "most_sends_in",
                Some(most),
                (0..sends.len()).map(from).max().unwrap_or(0) as f64,
            );
        }
    }

    fn equal<T: PartialEq + Debug>(
        &mut self,
        key: &str,
        expected: Option<Option<T>>,
        found: Option<T>,
    ) {
        if let Some(expected) = expected.filter(|expected| *expected != found) {
            self.fail(key, expected, found);
        }
    }

    fn number(&mut self, key: &str, expected: Option<Bounds>, found: f64) {
        self.optional(key, expected.map(Some), Some(found));
    }

    fn optional(&mut self, key: &str, expected: Option<Option<Bounds>>, found: Option<f64>) {
        match (expected, found) {
            (None, _) | (Some(None), None) => {}
            (Some(Some(bounds)), Some(found)) if bounds.hold(found) => {}
            (Some(expected), _) => self.fail(key, expected, found.map(Bounds::Exactly)),
        }
    }

    fn list(
        &mut self,
        key: &str,
        expected: &Option<Vec<Bounds>>,
        found: impl Iterator<Item = Duration>,
    ) {
        let Some(expected) = expected else { return };
        let found: Vec<_> = found.map(as_millis).collect();
        if expected.len() != found.len()
            || !expected.iter().zip(&found).all(|(bounds, &one)| bounds.hold(one))
        {
            self.fail(
                key,
                Some(expected),
                Some(found.into_iter().map(Bounds::Exactly).collect::<Vec<_>>()),
            );
        }
    }

    fn fail(&mut self, key: &str, expected: Option<impl Debug>, found: Option<impl Debug>) {
        fn show(value: Option<impl Debug>) -> String {
            value.map_or("null".into(), |value| Printable(&format!("{value:?}")).to_string())
        }
        let call = self.call.map(|number| format!("call {number}: ")).unwrap_or_default();
        self.unmet.push(format!("{call}{key}: expected {}, found {}", show(expected), show(found)));
    }
}
