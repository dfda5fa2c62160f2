//! What a reply teaches its scope: of advertised limits, of an outage, and of limits untold.

use super::scope::Scope;
use super::ticket::{Permit, Ticket};
use crate::base::time::{Nanos, Tick};
use crate::decide::{Feedback, Signal};
use crate::learn::{Evidence, Refusal};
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
    /// Returns how long to pause, and the cost of a retry. The budget may be spent: `is_broke`.
    #[inline(always)]
    pub(super) fn learn(
        &mut self,
        ticket: &mut Ticket,
        send: &Settlement<'_>,
        is_broke: bool,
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
            return self.take_strain(strain, ticket, send, is_broke, policy, now);
        }
        if failure.is_some() {
            self.outage.lose(sent, policy, now);
        } else if self.outage.answer(sent, now) {
            self.learner.outage_ended();
        }
        if is_throttled {
            // A limit that had not been heard of is now known, and will hold the calls by itself.
            let is_explained = !permit.was_foreseen && is_spent(send.advertised, own);
            let refusal = send.refusal(ticket);
            return (
                self.take_refusal(ticket, refusal, is_explained, policy, now),
                RetryCost::Free,
            );
        }
        if signal == Signal::Done {
            self.learner.succeed(now - sent, ticket.sends > 1, self.in_flight);
        }
        if failure.is_none() && self.learner.answer(permit.stamp, now) {
            self.pacer.hasten(sent.saturating_add(self.learner.gap().unwrap_or(0)));
        }
        (None, RetryCost::Token)
    }

    /// A failure of the whole server is a sign of too much load, or of an outage, or of neither.
    fn take_strain(
        &mut self,
        strain: Strain,
        ticket: &mut Ticket,
        send: &Settlement<'_>,
        is_broke: bool,
        policy: &Settings,
        now: Tick,
    ) -> (Option<Nanos>, RetryCost) {
        // A hint that no call would wait out is left to stop its own call.
        let hint = send.feedback.hint.map(|hint| hint.min(policy.max_wait));
        let failure = Refusal { hint, ..send.refusal(ticket) };
        let may_teach = policy.learn.is_some() && send.feedback.failure.is_none();
        let (is_retry, in_flight) = (ticket.sends > 1, self.in_flight);
        let evidence = Evidence {
            is_retry,
            is_outage: self.outage.length(now).is_some(),
            is_broke,
            in_flight,
        };
        let is_shed =
            may_teach && strain == Strain::Down && self.learner.sheds(failure, evidence, now);
        // Where load is shed, a burst of failures is no sign of an outage. Those of probes are.
        let is_sign = !is_shed || evidence.is_outage || self.learner.was_probe(failure.stamp);
        // A breaker is there to fail fast.
        if is_sign && policy.outage.is_some() && policy.breaker.is_none() {
            if is_shed {
                self.outage.forgive_false_alarms();
            }
            self.outage.fail(ticket.id, failure.sent, hint.unwrap_or(0), policy, now);
        }
        match self.outage.length(now).zip(policy.outage) {
            None if is_shed => {
                return (self.take_refusal(ticket, failure, false, policy, now), RetryCost::Free);
            }
            // The outage spaces the probes from here on, and no longer than it may hold a call.
            Some((length, outage)) if is_shed && length >= outage.hold => self.learner.forget(),
            Some((length, _)) if is_shed => {
                self.learner.refuse(failure, now);
                self.learner.pause_until(now, now - failure.sent <= length);
                return (None, RetryCost::Owed);
            }
            _ => {}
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
        is_explained: bool,
        policy: &Settings,
        now: Tick,
    ) -> Option<Nanos> {
        let backoff = |refusals| policy.backoff.least(policy.backoff.before_retry(refusals));
        let at_least = |length: Nanos| Some(length.max(refusal.hint.unwrap_or(0)));
        if policy.learn.is_none() || is_explained {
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

/// Whether a limit that a reply advertises had no room for the send.
fn is_spent(advertised: &[Advertised], own: Load) -> bool {
    advertised.iter().filter(|advert| advert.unit != Unit::InFlight).any(|advert| {
        advert.remaining.is_some_and(|left| left < own.counted_in(advert.unit) as f64)
            && advert.reset.or(advert.window).is_some()
    })
}
