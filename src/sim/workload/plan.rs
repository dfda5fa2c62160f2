//! A workload file.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value;

use crate::sim::millis::Millis;

const MILLION: u32 = 1_000_000;
const MAX_INCIDENTS: usize = 1_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a workload: an object with traffic")]
pub(super) struct Plan {
    pub description: Option<String>,
    pub traffic: Vec<Traffic>,
    #[serde(default)]
    pub processes: Count<1_000>,
    #[serde(default = "usual_network")]
    pub network_ms: Span,
    #[serde(default)]
    pub server: ServerPlan,
    #[serde(default)]
    pub incidents: Vec<Incident>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with calls")]
pub(super) struct Traffic {
    pub calls: Count<MILLION>,
    #[serde(default)]
    pub at_ms: Millis,
    #[serde(default)]
    pub every_ms: Millis,
    #[serde(default)]
    pub spread_ms: Millis,
    #[serde(default)]
    pub idempotent: bool,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with rate_limit, workers, fetch_ms")]
pub(super) struct ServerPlan {
    pub rate_limit: Option<RateLimit>,
    pub workers: Option<Count<MILLION>>,
    pub fetch_ms: Span,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with requests and per_ms")]
pub(super) struct RateLimit {
    pub requests: Count<MILLION>,
    pub per_ms: Millis,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an incident: an object with kind")]
pub(super) struct Incident {
    pub kind: Fault,
    #[serde(default)]
    at_ms: Millis,
    for_ms: Option<Millis>,
    #[serde(default = "all", deserialize_with = "share")]
    pub share: f64,
}

/// What an incident does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fault {
    /// The connection is refused.
    Refused,
    /// A 503, with no capture.
    Unavailable,
    /// The capture never ends.
    Stuck,
    /// The capture ends in a 500.
    InternalError,
    /// The capture ends, and the connection breaks.
    Reset,
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Count<const MAX: u32>(pub u32);

/// The least and the most of a uniform draw.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Span(pub Duration, pub Duration);

pub(super) fn read(json: &[u8]) -> Result<Plan, String> {
    let mut json = serde_json::Deserializer::from_slice(json);
    let plan: Plan = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        if error.inner().is_data() { error.to_string() } else { not_json(error.inner()) }
    })?;
    json.end().map_err(|error| not_json(&error))?;

    let calls = plan.calls();
    if !(1..=MILLION.into()).contains(&calls) {
        return Err(format!("traffic: expected 1 to {MILLION} calls in all, found {calls}"));
    }
    if plan.incidents.len() > MAX_INCIDENTS {
        return Err(format!("incidents: expected at most {MAX_INCIDENTS}"));
    }
    Ok(plan)
}

fn not_json(error: &serde_json::Error) -> String {
    format!("the workload is not valid JSON: {error}")
}

impl Plan {
    pub(super) fn calls(&self) -> u64 {
        self.traffic.iter().map(|traffic| u64::from(traffic.calls.0)).sum()
    }
}

impl Incident {
    pub(super) fn is_on(&self, at: Duration) -> bool {
        at >= self.at_ms.0 && self.for_ms.is_none_or(|Millis(length)| at < self.at_ms.0 + length)
    }
}

impl Default for ServerPlan {
    fn default() -> Self {
        let per_ms = Millis(Duration::from_secs(60));
        Self {
            rate_limit: Some(RateLimit { requests: Count(60), per_ms }),
            workers: None,
            fetch_ms: Span(Duration::from_secs(1), Duration::from_secs(5)),
        }
    }
}

impl<const MAX: u32> Default for Count<MAX> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'a, const MAX: u32> Deserialize<'a> for Count<MAX> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        number(json, "a whole number", 1.0..=MAX.into(), |number| number.fract() == 0.0)
            .map(|count| Self(count as u32))
    }
}

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let read = |value: &Value| Millis::try_from(value.clone()).map(|Millis(time)| time);
        let span = match value.as_array().map(Vec::as_slice) {
            None => Some(Self(read(&value)?, read(&value)?)),
            Some([least, most]) => Some(Self(read(least)?, read(most)?)),
            Some(_) => None,
        };
        span.filter(|Self(least, most)| least <= most)
            .ok_or_else(|| format!("expected milliseconds or [least, most], found {value}"))
    }
}

fn number<'a, D: Deserializer<'a>>(
    json: D,
    kind: &str,
    range: RangeInclusive<f64>,
    fits: fn(f64) -> bool,
) -> Result<f64, D::Error> {
    let value = Value::deserialize(json)?;
    value.as_f64().filter(|&number| range.contains(&number) && fits(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        Error::custom(format_args!("expected {kind} from {least} to {most}, found {value}"))
    })
}

fn share<'a, D: Deserializer<'a>>(json: D) -> Result<f64, D::Error> {
    number(json, "a number", 0.0..=1.0, |_| true)
}

fn all() -> f64 {
    1.0
}

fn usual_network() -> Span {
    Span(Duration::from_millis(20), Duration::from_millis(300))
}
