//! What came of a scenario.

use std::time::Duration;

use serde::{Serialize, Serializer};

/// How a scenario went. It serializes as a line of `redial replay --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// The scenario's name.
    pub name: String,
    /// Its calls in listed order, with repeats spelled out.
    pub calls: Vec<CallRecord>,
    /// One printable line for each expectation that failed.
    #[serde(skip)]
    pub unmet: Vec<String>,
}

/// How one call went. Times run from the scenario's start.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallRecord {
    /// `done`, or the name of a [`StopReason`](crate::StopReason).
    pub end: &'static str,
    /// When it ended.
    #[serde(rename = "end_ms", serialize_with = "millis")]
    pub ended: Duration,
    /// As [`Stop::retry_in`](crate::Stop::retry_in).
    #[serde(rename = "retry_in_ms", serialize_with = "millis")]
    pub retry_in: Option<Duration>,
    /// The status of its last response.
    pub status: Option<u16>,
    /// The tag of its last response.
    pub tag: Option<String>,
    /// As [`Stop::may_have_run`](crate::Stop::may_have_run); false if it is done.
    pub may_have_run: bool,
    /// Its sends.
    pub sends: Vec<SendRecord>,
}

/// One send.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SendRecord {
    /// When it was made.
    #[serde(rename = "at_ms", serialize_with = "millis")]
    pub at: Duration,
    /// The time allowed for it.
    #[serde(rename = "timeout_ms", serialize_with = "millis")]
    pub timeout: Duration,
    /// When its reply came or its timeout ran out.
    #[serde(skip)]
    pub(super) answered: Duration,
}

/// Writes a length of time in milliseconds that may have a fraction.
pub(super) struct Millis(pub Duration);

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() % 1_000_000 {
            0 => out.serialize_u64(self.0.as_millis() as u64),
            _ => out.serialize_f64(self.0.as_nanos() as f64 / 1e6),
        }
    }
}

fn millis<S: Serializer>(
    time: &(impl Copy + Into<Option<Duration>>),
    out: S,
) -> Result<S::Ok, S::Error> {
    (*time).into().map(Millis).serialize(out)
}
