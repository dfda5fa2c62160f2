//! The pause that a throttle or a quota reply puts on a scope, or on the whole key.

use super::Wait;
use crate::base::step::WaitReason;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{NEVER, Nanos, Tick};
use crate::policy::Settings;

/// A send that tests whether a long pause still holds. It knows how many pausing replies came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Probe(u32);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pause {
    pub throttle_until: Tick,
    pub quota_until: Tick,
    /// The last pausing reply or probe.
    pub last_contact: Tick,
    pub pausing_replies: u64,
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
    pub(crate) fn send(&mut self, now: Tick) -> Option<Probe> {
        (now < self.until()).then(|| {
            self.last_contact = now;
            Probe(self.pausing_replies as u32)
        })
    }

    pub(crate) fn throttle(&mut self, length: Nanos, now: Tick) {
        self.throttle_until = self.throttle_until.max(now.saturating_add(length));
        self.note_reply(now);
    }

    pub(crate) fn spend_quota(&mut self, length: Nanos, now: Tick) {
        self.quota_until = self.quota_until.max(now.saturating_add(length));
        self.note_reply(now);
    }

    fn note_reply(&mut self, now: Tick) {
        self.last_contact = now;
        self.pausing_replies = self.pausing_replies.wrapping_add(1);
    }

    pub(crate) fn probe_done(&mut self, probe: Option<Probe>) {
        if probe == Some(Probe(self.pausing_replies as u32)) {
            self.lift();
        }
    }

    pub(crate) fn lift(&mut self) {
        (self.throttle_until, self.quota_until) = (0, 0);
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
