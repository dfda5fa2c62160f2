//! What one reply leads to, apart from the key's state. Both `decide` and a call use this.

use crate::base::step::WaitReason;
use crate::base::stop::{Halt, StopReason};
use crate::base::time::{Nanos, Now, scale};
use crate::decide::Terms;
use crate::limits::{Pausing, until_next_month};
use crate::policy::{Action, Meaning, Settings};
use crate::reply::Failure;

/// The attempt that a reply answers.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub policy: &'a Settings,
    pub terms: &'a Terms,
    pub attempt: u32,
    pub sent: Now,
    pub now: Now,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruling {
    pub action: Action,
    pub failure: Option<Failure>,
    pub verdict: Verdict,
    /// What the reply does to the whole key.
    pub pausing: Option<Pausing>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Done,
    /// If the budget allows, after a wait drawn from `least` to `most`.
    Retry {
        least: Nanos,
        most: Nanos,
        reason: WaitReason,
    },
    Stop(Halt),
}

impl Ruling {
    pub(crate) const DONE: Self =
        Self { action: Action::Done, failure: None, verdict: Verdict::Done, pausing: None };

    pub(crate) fn may_have_run(&self) -> bool {
        matches!(self.action, Action::Unsure | Action::Unknown)
            || self.failure.is_some_and(Failure::abandons_work)
    }
}

impl Case<'_> {
    #[inline(always)]
    pub(crate) fn rule(&self, meaning: &Meaning<'_>, failure: Option<Failure>) -> Ruling {
        let mut pausing = None;
        let verdict = match meaning.action {
            Action::Done => Verdict::Done,
            Action::Reject => Verdict::Stop(StopReason::Rejected.retry_in(None)),
            Action::Unknown => self.outcome_unknown(meaning, failure),
            Action::Unsure if !self.terms.idempotent => self.outcome_unknown(meaning, failure),
            Action::Quota => {
                let retry_in =
                    meaning.hint.or(meaning.fallback).or_else(|| self.until_quota_resets());
                pausing = retry_in.map(Pausing::Quota);
                Verdict::Stop(StopReason::QuotaExhausted.retry_in(retry_in))
            }
            Action::Retry | Action::Unsure | Action::Throttle => {
                let (least, most) = self.wait_range(meaning.hint.or(meaning.fallback).unwrap_or(0));
                pausing = (meaning.action == Action::Throttle).then_some(Pausing::Throttle(least));
                let reason = meaning.hint.map_or(WaitReason::Backoff, |_| WaitReason::Hint);
                match self.longest_wait(least) {
                    Ok(longest) => Verdict::Retry { least, most: most.min(longest), reason },
                    Err(stop) => Verdict::Stop(stop.retry_in(least)),
                }
            }
        };
        Ruling { action: meaning.action, failure, verdict, pausing }
    }

    /// How long the server may still be at work on the attempt, if the policy knows.
    pub(crate) fn server_time_left(&self) -> Option<Nanos> {
        let elapsed = self.now.tick.saturating_sub(self.sent.tick);
        Some(self.policy.server_deadline?.classification_ends.saturating_sub(elapsed))
    }

    fn outcome_unknown(&self, meaning: &Meaning<'_>, failure: Option<Failure>) -> Verdict {
        let abandoned = failure.is_some_and(Failure::abandons_work);
        let retry_in = if abandoned { self.server_time_left() } else { meaning.hint };
        Verdict::Stop(StopReason::OutcomeUnknown.retry_in(retry_in))
    }

    /// From the send's month, since a refusal that arrives after midnight is about the month before.
    fn until_quota_resets(&self) -> Option<Nanos> {
        self.policy.quota.map(|_| until_next_month(self.sent.unix, self.now.unix))
    }

    fn wait_range(&self, hint: Nanos) -> (Nanos, Nanos) {
        let backoff = self.policy.backoff.before_retry(self.attempt);
        let shortest = backoff.saturating_sub(scale(backoff, self.policy.backoff.jitter));
        (shortest.max(hint), backoff.max(self.policy.spread(hint)))
    }

    /// The longest that the call may wait, or why it may not even wait for `least`.
    fn longest_wait(&self, least: Nanos) -> Result<Nanos, StopReason> {
        if self.attempt >= self.terms.max_attempts {
            return Err(StopReason::AttemptsExhausted);
        }
        if least > self.policy.max_wait {
            return Err(StopReason::WaitTooLong);
        }
        Ok(self
            .terms
            .room_for(least, self.now.tick)
            .ok_or(StopReason::Deadline)?
            .min(self.policy.max_wait))
    }
}
