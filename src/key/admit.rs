//! Before every send: check every limit, and then take from every one.

use std::cmp::Reverse;
use std::task::Waker;

use super::Key;
use super::lanes::{LaneId, Place};
use super::queue::{GRACE, Waiter};
use super::ticket::{Permit, Ticket, Token, Waiting};
use crate::base::step::WaitReason;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{NEVER, Nanos, Tick};
use crate::decide::Terms;
use crate::limits::{Blocked, Load, Wait};
use crate::policy::Settings;

/// A call that joins a short queue may be called many times to watch an offer, and any other once.
const SHORT_QUEUE: usize = 64;
const MANY_WATCHES: u8 = 8;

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
        let hold_left = self.hold_left(ticket, terms.scope, policy);
        let lane = LaneId { scope: terms.scope, ignores_outage: hold_left == Some(0) };
        if lane.ignores_outage {
            self.pay_owed_token(ticket).map_err(Blocked::Stop)?;
        }
        let not_before = self.share_of_spread(ticket, terms, policy);

        // It needs no turn if it has an offer, if nobody waits, or if another has let a turn go by.
        let has_offer = before.is_some_and(|waiter| waiter.offer.is_some());
        let may_go = self.queue.is_empty() || has_offer || self.queue.advance(now);
        if may_go && now >= not_before && self.wait(lane, own, Load::default(), policy).is_none() {
            return Ok(self.send(ticket, terms, lane, policy));
        }

        let place = Place { priority: Reverse(terms.priority), start: ticket.start, id: ticket.id };
        let attempts_left = terms.max_attempts.saturating_sub(ticket.sends);
        self.queue.join(Waiter { not_before, ..Waiter::new(place, lane, own.cost, attempts_left) });
        let blocking = self.dispatch(policy);
        let has_offer = self.queue.get(ticket.id).is_some_and(|waiter| waiter.offer.is_some());
        if has_offer && now >= not_before {
            return Ok(self.send(ticket, terms, lane, policy));
        }

        let spread = Wait::exactly(not_before.saturating_sub(now), WaitReason::Pause);
        let (turn, next_free) = match has_offer {
            true => (spread, spread),
            false => {
                let ahead = self.queue.ahead_of(lane, place);
                let alone = self.wait(lane, own, Load::default(), policy);
                (Wait::both(self.wait(lane, own, ahead, policy), spread), alone)
            }
        };
        // With nothing ahead in its own lane, it waits behind the calls of others.
        let behind_others = blocking.map(|wait| Wait { least: 0, ..wait });
        let reason = ticket.held_by().unwrap_or(WaitReason::RateLimit);
        let turn = turn.or(behind_others);
        let turn = turn.unwrap_or(Wait { reason, least: 0, expected: GRACE, delay: GRACE });

        let least = if self.queue.prefers_newest(now) {
            next_free.map_or(0, |it| it.least)
        } else {
            turn.least
        };
        let Some(room) = terms.room_for(least.max(1), now) else {
            let cause = StopReason::Deadline.retry_in(turn.expected).held_by(turn.reason);
            return Err(Blocked::Stop(cause));
        };
        let waiting = ticket.waiting.get_or_insert_with(|| Box::new(Waiting::since(now)));
        let next_free = next_free.map_or(0, |wait| wait.expected);
        let nap = waiting.nap(turn.expected, next_free, now).max(not_before.saturating_sub(now));
        let mut returns = now
            .saturating_add(nap.min(room).min(hold_left.filter(|&left| left > 0).unwrap_or(NEVER)));
        if waiting.naps <= 1 && before.is_none_or(|it| it.returns <= now)
            || before.is_some_and(|it| it.is_watching)
        {
            returns = returns.min(self.queue.first_lapse().unwrap_or(NEVER));
        }
        let watches = if self.queue.len() <= SHORT_QUEUE { MANY_WATCHES } else { 1 };
        if let Some(waiter) = self.queue.get(ticket.id) {
            returns = returns.min(waiter.returns).max(not_before).max(now + 1);
            waiter.returns = returns;
            waiter.is_wakeable = waiting.is_wakeable;
            waiter.watches_left = before.map_or(watches, |before| before.watches_left);
        } else {
            returns = returns.min(now + GRACE);
        }
        (waiting.returns, waiting.reason) = (returns, Some(turn.reason));
        Err(Blocked::Wait(Wait { delay: returns - now, ..turn }))
    }

    /// Registers the waker of a call that has been told to wait. Returns it if it is to be woken at
    /// once, and else the one that it replaces.
    pub(crate) fn wake_with(
        &mut self,
        ticket: &mut Ticket,
        waker: Waker,
    ) -> Result<Option<Waker>, Waker> {
        let Some(waiting) = &mut ticket.waiting else { return Ok(Some(waker)) };
        waiting.is_wakeable = true;
        match self.queue.get(ticket.id).filter(|waiter| !waiter.is_called) {
            Some(waiter) => {
                waiter.is_wakeable = true;
                Ok(waiter.waker.replace(waker))
            }
            None => Err(waker),
        }
    }

    /// Takes a call out of the queue, and returns its waker, which is not to be dropped under the lock.
    pub(crate) fn leave(&mut self, ticket: &Ticket, policy: &Settings) -> Option<Waker> {
        let waiter = self.queue.leave(ticket.id)?;
        self.dispatch_and_watch(policy);
        waiter.waker
    }

    /// Takes note that a caller has run out of patience, if that was mostly spent in the queue.
    pub(crate) fn note_abandoned(&mut self, ticket: &Ticket) {
        let now = self.now.tick;
        let age = now.saturating_sub(ticket.start);
        let waited = ticket.waited + ticket.waiting.as_ref().map_or(0, |it| now - it.since);
        if waited > GRACE && waited > age / 4 {
            self.queue.note_abandoned(age, now);
        }
    }

    /// Any limit's stop wins over every wait.
    fn stop(&mut self, id: u64, own: Load, started: Tick, policy: &Settings) -> Option<Cause> {
        let scope = self.scopes.get(id);
        scope.advance(policy, self.now.tick);
        self.ceiling
            .stop(own, policy, self.now)
            .or_else(|| scope.stop(own, policy, self.now.tick))
            .or_else(|| {
                self.shared.as_ref()?.allowance.stop(id, own, started, policy, self.now.tick)
            })
    }

    /// The longest wait for a call that comes after the offers, and after `ahead`.
    pub(super) fn wait(
        &mut self,
        lane: LaneId,
        own: Load,
        ahead: Load,
        policy: &Settings,
    ) -> Option<Wait> {
        let (scope, key) = self.waits(lane, own, ahead, policy);
        Wait::both(key, scope)
    }

    /// The waits for its scope's limits, and for the whole key's.
    fn waits(
        &mut self,
        lane: LaneId,
        own: Load,
        ahead: Load,
        policy: &Settings,
    ) -> (Option<Wait>, Option<Wait>) {
        let waits = self.own_waits(lane, own, ahead, policy);
        self.add_fleet_waits(waits, lane.scope, (own, ahead), policy)
    }

    pub(super) fn own_waits(
        &mut self,
        lane: LaneId,
        own: Load,
        ahead: Load,
        policy: &Settings,
    ) -> (Option<Wait>, Option<Wait>) {
        let (offered, offered_in_scope) = self.queue.offered(lane.scope);
        let demand = lane.demand(own, offered_in_scope + ahead);
        let (scope, now) = (self.scopes.get(lane.scope), self.now.tick);
        (
            scope.wait(demand, &self.ceiling.flights, policy, now),
            self.ceiling.wait(offered + ahead + own, policy, now),
        )
    }

    /// Offers a send to each call that fits, in turn. Returns what the whole key then waits for.
    pub(super) fn dispatch(&mut self, policy: &Settings) -> Option<Wait> {
        if self.queue.is_empty() {
            return None;
        }
        let now = self.now.tick;
        self.queue.advance(now);
        while let Some(waiter) = self.queue.next(now) {
            let (mut id, lane, own) = (waiter.place.id, waiter.lane, Load::one(waiter.cost));
            let is_last = waiter.attempts_left <= 1;
            if self.stop(lane.scope, own, waiter.place.start, policy).is_some() {
                self.queue.put_out(id);
                continue;
            }
            match self.waits(lane, own, Load::default(), policy) {
                (Some(wait), _) => {
                    self.queue.hold(id, now.saturating_add(wait.delay));
                    continue;
                }
                (None, Some(wait)) => {
                    self.queue.call_back(id, now.saturating_add(wait.delay));
                    return Some(wait);
                }
                (None, None) => {}
            }
            id = self.probe_in(lane, is_last, policy).unwrap_or(id);
            let is_orderly = self.scopes.get(lane.scope).is_orderly();
            let not_before =
                self.queue.get(id).filter(|_| !is_orderly).map_or(0, |it| it.not_before);
            self.queue.offer(id, now.max(not_before));
        }
        None
    }

    /// For a change that no waiting call could have foreseen.
    pub(super) fn dispatch_and_watch(&mut self, policy: &Settings) {
        self.dispatch(policy);
        self.queue.post_watch();
    }

    /// The call to send, if the lane's next send is likely to be refused.
    fn probe_in(&mut self, lane: LaneId, is_last: bool, policy: &Settings) -> Option<u64> {
        let scope = self.scopes.get(lane.scope);
        let probes = scope.outage.probes().filter(|_| !lane.ignores_outage);
        // An outage may be one route's or one site's, whose calls came together.
        let venture = (is_last && scope.learner.is_venturing()).then_some(0);
        let newest = probes.or(scope.learner.refused_probes()).or(venture)? % 2 == 1;
        let probe = self.queue.best_probe(lane, newest, self.now.tick)?;
        let (id, own) = (probe.place.id, Load::one(probe.cost));
        self.wait(lane, own, Load::default(), policy).is_none().then_some(id)
    }

    /// How much longer outages may hold a call, if there is one now.
    fn hold_left(&mut self, ticket: &Ticket, scope: u64, policy: &Settings) -> Option<Nanos> {
        let (outage, now) = (&self.scopes.get(scope).outage, self.now.tick);
        outage.length(now)?;
        let held = outage.clock(now).saturating_sub(ticket.outage_clock);
        Some(policy.outage?.hold.saturating_sub(held))
    }

    fn pay_owed_token(&mut self, ticket: &mut Ticket) -> Result<(), Cause> {
        if ticket.token == Token::Owed && !self.take_token(ticket) {
            return Err(StopReason::BudgetExhausted.retry_in(0).held_by(WaitReason::Outage));
        }
        Ok(())
    }

    /// The instant at which a call comes back from a pause, so that they don't all come at once.
    fn share_of_spread(&mut self, ticket: &mut Ticket, terms: &Terms, policy: &Settings) -> Tick {
        let (scope, now) = (self.scopes.get(terms.scope), self.now.tick);
        let ends = self.ceiling.pause.throttle_until.max(scope.pause.throttle_until);
        let drawn = ticket.waiting.as_ref().map(|it| it.spread).filter(|spread| spread.0 == ends);
        let left = ends.saturating_sub(now);
        if drawn.is_none() && left == 0 || left > policy.max_wait || scope.is_orderly() {
            return 0;
        }
        let (_, returns) = drawn.unwrap_or_else(|| {
            let most =
                policy.spread(left).min(policy.max_wait).min(terms.room_for(0, now).unwrap_or(0));
            (ends, now + self.jitter.between(left, most))
        });
        ticket.waiting.get_or_insert_with(|| Box::new(Waiting::since(now))).spread =
            (ends, returns);
        returns
    }

    /// Takes from every limit.
    fn send(
        &mut self,
        ticket: &mut Ticket,
        terms: &Terms,
        lane: LaneId,
        policy: &Settings,
    ) -> Permit {
        let (now, own, timeout) =
            (self.now.tick, Load::one(terms.cost), terms.timeout(self.now.tick));
        let waited = ticket.waiting.take().map(|waiting| now - waiting.since);
        ticket.waited += waited.unwrap_or(0);
        ticket.sends += 1;
        self.tally.sends += 1;
        self.tally.retries += u64::from(ticket.sends > 1);

        let (ceiling, scope) = (&mut self.ceiling, self.scopes.get(lane.scope));
        ceiling.take(own, now);
        self.shared.iter_mut().for_each(|shared| shared.send(lane.scope, own, self.now));
        let total = scope.advertised.take(own, now);
        if !lane.ignores_outage {
            scope.outage.send(timeout, now);
        }
        let probe_time = scope.learner.probe_time();
        let is_paced = scope.learner.gap().is_some_and(|gap| scope.pacer.binds(gap, now));
        let stamp =
            scope.learner.send(ticket.sends > 1, scope.in_flight, waited.is_some(), is_paced, now);
        if let Some(gap) = scope.learner.gap().max(probe_time) {
            scope.pacer.take(gap, now);
        }
        scope.in_flight += 1;
        Permit {
            sent: self.now,
            timeout,
            slot: ceiling.flights.take(
                lane.scope,
                now.saturating_add(
                    timeout.max(policy.server_time_left(self.now, self.now).unwrap_or(0)),
                ),
            ),
            generation: ceiling
                .breaker
                .as_mut()
                .map(|it| it.send(timeout, now))
                .unwrap_or_default(),
            probes: [ceiling.pause.send(now), scope.pause.send(now)],
            stamp,
            total,
            was_foreseen: !scope.advertised.is_empty(),
        }
    }
}

impl Waiting {
    fn since(now: Tick) -> Self {
        Self { since: now, ..Self::default() }
    }

    /// How long to sleep, when the call's turn is `expected` and a slot is `next_free`.
    fn nap(&mut self, expected: Nanos, next_free: Nanos, now: Tick) -> Nanos {
        self.naps += u32::from(self.reason.is_some() && now >= self.returns);
        if self.is_wakeable {
            // It will be woken, so this only guards against calls ahead that are never polled.
            return expected.max(GRACE << (4 * self.naps.saturating_sub(1)).min(16));
        }
        // Those ahead may leave, or sleep through their turns.
        expected.min(next_free.saturating_add(GRACE).max((now - self.since) / 8))
    }
}
