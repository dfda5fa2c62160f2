//! The limits that hold across all of a key's scopes.

use crate::base::step::WaitReason;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{Now, Tick};
use crate::limits::{Breaker, Flights, Load, Month, Pause, Rate, Spending, Wait, never_fits};
use crate::policy::{Quota, Settings};

#[derive(Debug)]
pub(crate) struct Ceiling {
    pub rates: Vec<Rate>,
    pub max_in_flight: Option<u32>,
    pub quota: Option<Quota>,
    pub month: Month,
    pub pause: Pause,
    pub breaker: Option<Breaker>,
    pub flights: Flights,
}

impl Ceiling {
    pub(super) fn new(policy: &Settings) -> Self {
        Self {
            rates: policy.rate_limits.iter().copied().map(Rate::new).collect(),
            max_in_flight: policy.max_in_flight,
            quota: policy.quota,
            month: Month::default(),
            pause: Pause::default(),
            breaker: policy.breaker.map(Breaker::new),
            flights: Flights::default(),
        }
    }

    pub(crate) fn spending(&self, now: Tick) -> Vec<Spending> {
        self.rates.iter().map(|rate| rate.spending(now)).collect()
    }

    /// Takes another policy's limits, and counts against them what has been `spent`.
    pub(crate) fn set(&mut self, limits: &Settings, spent: &[Spending]) {
        self.rates = limits.rate_limits.iter().map(|&limit| Rate::after(limit, spent)).collect();
        (self.max_in_flight, self.quota) = (limits.max_in_flight, limits.quota);
    }

    pub(super) fn stop(&mut self, own: Load, policy: &Settings, now: Now) -> Option<Cause> {
        self.month.turn(now.unix);
        if let Some(cause) = self.month.stop(self.quota, now.unix) {
            return Some(cause);
        }
        if self.rates.iter().any(|rate| own.counted_in(rate.limit.unit) > rate.capacity()) {
            return Some(never_fits(WaitReason::RateLimit));
        }
        self.pause.stop(policy, now.tick).or_else(|| {
            Some(StopReason::CircuitOpen.retry_in(self.breaker.as_ref()?.open_for(now.tick)?))
        })
    }

    pub(super) fn wait(&self, load: Load, policy: &Settings, now: Tick) -> Option<Wait> {
        let mut wait = self.pause.wait(policy, now);
        // Nothing is sent during a pause, so the turns begin after it.
        let paused = wait.map_or(0, |pause| pause.delay);
        for rate in &self.rates {
            let turn = paused.saturating_add(rate.wait(load, now + paused));
            wait = Wait::both(wait, Wait::exactly(turn, WaitReason::RateLimit));
        }
        if let Some(cap) = self.max_in_flight {
            let slots = u64::from(self.flights.count()) + load.calls;
            wait = Wait::both(wait, self.flights.wait(slots, cap, WaitReason::Concurrency, now));
        }
        wait
    }

    pub(super) fn take(&mut self, own: Load, now: Tick) {
        self.rates.iter_mut().for_each(|rate| rate.take(own, now));
        self.month.count = self.month.count.saturating_add(1);
    }

    /// Whether dropping it would lose nothing that holds a call.
    pub(super) fn is_idle(&mut self, now: Now) -> bool {
        self.month.turn(now.unix);
        self.flights.count() == 0
            && self.pause.until() <= now.tick
            && self.rates.iter().all(|rate| rate.room(now.tick) == rate.capacity())
            && self.breaker.as_ref().is_none_or(|breaker| breaker.open_for(now.tick).is_none())
            && self.quota.is_none_or(|quota| !quota.enforce || self.month.count == 0)
    }
}
