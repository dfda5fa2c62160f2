//! A limit of the server's, as a workload file states it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::values::{BILLION, Count, ErrorStatus, Only};
use crate::sim::json::Millis;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a limit: an object with kind and amount")]
pub struct Limit {
    pub kind: Kind,
    amount: Count<BILLION>,
    #[serde(default)]
    pub per_ms: Millis,
    burst: Option<Count<BILLION>>,
    #[serde(default)]
    pub unit: Unit,
    pub status: Option<ErrorStatus>,
    #[serde(default)]
    pub retry_after: RetryAfter,
    #[serde(default)]
    pub counts_refusals: bool,
    pub advertise: Option<Dialect>,
    #[serde(default)]
    changes: Vec<Change>,
    #[serde(default)]
    pub only: Only,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Sliding,
    Fixed,
    Bucket,
    Cap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Requests,
    Cost,
}

/// The hint in a refusal.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub enum RetryAfter {
    #[default]
    UntilRoom,
    Absent,
    Always(Duration),
}

/// Whose way of advertising a limit.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Ietf,
    XRatelimit,
    Openai,
    Anthropic,
    Expand,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a change: an object with at_ms and amount")]
struct Change {
    at_ms: Millis,
    amount: Count<BILLION>,
}

impl Limit {
    pub fn sliding(requests: u32, per_ms: Millis) -> Self {
        Self { amount: Count(requests), per_ms, ..Self::default() }
    }

    pub fn amount(&self, at: Duration) -> u64 {
        self.changes[..self.changes_by(at)].last().map_or(self.amount, |last| last.amount).0.into()
    }

    /// The most that it takes at one instant.
    pub fn size(&self, at: Duration) -> u64 {
        self.burst.map_or(self.amount(at), |burst| burst.0.into())
    }

    pub fn next_change(&self, at: Duration) -> Option<Duration> {
        self.changes.get(self.changes_by(at)).map(|change| change.at_ms.0)
    }

    fn changes_by(&self, at: Duration) -> usize {
        self.changes.partition_point(|change| change.at_ms.0 <= at)
    }

    pub fn mistake(&self, earlier: &[Self]) -> Option<&'static str> {
        let (is_cap, is_cost) = (self.kind == Kind::Cap, self.unit == Unit::Cost);
        let can_advertise = self.advertise.is_none_or(|dialect| match dialect {
            Dialect::Ietf => !is_cost,
            Dialect::XRatelimit => !is_cost && !is_cap,
            Dialect::Openai | Dialect::Anthropic => !is_cap,
            Dialect::Expand => is_cap,
        });
        let is_twin = |it: &Self| {
            it.advertise == self.advertise && it.unit == self.unit && it.only == self.only
        };
        let has_twin =
            self.advertise.is_some_and(|it| it != Dialect::Ietf) && earlier.iter().any(is_twin);
        let in_order = self.changes.is_sorted_by(|a, b| a.at_ms.0 < b.at_ms.0);
        [
            (is_cap && !self.per_ms.0.is_zero(), "per_ms: a cap has none"),
            (!is_cap && self.per_ms.0.is_zero(), "per_ms: expected milliseconds above 0"),
            (self.burst.is_some() && self.kind != Kind::Bucket, "burst: only a bucket has one"),
            (is_cap && is_cost, "unit: a cap counts requests"),
            (is_cap && self.counts_refusals, "counts_refusals: a cap can't count them"),
            (!can_advertise, "advertise: that form can't state a limit of this kind and unit"),
            (has_twin, "advertise: an earlier limit has the same headers"),
            (!in_order, "changes: expected each to be later than the one before"),
        ]
        .into_iter()
        .find_map(|(is_made, mistake)| is_made.then_some(mistake))
    }
}

impl TryFrom<Value> for RetryAfter {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Bool(true) => Ok(Self::UntilRoom),
            Value::Bool(false) => Ok(Self::Absent),
            Value::Number(_) => Millis::try_from(value).map(|Millis(time)| Self::Always(time)),
            _ => Err(format!("expected true, false or milliseconds, found {value}")),
        }
    }
}
