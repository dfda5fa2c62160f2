//! A policy's keys, validated and in the units that the engine uses.

use std::sync::Arc;

use super::document::Keys;
use super::error::{PolicyError, Read, each};
use super::format::{self, Document, is_set};
use super::request::RequestReader;
use super::shape::Objects;
use super::table::Table;
use crate::base::time::{MILLISECOND, Nanos, scale};
use crate::reply::advertised::Unit;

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
    pub learn: Option<LearnSettings>,
    pub outage: Option<OutageSettings>,
    pub quota: Option<Quota>,
    pub budget: Option<BudgetSettings>,
    pub breaker: Option<BreakerSettings>,
    pub(super) requests: Arc<RequestReader>,
    pub(super) table: Table,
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

    /// Whether an inherited key must be read again. The large parts are shared with the parent,
    /// unless the policy's `own` keys change them.
    pub(super) fn rereads(key: &str, own: &Keys) -> bool {
        match key {
            "description" | "rules" | "hints" | "tag" => false,
            "advertised" => own.contains_key(key),
            _ => !RequestReader::KEYS.contains(&key) || changes_requests(own),
        }
    }

    /// `document` has the policy's `own` keys, merged over those that it [rereads](Self::rereads).
    pub(super) fn new(mut document: Document, own: &Keys, parent: Option<&Self>) -> Read<Self> {
        let requests = match parent {
            Some(parent) if !changes_requests(own) => parent.requests.clone(),
            _ => Arc::new(RequestReader::new(&mut document)?),
        };
        let inherited = parent.map(|parent| parent.table.clone()).unwrap_or_default();
        let table = inherited.extended(&mut document, own)?;
        let rate_limits = match document.rate_limit {
            Some(Objects(mut one)) if one.len() == 1 => {
                vec![RateLimit::new(one.remove(0)).map_err(|error| error.inside("rate_limit"))?]
            }
            list => each("rate_limit", list.map(|list| list.0), RateLimit::new)?,
        };
        Ok(Self {
            max_attempts: document.max_attempts.0,
            attempt_timeout: document.attempt_timeout_ms.0,
            min_attempt: document.min_attempt_ms.0,
            deadline: document.deadline_ms.map(|it| it.0),
            max_wait: document.max_wait_ms.0,
            max_queue: document.max_queue_ms.map(|it| it.0),
            patient: is_set(document.patient),
            by_route: requests.by_route,
            probe: document.probe_ms.map(|it| it.0),
            backoff: document.backoff.map_or(Backoff::default(), |it| Backoff {
                initial: it.initial_ms.0,
                factor: it.factor.0,
                max: it.max_ms.0,
                jitter: it.jitter.0,
            }),
            hint_spread: document.hint_spread.0,
            server_deadline: document.server_deadline.map(|it| ServerDeadline {
                work_ends: it.work_ms.0,
                classification_ends: it.work_ms.0 + it.classification_ms.0,
            }),
            rate_limits,
            max_in_flight: document.max_in_flight.map(|it| it.0),
            body_idle: document.body_idle_ms.map(|it| it.0),
            learn: document.learn.map(|it| LearnSettings { forget: it.forget_ms.0 }),
            outage: document.outage.map(|it| OutageSettings { hold: it.hold_ms.0 }),
            quota: document
                .quota
                .map(|it| Quota { per_month: it.per_month.0.into(), enforce: is_set(it.enforce) }),
            budget: document.retry_budget.map(|it| BudgetSettings {
                retries: it.retries.0,
                per_success: it.per_success.0,
                refill: it.refill_ms.0,
            }),
            breaker: (document.breaker)
                .map(|it| BreakerSettings { failures: it.failures.0, open: it.open_ms.0 }),
            requests,
            table,
        })
    }
}

fn changes_requests(own: &Keys) -> bool {
    RequestReader::KEYS.iter().any(|&key| own.contains_key(key))
}

impl Backoff {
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
    fn new(limit: format::RateLimit) -> Read<Self> {
        let (amount, unit) = match (limit.requests, limit.cost) {
            (Some(requests), None) => (requests.0.into(), Unit::Requests),
            (None, Some(cost)) => (cost.0.into(), Unit::Cost),
            _ => return Err(PolicyError::new("", "expected either requests or cost")),
        };
        let per = limit.per_ms.0;
        let margin = (limit.margin)
            .map_or(LEAST_MARGIN.max(per / 100), |share| (per as f64 * share.0).round() as Nanos);
        let burst = limit.burst.map(|burst| burst.0.into());
        Ok(Self { amount, span: per + margin, margin, burst, unit })
    }
}
