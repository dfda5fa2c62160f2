//! A time for which the server has asked to be left alone.

use super::Wait;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{NEVER, Nanos, Tick};
use crate::base::wait::WaitReason;
use crate::policy::Settings;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pause {
    pub throttle_until: Tick,
    pub quota_until: Tick,
    /// The last pausing reply or probe.
    pub last_contact: Tick,
    /// That was a probe, so no reply has extended the pause since.
    pub is_probing: bool,
}

impl Pause {
    pub(crate) fn until(&self) -> Tick {
        self.throttle_until.max(self.quota_until)
    }

    /// A pause that is not to be waited out stops every call but a probe.
    pub(crate) fn stop(&self, policy: &Settings, now: Tick) -> Option<Cause> {
        let reason = if now < self.quota_until {
            StopReason::QuotaExhausted
        } else if self.throttle_until.saturating_sub(now) > policy.max_wait {
            StopReason::WaitTooLong
        } else {
            return None;
        };
        let probe_at = policy.probe.map_or(NEVER, |probe| self.last_contact.saturating_add(probe));
        (now < probe_at).then(|| reason.retry_in(self.until() - now).held_by(WaitReason::Pause))
    }

    pub(crate) fn wait(&self, policy: &Settings, now: Tick) -> Option<Wait> {
        let left = self.throttle_until.saturating_sub(now);
        Wait::exactly(left, WaitReason::Pause).filter(|_| left <= policy.max_wait)
    }

    /// A send that is allowed during a pause is a probe.
    pub(crate) fn send(&mut self, now: Tick) {
        if now < self.until() {
            (self.last_contact, self.is_probing) = (now, true);
        }
    }

    /// Ends the pause, if the send that succeeded was its probe.
    pub(crate) fn succeed(&mut self, sent: Tick) {
        if self.is_probing && sent == self.last_contact {
            *self = Self::default();
        }
    }

    /// A later reply never shortens a pause.
    pub(crate) fn extend(&mut self, length: Nanos, is_quota: bool, now: Tick) {
        let until = if is_quota { &mut self.quota_until } else { &mut self.throttle_until };
        *until = now.saturating_add(length).max(*until);
        (self.last_contact, self.is_probing) = (now, false);
    }

    /// Counts time that the monotonic clock slept through. Only the wall clock vouches for it, so a
    /// pause that calls can wait out is left whole.
    pub(crate) fn skip(&mut self, slept: Nanos, policy: &Settings, now: Tick) {
        if self.throttle_until.saturating_sub(now) > policy.max_wait {
            self.throttle_until = self.throttle_until.saturating_sub(slept);
        }
        self.quota_until = self.quota_until.saturating_sub(slept);
        self.last_contact = self.last_contact.saturating_sub(slept);
    }
}
