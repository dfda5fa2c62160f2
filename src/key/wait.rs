//! A call that must wait: its place in the queue, when it is to poll, and its waking.

use std::cmp::Reverse;
use std::task::Waker;

use super::Key;
use super::lanes::{LaneId, Place};
use super::queue::{GRACE, Waiter};
use super::ticket::{Ticket, Waiting};
use crate::base::step::WaitReason;
use crate::base::stop::StopReason;
use crate::base::time::{MILLISECOND, NEVER, Nanos, Tick};
use crate::decide::Terms;
use crate::limits::{Blocked, Load, Wait};
use crate::policy::Settings;

/// A call that joins a short queue may be called many times to watch an offer, and any other once.
const SHORT_QUEUE: usize = 64;
const MANY_WATCHES: u8 = 8;

/// A poll of a call, which asks for a send.
pub(super) struct Asking<'a> {
    pub terms: &'a Terms,
    pub lane: LaneId,
    /// Its share of a pause's spread.
    pub not_before: Tick,
    /// When an outage will have held it for as long as it may.
    pub hold_ends: Tick,
    /// How it stood in the queue, if it was there.
    pub before: Option<&'a Waiter>,
}

impl Key {
    /// Puts a call in the queue. It may find that its turn has come.
    pub(super) fn line_up(
        &mut self,
        ticket: &mut Ticket,
        asking: &Asking<'_>,
        policy: &Settings,
    ) -> Result<(), Blocked> {
        let Asking { terms, lane, not_before, .. } = *asking;
        let (now, own) = (self.now.tick, Load::one(terms.cost));
        let place = Place { priority: Reverse(terms.priority), start: ticket.start, id: ticket.id };
        let attempts_left = terms.max_attempts.saturating_sub(ticket.sends);
        self.queue.join(Waiter { not_before, ..Waiter::new(place, lane, own.cost, attempts_left) });
        let others_wait = self.dispatch(policy);

        let spread = Wait::exactly(not_before.saturating_sub(now), WaitReason::Pause);
        let has_offer = self.queue.get(ticket.id).is_some_and(|waiter| waiter.offer.is_some());
        let (turn, next_free) = match spread {
            None if has_offer => return Ok(()),
            _ if has_offer => (spread, spread),
            _ => {
                let turn = self.wait(lane, own, self.queue.ahead_of(lane, place), policy);
                (Wait::both(turn, spread), self.wait(lane, own, Load::default(), policy))
            }
        };
        // With nothing ahead in its own lane, it waits behind the calls of others.
        let reason = ticket.held_by().unwrap_or(WaitReason::RateLimit);
        let unknown = Wait { reason, least: 0, expected: GRACE, delay: GRACE };
        let turn = turn.unwrap_or(Wait { least: 0, ..others_wait.unwrap_or(unknown) });

        let soonest = if self.queue.prefers_newest(now) { next_free } else { Some(turn) };
        let Some(room) = terms.room_for(soonest.map_or(0, |wait| wait.least).max(1), now) else {
            let cause = StopReason::Deadline.retry_in(turn.expected).held_by(turn.reason);
            return Err(Blocked::Stop(cause));
        };
        let waiting = ticket.waiting(now);
        let nap = waiting.nap(turn, next_free.map_or(0, |wait| wait.expected), now);
        waiting.reason = Some(turn.reason);
        waiting.returns =
            self.set_return(place.id, waiting, asking, now.saturating_add(nap.min(room)));
        Err(Blocked::Wait(Wait { delay: waiting.returns - now, ..turn }))
    }

    /// Settles when a call is to poll next: by `latest`, and sooner if the queue needs it to.
    fn set_return(
        &mut self,
        id: u64,
        waiting: &Waiting,
        asking: &Asking<'_>,
        latest: Tick,
    ) -> Tick {
        let (now, before) = (self.now.tick, asking.before);
        // A call sees to it once that the offers ahead of it are taken, and again when it is asked to.
        let is_first_look = waiting.naps <= 1 && before.is_none_or(|it| it.returns <= now);
        let is_watching = is_first_look || before.is_some_and(|it| it.is_watching);
        let lapse = self.queue.first_lapse().filter(|_| is_watching).unwrap_or(NEVER);
        let watches = if self.queue.len() <= SHORT_QUEUE { MANY_WATCHES } else { 1 };
        let Some(waiter) = self.queue.get(id) else { return latest.min(now + GRACE) };
        let returns = latest.min(asking.hold_ends).min(lapse).min(waiter.returns);
        waiter.returns = returns.max(asking.not_before).max(now + 1);
        waiter.is_wakeable = waiting.is_wakeable;
        waiter.watches_left = before.map_or(watches, |before| before.watches_left);
        waiter.returns
    }

    /// The instant at which a call comes back from a pause, so that they don't all come at once.
    pub(super) fn share_of_spread(
        &mut self,
        ticket: &mut Ticket,
        terms: &Terms,
        policy: &Settings,
    ) -> Tick {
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
        ticket.waiting(now).spread = (ends, returns);
        returns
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
        self.note_abandoned(ticket);
        let waiter = self.queue.leave(ticket.id)?;
        self.dispatch_undated(policy);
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
}

impl Waiting {
    /// How long to sleep, given the call's `turn` and when a slot is `next_free`.
    fn nap(&mut self, turn: Wait, next_free: Nanos, now: Tick) -> Nanos {
        self.naps += u32::from(self.reason.is_some() && now >= self.returns);
        if self.is_wakeable {
            // It will be woken, so this only guards against calls ahead that are never polled.
            return turn.expected.max(GRACE << (4 * self.naps.saturating_sub(1)).min(16));
        }
        // Those ahead may leave, or sleep through their turns. And a guess must not make it spin.
        let patience = ((now - self.since) / 8).max(MILLISECOND);
        let expected = if turn.least < turn.expected {
            turn.expected.max(patience.min(GRACE))
        } else {
            turn.expected
        };
        expected.min(next_free.saturating_add(GRACE).max(patience))
    }
}
