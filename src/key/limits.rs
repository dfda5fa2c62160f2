//! The limits that the policy sets, which hold across all of a key's scopes.

use crate::base::stop::Cause;
use crate::base::time::{Nanos, Now, Tick};
use crate::base::wait::WaitReason;
use crate::limits::{Flights, Load, Month, Rate, Spending, Wait, never_fits};
use crate::policy::{Quota, Settings};

#[derive(Debug, Default)]
pub(crate) struct KeyLimits {
    pub rates: Vec<Rate>,
    pub max_in_flight: Option<u32>,
    pub quota: Option<Quota>,
    pub month: Month,
    pub flights: Flights,
}

impl KeyLimits {
    pub(crate) fn spending(&self, now: Tick) -> Vec<Spending> {
        self.rates.iter().map(|rate| rate.spending(now)).collect()
    }

    /// Takes a policy's limits, and counts against them what has been `spent`.
    pub(crate) fn set(&mut self, limits: &Settings, spent: &[Spending]) {
        self.rates = limits.rate_limits.iter().map(|&limit| Rate::after(limit, spent)).collect();
        (self.max_in_flight, self.quota) = (limits.max_in_flight, limits.quota);
    }

    /// The wait for the call `own`, as the last of `load`, or why it stops. Nothing is sent while the
    /// key is `paused`, so the turns begin after that.
    #[inline(always)]
    pub(super) fn wait(
        &mut self,
        own: Load,
        load: Load,
        paused: Nanos,
        now: Now,
    ) -> Result<Option<Wait>, Cause> {
        self.month.turn(now.unix);
        self.month.stop(self.quota, now.unix).map_or(Ok(()), Err)?;
        let mut turn = 0;
        for rate in &self.rates {
            if own.counted_in(rate.limit.unit) > rate.capacity() {
                return Err(never_fits(WaitReason::RateLimit));
            }
            turn = rate.wait(load, now.tick + paused).max(turn);
        }
        let wait = Wait::exactly(turn.saturating_add(paused), WaitReason::RateLimit);
        let Some(cap) = self.max_in_flight else { return Ok(wait) };
        let slots = u64::from(self.flights.count()) + load.calls;
        Ok(Wait::both(wait, self.flights.wait(slots, cap, WaitReason::Concurrency, now.tick)))
    }

    #[inline]
    pub(super) fn take(&mut self, own: Load, now: Tick) {
        self.rates.iter_mut().for_each(|rate| rate.take(own, now));
        self.month.count = self.month.count.saturating_add(1);
    }

    /// Whether dropping them would lose nothing that holds a call, or that the application has set.
    pub(super) fn are_idle(&mut self, now: Now) -> bool {
        self.month.turn(now.unix);
        let is_enforced = self.quota.is_some_and(|quota| quota.enforce);
        self.flights.count() == 0
            && self.rates.iter().all(|rate| rate.room(now.tick) == rate.capacity())
            && (self.month.count == 0 || !is_enforced && !self.month.is_set)
    }
}
