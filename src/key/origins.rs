//! The retry budget and the breaker of each origin. One that has not failed lately has no entry.

use crate::base::table::Table;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::decide::Feedback;
use crate::limits::{Breaker, Budget};
use crate::policy::{Action, Settings};
use crate::reply::Failure;

/// An origin's run of failures is forgotten after this long with no other.
const MEMORY: Nanos = 3_600 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Origin {
    pub budget: Budget,
    pub breaker: Breaker,
    last_failure: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Origins(pub Table<Origin>);

impl Origins {
    #[inline]
    pub(super) fn get(&mut self, id: u64) -> Option<&mut Origin> {
        if self.0.is_empty() { None } else { self.0.get_mut(&id) }
    }

    /// Takes what came of a send, which may have `took_token` from the budget.
    #[inline(always)]
    pub(super) fn settle(
        &mut self,
        id: u64,
        sent: Tick,
        feedback: &Feedback,
        took_token: bool,
        policy: &Settings,
        now: Tick,
    ) {
        let failed = matches!(feedback.action, Action::Retry | Action::Unsure | Action::Unknown);
        if failed && policy.breaker.is_some() {
            self.0.entry(id).or_default().last_failure = now;
        }
        let Some(origin) = self.get(id) else { return };
        match policy.breaker {
            _ if feedback.failure == Some(Failure::Permanent) => origin.breaker.abandon(sent),
            Some(breaker) => origin.breaker.settle(sent, failed, breaker, now),
            None => {}
        }
        if let (Action::Done, Some(budget)) = (feedback.action, policy.budget) {
            origin.budget.reward(took_token, budget);
        }
    }

    /// Takes a token for a retry, as [`Budget::take`] does.
    pub(super) fn take_token(
        &mut self,
        id: u64,
        in_flight: u32,
        policy: &Settings,
        now: Tick,
    ) -> bool {
        policy.budget.is_none_or(|it| self.0.entry(id).or_default().budget.take(in_flight, it, now))
    }

    pub(super) fn drop_idle(&mut self, policy: &Settings, now: Tick) {
        self.0.retain(|_, origin| {
            policy.budget.into_iter().for_each(|budget| origin.budget.refill(budget, now));
            let is_closed = matches!(origin.breaker, Breaker::Closed { failures: 0, .. });
            origin.budget.spent() > 0.0
                || origin.breaker.open_for(now).is_some()
                || !is_closed && now - origin.last_failure < MEMORY
        });
        self.0.shrink_to(2 * self.0.len());
    }
}
