//! A policy's keys, validated and in the units that the engine uses.

use std::sync::Arc;

use serde_json::Value;

use super::request::{Digest, RequestReader};
use super::rules::Rules;
use crate::base::node::{MILLION, Node, Result};
use crate::base::time::{MILLISECOND, Nanos, scale};
use crate::reply::Request;
use crate::reply::advertised::Unit;

const KEYS: &str = "$schema description extends max_attempts attempt_timeout_ms body_idle_ms \
    min_attempt_ms deadline_ms max_wait_ms max_queue_ms patient probe_ms backoff hint_spread \
    server_deadline rate_limit max_in_flight learn outage quota retry_budget breaker scope cost \
    side_effects body_paths idempotent_paths idempotency_key_paths tag hints advertised rules";

/// Uneven delay in a network is about this much, however short a limit's span is.
const LEAST_MARGIN: Nanos = 100 * MILLISECOND;

#[derive(Debug)]
pub(crate) struct Settings {
    pub max_attempts: u32,
    pub attempt_timeout: Nanos,
    pub min_attempt: Nanos,
    pub deadline: Option<Nanos>,
    pub max_wait: Nanos,
    pub max_queue: Option<Nanos>,
    pub patient: bool,
    /// A scope's routes may have limits of their own.
    pub by_route: bool,
    pub probe: Option<Nanos>,
    pub backoff: Backoff,
    pub hint_spread: f64,
    pub server_deadline: Option<ServerDeadline>,
    pub rate_limits: Vec<RateLimit>,
    pub max_in_flight: Option<u32>,
    pub body_idle: Option<Nanos>,
    /// How long an idle key keeps what it has learned. With none, it learns nothing.
    pub learn: Option<Nanos>,
    /// How long one outage holds calls.
    pub outage: Option<Nanos>,
    pub quota: Option<Quota>,
    pub budget: Option<BudgetSettings>,
    pub breaker: Option<BreakerSettings>,
    pub requests: Arc<RequestReader>,
    pub(super) rules: Rules,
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

    pub(crate) fn digest(&self, request: &Request<'_>) -> Digest {
        let mut digest = self.requests.digest(request);
        digest.routes |= self.rules.routes_of(request);
        digest
    }

    /// `keys` has the policy's `own` keys, merged over those of its `parent`. What the own ones leave
    /// alone of the large parts is shared with the parent.
    pub(super) fn read(keys: &Node<'_>, own: &Node<'_>, parent: Option<&Self>) -> Result<Self> {
        keys.allow_keys(KEYS)?;
        keys.get("$schema").optional(Node::text)?;
        keys.get("description").optional(Node::text)?;
        let requests = match parent {
            Some(parent) if RequestReader::KEYS.iter().all(|key| own.get(key).is_missing()) => {
                parent.requests.clone()
            }
            _ => Arc::new(RequestReader::read(keys)?),
        };
        let limits = keys.get("rate_limit");
        Ok(Self {
            max_attempts: keys.get("max_attempts").count(1, MILLION)?,
            attempt_timeout: keys.get("attempt_timeout_ms").millis(1)?,
            min_attempt: keys.get("min_attempt_ms").millis(0)?,
            deadline: keys.get("deadline_ms").optional(|it| it.millis(1))?,
            max_wait: keys.get("max_wait_ms").millis(0)?,
            max_queue: keys.get("max_queue_ms").optional(|it| it.millis(0))?,
            patient: keys.get("patient").is_set()?,
            by_route: keys.get("scope").get("routes").is_set()?,
            probe: keys.get("probe_ms").optional(|it| it.millis(1))?,
            backoff: keys.get("backoff").optional(Backoff::read)?.unwrap_or_default(),
            hint_spread: keys.get("hint_spread").number(0, 10)?,
            server_deadline: keys.get("server_deadline").optional(|it| {
                it.allow_keys("work_ms classification_ms")?;
                let work_ends = it.get("work_ms").millis(1)?;
                let classification_ends = work_ends + it.get("classification_ms").millis(0)?;
                Ok(ServerDeadline { work_ends, classification_ends })
            })?,
            rate_limits: match limits.value() {
                Value::Object(_) => vec![RateLimit::read(&limits)?],
                Value::Array(_) | Value::Null => limits.list(RateLimit::read)?,
                _ => return Err(limits.expected("an object or a list of objects")),
            },
            max_in_flight: keys.get("max_in_flight").optional(|it| it.count(1, MILLION))?,
            body_idle: keys.get("body_idle_ms").optional(|it| it.millis(1))?,
            learn: keys.get("learn").optional(|it| {
                it.allow_keys("forget_ms")?;
                it.get("forget_ms").millis(1)
            })?,
            outage: keys.get("outage").optional(|it| {
                it.allow_keys("hold_ms")?;
                it.get("hold_ms").millis(0)
            })?,
            quota: keys.get("quota").optional(|it| {
                it.allow_keys("per_month enforce")?;
                let per_month = it.get("per_month").count(1, u32::MAX)?.into();
                Ok(Quota { per_month, enforce: it.get("enforce").is_set()? })
            })?,
            budget: keys.get("retry_budget").optional(|it| {
                it.allow_keys("retries per_success refill_ms")?;
                Ok(BudgetSettings {
                    retries: it.get("retries").count(0, MILLION)?,
                    per_success: it.get("per_success").number(0, MILLION)?,
                    refill: it.get("refill_ms").millis(1)?,
                })
            })?,
            breaker: keys.get("breaker").optional(|it| {
                it.allow_keys("failures open_ms")?;
                let failures = it.get("failures").count(1, MILLION)?;
                Ok(BreakerSettings { failures, open: it.get("open_ms").millis(1)? })
            })?,
            requests,
            rules: Rules::read(keys, own, parent.map(|parent| &parent.rules))?,
        })
    }
}

impl Backoff {
    fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys("initial_ms factor max_ms jitter")?;
        Ok(Self {
            initial: keys.get("initial_ms").millis(0)?,
            factor: keys.get("factor").number(1, 1000)?,
            max: keys.get("max_ms").millis(0)?,
            jitter: keys.get("jitter").number(0, 1)?,
        })
    }

    /// The wait before retry `n` (from 1), with no jitter taken off.
    pub(crate) fn before_retry(&self, n: u32) -> Nanos {
        let steps = n.saturating_sub(1).try_into().unwrap_or(i32::MAX);
        scale(self.initial, self.factor.powi(steps)).min(self.max)
    }

    /// The least that a backoff of this length comes to, with its jitter taken off.
    pub(crate) fn least(&self, length: Nanos) -> Nanos {
        length.saturating_sub(scale(length, self.jitter))
    }
}

impl RateLimit {
    fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys("requests cost per_ms burst margin")?;
        let requests = keys.get("requests").optional(|it| it.count(1, MILLION))?;
        let cost = keys.get("cost").optional(|it| it.count(1, u32::MAX))?;
        let per = keys.get("per_ms").millis(1)?;
        let burst = keys.get("burst").optional(|it| it.count(1, u32::MAX))?.map(u64::from);
        let margin = match keys.get("margin").optional(|it| it.number(0, 10))? {
            Some(share) => (per as f64 * share).round() as Nanos,
            None => LEAST_MARGIN.max(per / 100),
        };
        let (amount, unit) = match (requests, cost) {
            (Some(requests), None) => (requests.into(), Unit::Requests),
            (None, Some(cost)) => (cost.into(), Unit::Cost),
            _ => return Err(keys.error("expected either requests or cost")),
        };
        Ok(Self { amount, span: per + margin, margin, burst, unit })
    }
}
