//! What a reply teaches its scope: of advertised limits, of an outage, and of limits untold.

use super::scope::Scope;
use super::ticket::{Permit, Ticket};
use crate::base::time::{Nanos, Tick};
use crate::decide::{Feedback, Signal};
use crate::learn::Refusal;
use crate::limits::{Answered, Load};
use crate::policy::{Settings, Strain};
use crate::reply::advertised::{Advertised, Unit};

/// A send, and what came of it.
pub(crate) struct Settlement<'a> {
    pub permit: &'a Permit,
    pub scope: u64,
    pub cost: u64,
    pub feedback: Feedback,
    pub advertised: &'a [Advertised],
    pub wants_retry: bool,
}

/// What a retry costs of the budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RetryCost {
    Token,
    /// Nothing, if it waits out the outage.
    Owed,
    /// Nothing, since the key slows down instead.
    Free,
}

impl Scope {
    /// Returns how long to pause, and the cost of a retry.
    #[inline(always)]
    pub(super) fn learn(
        &mut self,
        ticket: &mut Ticket,
        send: &Settlement<'_>,
        policy: &Settings,
        now: Tick,
    ) -> (Option<Nanos>, RetryCost) {
        let Settlement { permit, feedback: Feedback { signal, failure, hint, .. }, .. } = *send;
        let (sent, own, is_throttled) =
            (permit.sent.tick, Load::one(send.cost), signal == Signal::Throttled);
        let (hint, others) = (hint.filter(|_| is_throttled), self.in_flight);
        let answered = Answered { sent, total: permit.total, own, others, hint };
        self.advertised.hear(send.advertised, answered, signal, now);

        if let Signal::Failed(Some(strain)) = signal {
            return self.take_strain(strain, ticket, send, policy, now);
        }
        if failure.is_some() {
            self.outage.lose(sent, policy, now);
            return (None, RetryCost::Token);
        }
        self.outage.answer(now);
        if is_throttled {
            return (self.take_refusal(ticket, send.refusal(ticket), policy, now), RetryCost::Free);
        }
        if signal == Signal::Done {
            self.learner.succeed(now - sent, ticket.sends > 1, self.in_flight);
        }
        self.learner.answer(now);
        (None, RetryCost::Token)
    }

    /// A failure of the whole server is a sign of too much load, or of an outage, or of neither.
    fn take_strain(
        &mut self,
        strain: Strain,
        ticket: &mut Ticket,
        send: &Settlement<'_>,
        policy: &Settings,
        now: Tick,
    ) -> (Option<Nanos>, RetryCost) {
        // A hint that no call would wait out is left to stop its own call.
        let hint = send.feedback.hint.map(|hint| hint.min(policy.max_wait));
        let failure = Refusal { hint, ..send.refusal(ticket) };
        let may_teach = policy.learn.is_some() && send.feedback.failure.is_none();
        let is_outage = self.outage.length(now).is_some();
        let is_shed = may_teach
            && strain == Strain::Down
            && self.learner.sheds(failure, self.in_flight, is_outage, now);
        // Where load is shed, a burst of failures is no sign of an outage. Those of probes are.
        let is_sign = !is_shed || is_outage || self.learner.was_probe(failure.stamp);
        // A breaker is there to fail fast.
        if is_sign && policy.outage.is_some() && policy.breaker.is_none() {
            self.outage.fail(ticket.id, failure.sent, hint.unwrap_or(0), policy, now);
        }
        match self.outage.length(now).zip(policy.outage) {
            _ if !is_shed => {}
            None => return (self.take_refusal(ticket, failure, policy, now), RetryCost::Free),
            // The outage spaces the probes from here on, and no longer than it may hold a call.
            Some((length, outage)) if length >= outage.hold => self.learner.forget(),
            Some((length, _)) => {
                self.learner.refuse(failure, now);
                self.learner.pause_until(now, now - failure.sent <= length);
                return (None, RetryCost::Owed);
            }
        }
        self.learner.excuse();
        let is_swamped = may_teach && strain == Strain::Swamped && self.learner.swamp(failure, now);
        let cost = match (self.outage.is_felt(now), is_swamped) {
            (true, _) => RetryCost::Owed,
            (_, true) => RetryCost::Free,
            _ => RetryCost::Token,
        };
        (None, cost)
    }

    /// Returns the pause. It grows with the key's refused probes, not with one unlucky call's attempts.
    fn take_refusal(
        &mut self,
        ticket: &mut Ticket,
        refusal: Refusal,
        policy: &Settings,
        now: Tick,
    ) -> Option<Nanos> {
        let backoff = |refusals| policy.backoff.least(policy.backoff.before_retry(refusals));
        let at_least = |length: Nanos| Some(length.max(refusal.hint.unwrap_or(0)));
        if policy.learn.is_none() {
            self.learner.excuse();
            return at_least(backoff(ticket.sends));
        }
        // A call that is refused again, after the server has taken others, is at fault itself.
        if ticket.closed_server && !self.learner.was_probe(refusal.stamp) {
            self.learner.excuse();
            return refusal.hint;
        }
        let Some(closed) = self.learner.refuse(refusal, now) else { return refusal.hint };
        ticket.closed_server |= closed.is_first;
        // Once this passes `max_wait` the calls stop, so a key that refuses for ever holds none for ever.
        let growing = closed.pause.min(policy.max_wait.saturating_mul(2));
        let pause = at_least(growing.max(backoff(closed.refused_probes.saturating_add(1))))?;
        let until = now.saturating_add(pause);
        self.learner.pause_until(until, false);
        if closed.refused_probes > 0 {
            // The pace supposed that the probe would be taken. The pause alone spaces the next.
            self.pacer.hasten(until);
        }
        Some(pause)
    }
}

impl Settlement<'_> {
    fn refusal(&self, ticket: &Ticket) -> Refusal {
        let caps = self.advertised.iter().filter(|advert| advert.unit == Unit::InFlight);
        Refusal {
            stamp: self.permit.stamp,
            call: ticket.id,
            sent: self.permit.sent.tick,
            hint: self.feedback.hint,
            told_cap: caps.filter_map(|advert| advert.limit).map(|limit| limit as u32).min(),
        }
    }
}
