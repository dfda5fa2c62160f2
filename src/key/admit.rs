//! Before every send: check every limit, and then take from every one.

use std::task::Waker;

use super::Key;
use super::lanes::LaneId;
use super::queue::Waiter;
use super::ticket::{Permit, Ticket, Token};
use super::wait::Asking;
use crate::base::step::WaitReason;
use crate::base::stop::StopReason;
use crate::base::time::{NEVER, Tick};
use crate::decide::Terms;
use crate::limits::{Blocked, Load};
use crate::policy::Settings;

impl Key {
    /// Gives a call its id, at its first poll.
    pub(crate) fn enroll(&mut self, ticket: &mut Ticket, scope: u64, policy: &Settings) {
        let now = self.now.tick;
        self.scopes.sweep(|id, scope| !self.queue.has_scope(id) && scope.is_idle(policy, now));
        self.tally.calls += 1;
        ticket.id = self.tally.calls;
        let scope = self.scopes.get(scope);
        scope.outage.forget_if_stale(now);
        ticket.outage_clock = scope.outage.clock(now);
    }

    /// Grants a send, or keeps the call's place. Also returns the waker that it had, which is not
    /// to be dropped under the lock.
    pub(crate) fn admit(
        &mut self,
        ticket: &mut Ticket,
        terms: &Terms,
        policy: &Settings,
    ) -> (Result<Permit, Blocked>, Option<Waker>) {
        if self.is_clear(ticket, terms, policy) {
            let lane = LaneId { scope: terms.scope, ignores_outage: false };
            return (Ok(self.send(ticket, terms, lane, policy)), None);
        }
        let before = ticket.waiting.as_ref().and_then(|_| self.queue.leave(ticket.id));
        self.queue.polling = ticket.id;
        let admitted = self.take_turn(ticket, terms, before.as_ref(), policy);
        if !matches!(admitted, Err(Blocked::Wait(_))) {
            self.queue.leave(ticket.id);
            self.dispatch(policy);
        }
        self.queue.polling = 0;
        (admitted, before.and_then(|waiter| waiter.waker))
    }

    /// Whether only the policy's own limits could hold the call, and they don't. Asking no more than
    /// that halves the cost of the usual call.
    fn is_clear(&mut self, ticket: &Ticket, terms: &Terms, policy: &Settings) -> bool {
        let (now, own) = (self.now.tick, Load::one(terms.cost));
        self.queue.is_empty()
            && ticket.waiting.is_none()
            && self.shared.is_none()
            && now < terms.deadline
            && self.scopes.get(terms.scope).is_calm(now)
            && self.ceiling.stop(own, policy, self.now).is_none()
            && self.ceiling.wait(own, policy, now).is_none()
    }

    #[inline(never)]
    fn take_turn(
        &mut self,
        ticket: &mut Ticket,
        terms: &Terms,
        before: Option<&Waiter>,
        policy: &Settings,
    ) -> Result<Permit, Blocked> {
        let (now, own) = (self.now.tick, Load::one(terms.cost));
        if now >= terms.deadline {
            return Err(Blocked::Stop(
                StopReason::Deadline.retry_in(None).held_by(ticket.held_by()),
            ));
        }
        if let Some(cause) = self.stop(terms.scope, own, ticket.start, policy) {
            return Err(Blocked::Stop(cause));
        }
        let hold_ends = self.hold_ends(ticket, terms.scope, policy);
        let lane = LaneId { scope: terms.scope, ignores_outage: hold_ends <= now };
        if lane.ignores_outage && ticket.token == Token::Owed && !self.take_token(ticket) {
            return Err(Blocked::Stop(
                StopReason::BudgetExhausted.retry_in(0).held_by(WaitReason::Outage),
            ));
        }
        let not_before = self.share_of_spread(ticket, terms, policy);

        // It needs no turn if nobody waits, if it has an offer, or if another has let one lapse.
        let has_offer = before.is_some_and(|waiter| waiter.offer.is_some());
        let is_next = self.queue.is_empty() || has_offer || self.queue.advance(now);
        if !is_next || now < not_before || self.wait(lane, own, Load::default(), policy).is_some() {
            let hold_ends = if lane.ignores_outage { NEVER } else { hold_ends };
            self.line_up(ticket, &Asking { terms, lane, not_before, hold_ends, before }, policy)?;
        }
        Ok(self.send(ticket, terms, lane, policy))
    }

    /// When outages will have held a call for as long as they may, if the present one goes on.
    fn hold_ends(&mut self, ticket: &Ticket, scope: u64, policy: &Settings) -> Tick {
        let (outage, now) = (&self.scopes.get(scope).outage, self.now.tick);
        let (Some(_), Some(settings)) = (outage.length(now), policy.outage) else { return NEVER };
        let held = outage.clock(now).saturating_sub(ticket.outage_clock);
        now.saturating_add(settings.hold.saturating_sub(held))
    }

    /// Takes from every limit.
    fn send(
        &mut self,
        ticket: &mut Ticket,
        terms: &Terms,
        lane: LaneId,
        policy: &Settings,
    ) -> Permit {
        let (now, own) = (self.now.tick, Load::one(terms.cost));
        let (timeout, is_retry) = (terms.timeout(now), ticket.sends > 0);
        let waited = ticket.waiting.take().map(|waiting| now - waiting.since);
        ticket.waited += waited.unwrap_or(0);
        ticket.sends += 1;
        self.tally.sends += 1;
        self.tally.retries += u64::from(is_retry);

        let (ceiling, scope) = (&mut self.ceiling, self.scopes.get(lane.scope));
        ceiling.take(own, now);
        self.shared.iter_mut().for_each(|shared| shared.send(lane.scope, own, self.now));
        if !lane.ignores_outage {
            scope.outage.send(timeout, now);
        }
        let longest = timeout.max(policy.server_time_left(self.now, self.now).unwrap_or(0));
        Permit {
            sent: self.now,
            timeout,
            slot: ceiling.flights.take(lane.scope, now.saturating_add(longest)),
            generation: ceiling
                .breaker
                .as_mut()
                .map(|it| it.send(timeout, now))
                .unwrap_or_default(),
            probes: [ceiling.pause.send(now), scope.pause.send(now)],
            stamp: scope.take(is_retry, waited.is_some(), now),
            total: scope.advertised.take(own, now),
        }
    }
}
