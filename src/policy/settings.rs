//! A policy's keys, validated and in the units that the engine uses.

use serde_json::Value;

use super::field::{Field, Read};
use super::rule::{self, Action, Rule};
use crate::base::time::{MILLISECOND, Nanos, scale};
use crate::reply::advertised::Unit;
use crate::reply::body::{FieldId, Pointers};
use crate::reply::hint::Source;

const MILLION: u32 = 1_000_000;
const LEAST_MARGIN: Nanos = 100 * MILLISECOND;

const KEYS: &[&str] = &[
    "$schema",
    "description",
    "extends",
    "max_attempts",
    "attempt_timeout_ms",
    "min_attempt_ms",
    "deadline_ms",
    "max_wait_ms",
    "probe_ms",
    "backoff",
    "hint_spread",
    "server_deadline",
    "rate_limit",
    "max_in_flight",
    "body_idle_ms",
    "learn",
    "outage",
    "quota",
    "retry_budget",
    "breaker",
    "tag",
    "hints",
    "rules",
];

#[derive(Debug)]
pub(crate) struct Settings {
    pub max_attempts: u32,
    pub attempt_timeout: Nanos,
    pub min_attempt: Nanos,
    pub deadline: Option<Nanos>,
    pub max_wait: Nanos,
    pub probe: Option<Nanos>,
    pub backoff: Backoff,
    pub hint_spread: f64,
    pub server_deadline: Option<ServerDeadline>,
    pub rate_limits: Vec<RateLimit>,
    pub max_in_flight: Option<u32>,
    pub body_idle: Option<Nanos>,
    pub learn: Option<LearnSettings>,
    pub outage: Option<OutageSettings>,
    pub quota: Option<Quota>,
    pub budget: Option<BudgetSettings>,
    pub breaker: Option<BreakerSettings>,
    pub(super) pointers: Pointers,
    pub(super) tag: Vec<FieldId>,
    pub(super) hints: Vec<Source>,
    pub(super) rules: Vec<Rule>,
    /// Every status from 200 up to this one, at most 400, is done under every rule that fits it.
    pub(super) done_below: u16,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    pub initial: Nanos,
    pub factor: f64,
    pub max: Nanos,
    pub jitter: f64,
}

/// Both are measured from the send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerDeadline {
    pub work_ends: Nanos,
    pub classification_ends: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RateLimit {
    pub amount: u64,
    /// With the margin.
    pub span: Nanos,
    pub margin: Nanos,
    /// The size of a bucket. With none, the limit is a sliding window.
    pub burst: Option<u64>,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LearnSettings {
    pub forget: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OutageSettings {
    pub hold: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub per_month: u64,
    pub enforce: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BudgetSettings {
    pub retries: u32,
    pub per_success: f64,
    pub refill: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakerSettings {
    pub failures: u32,
    pub open: Nanos,
}

impl Settings {
    /// The most that a wait for `hint` is stretched to, so that waiters don't all return at once.
    pub(crate) fn spread(&self, hint: Nanos) -> Nanos {
        hint.saturating_add(scale(hint, self.hint_spread))
    }

    pub(super) fn read(document: &Value) -> Read<Self> {
        let policy = Field::new("", document);
        policy.check_keys(KEYS)?;
        policy.get("$schema").optional(Field::text)?;
        policy.get("description").optional(Field::text)?;

        let mut pointers = Pointers::default();
        let tag = policy.get("tag").optional(|tag| {
            tag.one_or_more(|place| rule::read_pointer(place, place.text()?, &mut pointers))
        })?;
        let hints = policy.get("hints").list(|hint| rule::read_source(hint, &mut pointers))?;
        let rules = policy.get("rules").list(|rule| Rule::read(rule, &mut pointers))?;
        let is_contested = |&status: &u16| {
            rules.iter().any(|rule| rule.action != Action::Done && rule.covers(status))
        };

        Ok(Self {
            max_attempts: policy.get("max_attempts").count(1..=MILLION)?,
            attempt_timeout: policy.get("attempt_timeout_ms").millis(1.0)?,
            min_attempt: policy.get("min_attempt_ms").millis(0.0)?,
            deadline: policy.get("deadline_ms").optional(|ms| ms.millis(1.0))?,
            max_wait: policy.get("max_wait_ms").millis(0.0)?,
            probe: policy.get("probe_ms").optional(|ms| ms.millis(1.0))?,
            backoff: policy.get("backoff").optional(Backoff::read)?.unwrap_or_default(),
            hint_spread: policy.get("hint_spread").number(0.0..=10.0)?,
            server_deadline: policy.get("server_deadline").optional(ServerDeadline::read)?,
            rate_limits: (policy.get("rate_limit"))
                .optional(|limits| limits.one_or_more(RateLimit::read))?
                .unwrap_or_default(),
            max_in_flight: policy.get("max_in_flight").optional(|most| most.count(1..=MILLION))?,
            body_idle: policy.get("body_idle_ms").optional(|ms| ms.millis(1.0))?,
            learn: policy.get("learn").optional(|learn| {
                learn.check_keys(&["forget_ms"])?;
                Ok(LearnSettings { forget: learn.get("forget_ms").millis(1.0)? })
            })?,
            outage: policy.get("outage").optional(|outage| {
                outage.check_keys(&["hold_ms"])?;
                Ok(OutageSettings { hold: outage.get("hold_ms").millis(0.0)? })
            })?,
            quota: policy.get("quota").optional(Quota::read)?,
            budget: policy.get("retry_budget").optional(BudgetSettings::read)?,
            breaker: policy.get("breaker").optional(BreakerSettings::read)?,
            done_below: (200..400).find(is_contested).unwrap_or(400),
            pointers,
            tag: tag.unwrap_or_default(),
            hints,
            rules,
        })
    }
}

impl Backoff {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["initial_ms", "factor", "max_ms", "jitter"])?;
        Ok(Self {
            initial: field.get("initial_ms").millis(0.0)?,
            factor: field.get("factor").number(1.0..=1000.0)?,
            max: field.get("max_ms").millis(0.0)?,
            jitter: field.get("jitter").number(0.0..=1.0)?,
        })
    }

    /// The wait before retry `n` (from 1), with no jitter taken off.
    pub(crate) fn before_retry(&self, n: u32) -> Nanos {
        let steps = n.saturating_sub(1).try_into().unwrap_or(i32::MAX);
        scale(self.initial, self.factor.powi(steps)).min(self.max)
    }
}

impl ServerDeadline {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["work_ms", "classification_ms"])?;
        let work_ends = field.get("work_ms").millis(1.0)?;
        let classification_ends = work_ends + field.get("classification_ms").millis(0.0)?;
        Ok(Self { work_ends, classification_ends })
    }
}

impl RateLimit {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["requests", "cost", "per_ms", "burst", "margin"])?;
        let (amount, unit) = match field.get("cost").optional(|cost| cost.count(1..=u32::MAX))? {
            Some(cost) => (cost, Unit::Cost),
            None => (field.get("requests").count(1..=MILLION)?, Unit::Requests),
        };
        let burst = field.get("burst").optional(|burst| burst.count(1..=u32::MAX))?.map(u64::from);
        let per = field.get("per_ms").millis(1.0)?;
        let margin = field.get("margin").optional(|margin| margin.number(0.0..=10.0))?;
        let margin = margin
            .map_or(LEAST_MARGIN.max(per / 100), |share| (per as f64 * share).round() as Nanos);
        Ok(Self { amount: amount.into(), span: per + margin, margin, burst, unit })
    }
}

impl Quota {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["per_month", "enforce"])?;
        Ok(Self {
            per_month: field.get("per_month").count(1..=u32::MAX)?.into(),
            enforce: field.get("enforce").optional(Field::flag)?.unwrap_or(false),
        })
    }
}

impl BudgetSettings {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["retries", "per_success", "refill_ms"])?;
        Ok(Self {
            retries: field.get("retries").count(0..=MILLION)?,
            per_success: field.get("per_success").number(0.0..=MILLION.into())?,
            refill: field.get("refill_ms").millis(1.0)?,
        })
    }
}

impl BreakerSettings {
    fn read(field: &Field<'_>) -> Read<Self> {
        field.check_keys(&["failures", "open_ms"])?;
        Ok(Self {
            failures: field.get("failures").count(1..=MILLION)?,
            open: field.get("open_ms").millis(1.0)?,
        })
    }
}
