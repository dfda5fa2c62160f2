//! The pause that a throttle or a quota reply puts on the whole key.

use super::Obstacle;
use crate::base::stop::StopReason;
use crate::base::time::{NEVER, Nanos, Tick};
use crate::policy::Settings;

/// A reply that pauses the key, and for how long.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pausing {
    Throttle(Nanos),
    Quota(Nanos),
}

/// A send that tests whether a long pause still holds. It knows how many pausing replies came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Probe(u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pause {
    pub throttle_until: Tick,
    pub quota_until: Tick,
    /// The last pausing reply or probe.
    pub last_contact: Tick,
    pub pausing_replies: u64,
}

impl Pause {
    #[inline]
    pub(crate) fn until(&self) -> Tick {
        self.throttle_until.max(self.quota_until)
    }

    #[inline]
    pub(crate) fn check(&self, policy: &Settings, now: Tick) -> Result<(), Obstacle> {
        if self.until() <= now {
            return Ok(());
        }
        let throttled = self.throttle_until.saturating_sub(now);
        if now < policy.probe.map_or(NEVER, |probe| self.last_contact.saturating_add(probe)) {
            let left = self.until() - now;
            if now < self.quota_until {
                return Err(Obstacle::Stop(StopReason::QuotaExhausted.retry_in(left)));
            }
            if throttled > policy.max_wait {
                return Err(Obstacle::Stop(StopReason::WaitTooLong.retry_in(left)));
            }
        }
        if (1..=policy.max_wait).contains(&throttled) {
            return Err(Obstacle::Pause(throttled));
        }
        Ok(())
    }

    /// A send that [`check`](Self::check) allows during a pause is a probe.
    #[inline]
    pub(crate) fn send(&mut self, now: Tick) -> Option<Probe> {
        (now < self.until()).then(|| {
            self.last_contact = now;
            Probe(self.pausing_replies)
        })
    }

    pub(crate) fn extend(&mut self, pausing: Pausing, now: Tick) {
        let (until, length) = match pausing {
            Pausing::Throttle(length) => (&mut self.throttle_until, length),
            Pausing::Quota(length) => (&mut self.quota_until, length),
        };
        *until = now.saturating_add(length).max(*until);
        self.last_contact = now;
        self.pausing_replies = self.pausing_replies.wrapping_add(1);
    }

    pub(crate) fn probe_done(&mut self, probe: Probe) {
        if probe == Probe(self.pausing_replies) {
            self.lift();
        }
    }

    pub(crate) fn lift(&mut self) {
        (self.throttle_until, self.quota_until) = (0, 0);
    }
}
