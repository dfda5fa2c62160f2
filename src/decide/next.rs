//! What one reply leads to, apart from the key's state. Both `decide` and a call use this.

use super::Resolved;
use crate::base::calendar::until_next_month;
use crate::base::history::History;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{Nanos, Now};
use crate::base::wait::WaitReason;
use crate::policy::{Action, Context, Meaning, Settings, Strain};
use crate::reply::advertised::Adverts;
use crate::reply::{Failure, Reply};

/// Judges the reply to one attempt.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub policy: &'a Settings,
    pub options: &'a Resolved,
    pub number: u32,
    pub sent: Now,
    pub now: Now,
    /// The status of a redirect that came before the reply.
    pub redirected: Option<u16>,
}

/// What the call does next.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Next {
    Done,
    /// If the budget allows, after a wait drawn from `least` to `most`.
    Retry {
        least: Nanos,
        most: Nanos,
        reason: WaitReason,
    },
    Stop(Cause),
}

/// What the key learns from an attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feedback {
    pub action: Action,
    pub outcome: Outcome,
    /// How the attempt failed, if it brought no response.
    pub failure: Option<Failure>,
    /// How long the server asks to be left alone, or else the rule does.
    pub hint: Option<Nanos>,
    /// A pause holds every scope.
    pub whole_key: bool,
}

/// What a reply says of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It took the request, whatever it then made of it.
    Accepted,
    /// It throttled the request.
    Refused,
    /// It is down, or else has a limit that refuses with a 503.
    Overloaded,
    /// It is down, or else has too many calls at once.
    Swamped,
    /// It is down, or can't be reached.
    Down,
    /// Nothing, as after a timeout.
    Unknown,
}

impl Feedback {
    pub(crate) const DONE: Self = Self {
        action: Action::Done,
        outcome: Outcome::Accepted,
        failure: None,
        hint: None,
        whole_key: false,
    };
}

impl Outcome {
    fn of(meaning: &Meaning<'_>, reply: Reply<'_>) -> Self {
        let has_failed = matches!(meaning.action, Action::Retry | Action::Unsure | Action::Unknown);
        match (meaning.action, meaning.strain.filter(|_| has_failed), reply) {
            (Action::Throttle, ..) => Self::Refused,
            (Action::Quota, ..) | (_, None, Reply::Failure(_)) => Self::Unknown,
            (_, None, _) => Self::Accepted,
            (_, _, Reply::Failure(_)) => Self::Down,
            (_, Some(Strain::Swamped), _) => Self::Swamped,
            (_, _, Reply::Response { status: 500..=502 | 504 | 520..=528, .. }) => Self::Down,
            _ => Self::Overloaded,
        }
    }
}

/// Whether a server may answer so after it has run the request. A 307 or 308 asks for it again.
pub(crate) fn may_follow_work(redirect: u16) -> bool {
    !matches!(redirect, 307 | 308)
}

impl Judge<'_> {
    /// Reads the reply, and adds it to the call's history.
    pub(crate) fn judge(
        &self,
        reply: Reply<'_>,
        history: &mut History,
    ) -> (Next, Feedback, Adverts) {
        let Resolved { routes, idempotent, .. } = *self.options;
        let (cost, may_have_run) = (self.options.demand.cost, history.may_have_run);
        let context = Context { wall: self.now.unix, routes, cost, idempotent, may_have_run };
        let mut meaning = self.policy.interpret(reply, context);
        // Many servers run a write and then redirect, and it must not be repeated at the target.
        let is_moved_write =
            self.options.is_write && matches!(reply, Reply::Response { status: 301 | 302, .. });
        if is_moved_write {
            meaning.action = Action::Reject;
        }
        let failure = reply.failure();

        // Whatever a later hop says, it says nothing of the request that the first one took.
        let ran_before =
            is_moved_write || self.redirected.is_some_and(may_follow_work) && !idempotent;
        reply.record(history, meaning.tag.as_deref(), meaning.action == Action::Done);
        history.may_have_run |= meaning.may_have_run || ran_before || self.redirected == Some(303);

        let mut hint = meaning.hint.or(meaning.fallback);
        if meaning.action == Action::Quota {
            hint = hint.or_else(|| self.until_quota_resets());
        }
        let next = match meaning.action {
            Action::Done => Next::Done,
            _ if ran_before => self.outcome_unknown(&meaning, failure),
            Action::Reject => Next::Stop(StopReason::Rejected.retry_in(None)),
            Action::Quota => Next::Stop(StopReason::QuotaExhausted.retry_in(hint)),
            Action::Unknown => self.outcome_unknown(&meaning, failure),
            Action::Unsure if !idempotent => self.outcome_unknown(&meaning, failure),
            Action::Retry | Action::Unsure | Action::Throttle => self.retry(&meaning),
        };
        let outcome = Outcome::of(&meaning, reply);
        let Meaning { action, whole_key, advertised, .. } = meaning;
        (next, Feedback { action, outcome, failure, hint, whole_key }, advertised)
    }

    fn retry(&self, meaning: &Meaning<'_>) -> Next {
        let hint = meaning.hint.or(meaning.fallback).unwrap_or(0);
        let backoff = self.policy.backoff.before_retry(self.number);
        let least = self.policy.backoff.least(backoff).max(hint);
        let most = backoff.max(self.policy.spread(hint));
        let reason = meaning.hint.map_or(WaitReason::Backoff, |_| WaitReason::Hint);
        match self.longest_wait(least) {
            Ok(longest) => Next::Retry { least, most: most.min(longest), reason },
            // Past the deadline, the wait is not what stopped it.
            Err(StopReason::Deadline) if self.now.tick < self.options.deadline => {
                Next::Stop(StopReason::Deadline.retry_in(least).held_by(reason))
            }
            Err(stop) => Next::Stop(stop.retry_in(least)),
        }
    }

    fn outcome_unknown(&self, meaning: &Meaning<'_>, failure: Option<Failure>) -> Next {
        let abandoned = failure.is_some_and(Failure::abandons_work);
        let retry_in = if abandoned {
            self.policy.server_time_left(self.sent, self.now)
        } else {
            meaning.hint
        };
        Next::Stop(StopReason::OutcomeUnknown.retry_in(retry_in))
    }

    /// From the send's month, since a refusal that arrives after midnight is about the month before.
    fn until_quota_resets(&self) -> Option<Nanos> {
        self.policy.quota.map(|_| until_next_month(self.sent.unix, self.now.unix))
    }

    /// The longest that the call may wait, or why it may not even wait for `least`.
    fn longest_wait(&self, least: Nanos) -> Result<Nanos, StopReason> {
        if self.number >= self.options.max_attempts {
            return Err(StopReason::AttemptsExhausted);
        }
        if least > self.policy.max_wait {
            return Err(StopReason::WaitTooLong);
        }
        let room = self.options.room_for(least, self.now.tick).ok_or(StopReason::Deadline)?;
        Ok(room.min(self.policy.max_wait))
    }
}

impl Settings {
    /// How long the server may still be at work on an attempt, if the policy knows.
    pub(crate) fn server_time_left(&self, sent: Now, now: Now) -> Option<Nanos> {
        let elapsed = now.tick.saturating_sub(sent.tick);
        Some(self.server_deadline?.classification_ends.saturating_sub(elapsed))
    }
}
