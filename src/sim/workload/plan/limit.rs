//! A limit of the server's, as a workload file states it.

use std::time::Duration;

use serde_json::Value;

use crate::base::node::{Node, Result};

pub const BILLION: u32 = 1_000_000_000;

const KINDS: [(&str, Kind); 4] = [
    ("sliding", Kind::Sliding),
    ("fixed", Kind::Fixed),
    ("bucket", Kind::Bucket),
    ("cap", Kind::Cap),
];
const UNITS: [(&str, bool); 2] = [("requests", false), ("cost", true)];
const DIALECTS: [(&str, Dialect); 5] = [
    ("ietf", Dialect::Ietf),
    ("x_ratelimit", Dialect::XRatelimit),
    ("openai", Dialect::Openai),
    ("anthropic", Dialect::Anthropic),
    ("expand", Dialect::Expand),
];

#[derive(Debug, Default)]
pub struct Limit {
    pub kind: Kind,
    amount: u32,
    pub per: Duration,
    burst: Option<u32>,
    pub counts_cost: bool,
    pub status: u16,
    pub retry_after: RetryAfter,
    pub counts_refusals: bool,
    pub advertise: Option<Dialect>,
    /// When its amount changes, and to what.
    changes: Vec<(Duration, u32)>,
    /// Text that a route must contain.
    pub only: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Sliding,
    Fixed,
    Bucket,
    Cap,
}

/// The hint in a refusal.
#[derive(Clone, Copy, Debug, Default)]
pub enum RetryAfter {
    #[default]
    UntilRoom,
    Absent,
    Always(Duration),
}

/// Whose way of advertising a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Ietf,
    XRatelimit,
    Openai,
    Anthropic,
    Expand,
}

impl Limit {
    pub fn sliding(amount: u32, per: Duration) -> Self {
        Self { amount, per, status: 429, ..Self::default() }
    }

    pub fn read(keys: &Node<'_>, earlier: &[Self]) -> Result<Self> {
        keys.allow_keys(
            "kind amount per_ms burst unit status retry_after counts_refusals advertise changes only",
        )?;
        let hint = keys.get("retry_after");
        let limit = Self {
            kind: keys.get("kind").word(&KINDS)?,
            amount: keys.get("amount").count(1, BILLION)?,
            per: keys.get("per_ms").duration_or_zero()?,
            burst: keys.get("burst").optional(|it| it.count(1, BILLION))?,
            counts_cost: keys.get("unit").optional(|it| it.word(&UNITS))?.unwrap_or(false),
            status: keys.get("status").optional(|it| it.count(400, 599))?.unwrap_or(429) as u16,
            retry_after: match hint.value() {
                Value::Null | Value::Bool(true) => RetryAfter::UntilRoom,
                Value::Bool(false) => RetryAfter::Absent,
                Value::Number(_) => RetryAfter::Always(hint.duration()?),
                _ => return Err(hint.expected("true, false or milliseconds")),
            },
            counts_refusals: keys.get("counts_refusals").is_set()?,
            advertise: keys.get("advertise").optional(|it| it.word(&DIALECTS))?,
            changes: keys.get("changes").list(|it| {
                it.allow_keys("at_ms amount")?;
                Ok((it.get("at_ms").duration()?, it.get("amount").count(1, BILLION)?))
            })?,
            only: keys.get("only").optional(Node::text)?.unwrap_or_default().into(),
        };
        limit.mistake(earlier).map_or(Ok(limit), |(key, problem)| Err(keys.get(key).error(problem)))
    }

    pub fn amount(&self, at: Duration) -> u64 {
        self.changes[..self.changes_by(at)].last().map_or(self.amount, |&(_, amount)| amount).into()
    }

    /// The most that it takes at one instant.
    pub fn size(&self, at: Duration) -> u64 {
        self.burst.map_or(self.amount(at), u64::from)
    }

    pub fn next_change(&self, at: Duration) -> Option<Duration> {
        self.changes.get(self.changes_by(at)).map(|&(when, _)| when)
    }

    fn changes_by(&self, at: Duration) -> usize {
        self.changes.partition_point(|&(when, _)| when <= at)
    }

    /// The key at fault, and the problem.
    fn mistake(&self, earlier: &[Self]) -> Option<(&'static str, &'static str)> {
        let (is_cap, is_cost) = (self.kind == Kind::Cap, self.counts_cost);
        let can_advertise = self.advertise.is_none_or(|dialect| match dialect {
            Dialect::Ietf => !is_cost,
            Dialect::XRatelimit => !is_cost && !is_cap,
            Dialect::Openai | Dialect::Anthropic => !is_cap,
            Dialect::Expand => is_cap,
        });
        let is_twin = |it: &Self| {
            it.advertise == self.advertise && it.counts_cost == is_cost && it.only == self.only
        };
        let has_twin =
            self.advertise.is_some_and(|it| it != Dialect::Ietf) && earlier.iter().any(is_twin);
        let in_order = self.changes.is_sorted_by(|a, b| a.0 < b.0);
        [
            (is_cap && !self.per.is_zero(), "per_ms", "a cap has none"),
            (!is_cap && self.per.is_zero(), "per_ms", "expected milliseconds above 0"),
            (self.burst.is_some() && self.kind != Kind::Bucket, "burst", "only a bucket has one"),
            (is_cap && is_cost, "unit", "a cap counts requests"),
            (is_cap && self.counts_refusals, "counts_refusals", "a cap can't count them"),
            (!can_advertise, "advertise", "that form can't state a limit of this kind and unit"),
            (has_twin, "advertise", "an earlier limit has the same headers"),
            (!in_order, "changes", "expected each to be later than the one before"),
        ]
        .into_iter()
        .find_map(|(is_made, key, problem)| is_made.then_some((key, problem)))
    }
}
