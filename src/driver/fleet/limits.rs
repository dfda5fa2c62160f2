//! The limits of all a fleet's policies together, so that the strictest holds.

use serde::{Deserialize, Serialize};

use super::post::Limit;
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::limits::{Load, Rate, Spending};
use crate::policy::{Quota, RateLimit};
use crate::reply::advertised::Unit;

/// How long a limit outlasts the last report that stated it.
const MEMORY: Nanos = 300 * SECOND;

#[derive(Clone, Debug, Default)]
pub(super) struct Limits(Vec<Kept>);

#[derive(Clone, Debug)]
struct Kept {
    limit: Limit,
    /// Who last stated it, and when.
    stated: (u64, Tick),
    rate: Option<Rate>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLimit {
    limit: Limit,
    stated_by: u64,
    stated_ns: Tick,
    spent: Vec<(Tick, u64)>,
}

impl Limits {
    /// Takes a member's limits, and drops any that it has given up. True if others are kept too.
    pub(super) fn state(&mut self, limits: &[Limit], member: u64, now: Tick) -> bool {
        for &limit in limits {
            match self.0.iter_mut().find(|kept| kept.limit == limit) {
                Some(kept) => kept.stated = (member, now),
                None => {
                    let spent: Vec<_> = self.rates().map(|rate| rate.spending(now)).collect();
                    self.0.push(Kept::new(limit, (member, now), &spent));
                }
            }
        }
        let is_own = |kept: &Kept| limits.contains(&kept.limit);
        let is_anothers = |(by, at): (u64, Tick)| by != member && now.saturating_sub(at) < MEMORY;
        self.0.retain(|kept| is_own(kept) || is_anothers(kept.stated));
        !self.0.iter().all(is_own)
    }

    pub(super) fn wait(&self, load: Load, now: Tick) -> Nanos {
        self.rates().map(|rate| rate.wait(bounded(load), now)).max().unwrap_or(0)
    }

    pub(super) fn take(&mut self, load: Load, now: Tick) {
        let load = bounded(load);
        self.0.iter_mut().flat_map(|kept| &mut kept.rate).for_each(|rate| rate.take(load, now));
    }

    pub(super) fn refund(&mut self, cost: u64, sent: Tick) {
        self.0.iter_mut().flat_map(|kept| &mut kept.rate).for_each(|rate| rate.refund(cost, sent));
    }

    pub(super) fn largest_cost(&self) -> Option<u64> {
        self.rates().filter(|rate| rate.limit.unit == Unit::Cost).map(Rate::capacity).min()
    }

    pub(super) fn longest_span(&self) -> Nanos {
        self.rates().map(|rate| rate.limit.span).max().unwrap_or(0)
    }

    pub(super) fn quota(&self) -> Option<Quota> {
        let counts = self.0.iter().filter_map(|kept| match kept.limit {
            Limit::Month(count) => Some(count),
            Limit::Rate { .. } => None,
        });
        counts.min().map(|per_month| Quota { per_month, enforce: true })
    }

    pub(super) fn save(&self, now: Tick) -> Vec<SavedLimit> {
        let save = |kept: &Kept| SavedLimit {
            limit: kept.limit,
            stated_by: kept.stated.0,
            stated_ns: kept.stated.1,
            spent: kept.rate.as_ref().map(|rate| live_spending(rate, now)).unwrap_or_default(),
        };
        self.0.iter().map(save).collect()
    }

    pub(super) fn restore(saved: Vec<SavedLimit>) -> Self {
        let restore = |SavedLimit { limit, stated_by, stated_ns, spent }| {
            let spent = [Unit::Requests, Unit::Cost].map(|unit| Spending {
                is_bucket: false,
                unit,
                span: 0,
                sends: spent.clone(),
            });
            Kept::new(limit, (stated_by, stated_ns), &spent)
        };
        Self(saved.into_iter().map(restore).collect())
    }

    fn rates(&self) -> impl Iterator<Item = &Rate> {
        self.0.iter().filter_map(|kept| kept.rate.as_ref())
    }
}

impl Kept {
    fn new(limit: Limit, stated: (u64, Tick), spent: &[Spending]) -> Self {
        let rate = match limit {
            Limit::Rate { amount, span_ns, burst, counts_cost } => Some(RateLimit {
                amount: amount.max(1),
                // The log's times are rounded down.
                span: span_ns.saturating_add(MILLISECOND),
                margin: 0,
                burst: burst.map(|burst| burst.max(1)),
                unit: if counts_cost { Unit::Cost } else { Unit::Requests },
            }),
            Limit::Month(_) => None,
        };
        Self { limit, stated, rate: rate.map(|limit| Rate::after(limit, spent)) }
    }
}

/// A damaged log may hold any number, and the limits' sums must not overflow.
fn bounded(load: Load) -> Load {
    Load { calls: load.calls.min(Load::MAX_COST), cost: load.cost.min(Load::MAX_COST) }
}

fn live_spending(rate: &Rate, now: Tick) -> Vec<(Tick, u64)> {
    let Spending { mut sends, is_bucket, span, .. } = rate.spending(now);
    sends.retain(|&(at, _)| is_bucket || now.saturating_sub(at) < span);
    sends
}
