//! Before every send: a call goes at once, or waits its turn, and then takes from every limit.

use std::cmp::Reverse;
use std::task::Waker;

use super::dispatch::Turn;
use super::lanes::Place;
use super::outside::Event;
use super::queue::{GRACE, Waiter};
use super::ticket::{Ticket, Token, Waiting};
use super::{Key, pause_ids, slot_ends};
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{MILLISECOND, NEVER, Nanos};
use crate::base::wait::WaitReason;
use crate::decide::Resolved;
use crate::learn::Stamp;
use crate::limits::{Load, Wait};
use crate::policy::Settings;

/// A call that joins a short queue may be polled many times to watch over offers, and any other twice.
const SHORT_QUEUE: usize = 64;
const MANY_POLLS: u8 = 16;

/// What keeps a call from being sent now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blocked {
    Wait(Wait),
    Stop(Cause),
}

impl From<Cause> for Blocked {
    fn from(cause: Cause) -> Self {
        Self::Stop(cause)
    }
}

impl Key {
    /// Grants a send, or keeps the call's place. Any waker that the call had is left in
    /// `old_waker`, since it is not to be dropped under the lock.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        ticket: &mut Ticket,
        options: &Resolved,
        old_waker: &mut Option<Waker>,
        policy: &Settings,
    ) -> Result<(), Blocked> {
        let is_alone = self.queue.is_empty() && self.now.tick < options.deadline;
        if is_alone
            && self.check(&options.demand, ticket.start, Load::default(), policy)?.wait().is_none()
        {
            return Ok(self.send(ticket, options, policy)?);
        }
        self.admit_in_turn(ticket, options, old_waker, policy)
    }

    #[inline(never)]
    fn admit_in_turn(
        &mut self,
        ticket: &mut Ticket,
        options: &Resolved,
        old_waker: &mut Option<Waker>,
        policy: &Settings,
    ) -> Result<(), Blocked> {
        let mut before = self.queue.leave(ticket.id);
        *old_waker = before.as_mut().and_then(|waiter| waiter.waker.take());
        self.queue.polling = ticket.id;
        let turn = self.take_turn(ticket, options, before.as_deref(), policy);
        self.queue.polling = 0;
        if let Err(Blocked::Wait(wait)) = turn {
            return Err(Blocked::Wait(wait));
        }
        self.queue.leave(ticket.id);
        let sent = turn.and_then(|()| Ok(self.send(ticket, options, policy)?));
        self.dispatch(policy);
        sent
    }

    /// Succeeds if it is the call's turn. `before` is how it stood in the queue, if it was there.
    fn take_turn(
        &mut self,
        ticket: &mut Ticket,
        options: &Resolved,
        before: Option<&Waiter>,
        policy: &Settings,
    ) -> Result<(), Blocked> {
        let now = self.now.tick;
        if now >= options.deadline {
            return Err(StopReason::Deadline.retry_in(None).held_by(ticket.held_by()).into());
        }
        self.queue.lanes.open_due(now);
        let has_offer = before.is_some_and(|waiter| waiter.offer.is_some());
        let is_next = has_offer || self.queue.lapse_offers(now);
        let turn = self.turn(&options.demand, ticket.start, Load::default(), policy)?;
        if turn.wait().is_none() && (is_next || !self.queue.has_rivals(turn.lane)) {
            return Ok(());
        }
        let spare_polls = if self.queue.len() < SHORT_QUEUE { MANY_POLLS } else { 2 };
        let waiter = Box::new(Waiter {
            place: place(ticket, options),
            lane: turn.lane,
            demand: options.demand,
            attempts_left: options.max_attempts.saturating_sub(ticket.sends),
            returns: NEVER,
            offer: None,
            waker: None,
            is_wakeable: ticket.waiting.is_some_and(|waiting| waiting.is_wakeable),
            is_woken: false,
            spare_polls: before.map_or(spare_polls, |before| before.spare_polls),
        });
        self.queue.join(waiter, !has_offer && before.is_some_and(|it| it.lane == turn.lane));
        let others_wait = self.dispatch(policy);
        if self.queue.get(ticket.id).is_some_and(|waiter| waiter.offer.is_some()) {
            return Ok(());
        }
        Err(Blocked::Wait(self.wait_in_line(ticket, options, turn, others_wait, policy)?))
    }

    /// Estimates the wait of a call that is in line, and settles when it is to poll; or stops it.
    fn wait_in_line(
        &mut self,
        ticket: &mut Ticket,
        options: &Resolved,
        turn: Turn,
        others_wait: Option<Wait>,
        policy: &Settings,
    ) -> Result<Wait, Cause> {
        let (now, id) = (self.now.tick, ticket.id);
        let position = ticket.waiting.map(|waiting| waiting.position);
        let (ahead, left) = self.queue.lanes.get(turn.lane).map_or(Default::default(), |lane| {
            (lane.ahead_of(place(ticket, options), position), lane.left)
        });
        let next_free = self.turn(&options.demand, ticket.start, Load::default(), policy)?.wait();
        // With nothing ahead in its own lane, it waits behind the calls of others.
        let reason = ticket.held_by().unwrap_or(WaitReason::RateLimit);
        let unknown = Wait { reason, least: 0, expected: GRACE, delay: GRACE };
        let own = self.turn(&options.demand, ticket.start, ahead, policy)?.wait();
        let wait = own.unwrap_or(Wait { least: 0, ..others_wait.unwrap_or(unknown) });

        let soonest = if self.queue.prefers_newest(now) { next_free } else { Some(wait) };
        let least = soonest.map_or(0, |wait| wait.least).max(1);
        let stop = |reason: StopReason| reason.retry_in(wait.expected).held_by(wait.reason);
        let room = options.room_for(least, now).ok_or(stop(StopReason::Deadline))?;
        let allowed = options.max_queue.saturating_sub(ticket.time_queued(now));
        let room = match allowed {
            _ if wait.is_asking() => room,
            allowed if allowed < least => return Err(stop(StopReason::WaitTooLong)),
            allowed => room.min(allowed),
        };

        let (since, is_wakeable) =
            ticket.waiting.map_or((now, false), |it| (it.since, it.is_wakeable));
        let waiting = Waiting { since, reason: wait.reason, position: left + ahead, is_wakeable };
        ticket.waiting = Some(waiting);
        let delay = waiting.poll_delay(wait, next_free.map_or(0, |it| it.expected), now).min(room);
        Ok(Wait { delay: self.schedule_poll(id, delay), ..wait })
    }

    /// Brings a poll forward from `delay`, where the call is to watch over another's offer.
    fn schedule_poll(&mut self, id: u64, delay: Nanos) -> Nanos {
        let now = self.now.tick;
        self.queue.lapse_offers(now);
        let lapse = self.queue.first_lapse().unwrap_or(NEVER);
        let Some(waiter) = self.queue.get(id) else { return GRACE };
        waiter.returns = waiter.returns.min(now.saturating_add(delay)).max(now + 1);
        if lapse < waiter.returns && waiter.spare_polls > 0 {
            (waiter.returns, waiter.spare_polls) = (lapse, waiter.spare_polls - 1);
        }
        waiter.returns - now
    }

    /// Takes from every limit.
    #[inline(always)]
    fn send(
        &mut self,
        ticket: &mut Ticket,
        options: &Resolved,
        policy: &Settings,
    ) -> Result<(), Cause> {
        let (now, demand) = (self.now.tick, &options.demand);
        if ticket.token == Token::Owed {
            self.pay_for_retry(ticket, demand, policy)?;
        }
        let timeout = options.timeout(now);
        let stamp = Stamp::new(ticket.waiting.is_some(), ticket.sends > 0);
        self.counts.sends += 1;
        self.counts.retries += u64::from(ticket.sends > 0);
        ticket.waited += ticket.waiting.take().map_or(0, |waiting| now - waiting.since);
        ticket.sends += 1;

        self.limits.take(Load::one(demand.cost), now);
        self.tell_outside(Event::Sent(demand));
        if !self.pauses.is_empty() {
            for id in pause_ids(demand) {
                self.pauses.get_mut(&id).into_iter().for_each(|pause| pause.send(now));
            }
        }
        if let Some(origin) = self.origins.get(demand.origin) {
            origin.breaker.send(timeout, now);
        }
        let permit = &mut ticket.permit;
        (permit.sent, permit.timeout) = (self.now, timeout);
        permit.slot = self.limits.flights.take(demand.into(), slot_ends(now, timeout, policy));
        permit.receipt = self.scopes.get(demand.scope).send(demand, stamp, timeout, now);
        Ok(())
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
        match self.queue.get(ticket.id).filter(|waiter| !waiter.is_woken) {
            Some(waiter) => {
                waiter.is_wakeable = true;
                Ok(waiter.waker.replace(waker))
            }
            None => Err(waker),
        }
    }

    /// Takes a call out of the queue, and returns its waker, which is not to be dropped under the lock.
    pub(crate) fn leave(&mut self, ticket: &Ticket, policy: &Settings) -> Option<Waker> {
        self.note_abandoned(ticket);
        let waiter = self.queue.leave(ticket.id)?;
        self.reconsider(policy);
        waiter.waker
    }

    /// Takes note that a caller has run out of patience, if that was mostly spent in the queue.
    pub(crate) fn note_abandoned(&mut self, ticket: &Ticket) {
        let now = self.now.tick;
        let (age, waited) = (now.saturating_sub(ticket.start), ticket.time_queued(now));
        if waited > GRACE && waited > age / 4 {
            self.queue.note_abandoned(age, now);
        }
    }
}

fn place(ticket: &Ticket, options: &Resolved) -> Place {
    Place { priority: Reverse(options.priority), start: ticket.start, id: ticket.id }
}

impl Waiting {
    /// How long to sleep, given the call's own `wait` and when a send is `next_free`.
    fn poll_delay(&self, wait: Wait, next_free: Nanos, now: u64) -> Nanos {
        let waited = now - self.since;
        if self.is_wakeable {
            // It will be woken, so this only guards against calls ahead that are never polled.
            return wait.expected.max(waited.saturating_mul(4)).max(GRACE);
        }
        // Those ahead may leave, or sleep through their turns. And a guess must not make it spin.
        let patience = (waited / 8).max(MILLISECOND);
        let floor = if wait.least < wait.expected { patience.min(GRACE) } else { 0 };
        wait.expected.max(floor).min(next_free.saturating_add(GRACE).max(patience))
    }
}
