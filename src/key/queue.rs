//! The calls that wait on one key: whose turn is next, and how they hear of it.
//!
//! A call that fits is *offered* its send, and woken. The offer counts against every limit until
//! the call takes it, or until it lapses a [`GRACE`] later. A call that is not there for its turn
//! is put out of the queue, and comes back to its old place when it is next polled.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;

use super::lanes::{LaneId, Lanes, Place};
use crate::base::table::Table;
use crate::base::time::{MILLISECOND, NEVER, Nanos, SECOND, Tick};
use crate::limits::Load;

/// How long a free slot waits for the call whose turn it is.
pub(super) const GRACE: Nanos = 100 * MILLISECOND;
/// One turn in so many goes to the call that has waited longest, whatever else is preferred.
const FAIRNESS: u32 = 16;
/// So many callers must give up in a row before newer calls are preferred.
const IMPATIENT: u32 = 3;
/// How many calls are looked at to find the oldest that can go, or the best probe.
const SEARCH: usize = 256;

#[derive(Debug)]
pub(super) struct Waiter {
    pub place: Place,
    pub lane: LaneId,
    pub cost: u64,
    pub attempts_left: u32,
    /// It takes no offer before this: its share of a pause's spread.
    pub not_before: Tick,
    /// When it will poll by itself.
    pub returns: Tick,
    /// When its offer lapses, if it has one.
    pub offer: Option<Tick>,
    pub waker: Option<Waker>,
    /// It has had a waker, so it will come when called.
    pub is_wakeable: bool,
    /// It has been called since its last poll.
    pub is_called: bool,
    /// How many more times it may be called to see that an offer to another is taken.
    pub watches_left: u8,
    pub is_watching: bool,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By id, which is the order of their first polls.
    waiters: BTreeMap<u64, Waiter>,
    /// Those that have no offer.
    lanes: Lanes,
    offers: BTreeSet<(Tick, u64)>,
    offered: Load,
    offered_by_scope: Table<u64, Load>,
    turns: u32,
    /// How many callers have given up in a row, and until when that is taken to go on.
    abandoned: (u32, Tick),
    next_roll_call: Tick,
    /// The time is not known, so the grace of an offer made now begins at the next reading.
    pub is_undated: bool,
    /// The call that is being polled. It needs no waking.
    pub polling: u64,
    /// To be woken once the lock is released.
    pub woken: Vec<Waker>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(super) fn has_scope(&self, scope: u64) -> bool {
        self.lanes.has_scope(scope) || self.offered_by_scope.contains_key(&scope)
    }

    pub(super) fn get(&mut self, id: u64) -> Option<&mut Waiter> {
        self.waiters.get_mut(&id)
    }

    /// What has been offered and not yet taken.
    pub(super) fn offered(&self) -> Load {
        self.offered
    }

    pub(super) fn offered_in(&self, scope: u64) -> Load {
        let in_scope =
            (self.offered.calls > 0).then(|| self.offered_by_scope.get(&scope)).flatten();
        in_scope.copied().unwrap_or_default()
    }

    pub(super) fn ahead_of(&self, lane: LaneId, place: Place) -> Load {
        self.lanes.ahead_of(lane, place)
    }

    pub(super) fn first_lapse(&self) -> Option<Tick> {
        Some(self.offers.first()?.0)
    }

    pub(super) fn join(&mut self, waiter: Waiter) {
        self.lanes.insert(waiter.lane, waiter.place, waiter.cost);
        self.waiters.insert(waiter.place.id, waiter);
    }

    /// Takes a call out, with any offer that it has.
    pub(super) fn leave(&mut self, id: u64) -> Option<Waiter> {
        let waiter = self.waiters.remove(&id)?;
        let Some(lapses) = waiter.offer else {
            self.lanes.remove(waiter.lane, waiter.place);
            return Some(waiter);
        };
        let (scope, load) = (waiter.lane.scope, Load::one(waiter.cost));
        self.offers.remove(&(lapses, id));
        let rest = self.offered_in(scope) - load;
        self.offered = self.offered - load;
        match rest {
            Load { calls: 0, .. } => self.offered_by_scope.remove(&scope),
            rest => self.offered_by_scope.insert(scope, rest),
        };
        self.lanes.open_scope(scope);
        Some(waiter)
    }

    /// Takes a call out, and wakes it to find out why.
    pub(super) fn put_out(&mut self, id: u64) {
        let waker = self.leave(id).and_then(|waiter| waiter.waker);
        self.woken.extend(waker);
    }

    fn put_all_out(&mut self) {
        self.woken.extend(mem::take(&mut self.waiters).into_values().filter_map(|it| it.waker));
        (self.lanes, self.offers, self.offered, self.offered_by_scope) = Default::default();
    }

    /// Calls back all that were waiting for their share of a pause's spread.
    pub(super) fn end_spread(&mut self) {
        for waiter in self.waiters.values_mut().filter(|waiter| waiter.not_before > 0) {
            (waiter.not_before, waiter.is_called) = (0, true);
            self.woken.extend(waiter.waker.take());
        }
    }

    pub(super) fn open_all(&mut self) {
        self.lanes.open_due(NEVER);
    }

    /// Has the calls of a scope looked at afresh.
    pub(super) fn open_scope(&mut self, scope: u64) {
        self.lanes.open_scope(scope);
    }

    /// Passes over a call's lane until `until`, when the call is to come back.
    pub(super) fn hold(&mut self, id: u64, until: Tick) {
        self.lanes.hold(self.waiters[&id].lane, until);
        self.call_back(id, until);
    }

    /// Sees that a call polls by `at`, since nothing else in the core keeps time.
    pub(super) fn call_back(&mut self, id: u64, at: Tick) {
        let Some(waiter) = self.waiters.get_mut(&id).filter(|it| it.returns > at) else { return };
        if id == self.polling {
            waiter.returns = at;
        } else {
            waiter.is_called = true;
            self.woken.extend(waiter.waker.take());
        }
    }

    /// Whether a call would take an offer in time.
    pub(super) fn is_at_hand(&self, waiter: &Waiter, from: Tick) -> bool {
        let is_overdue = waiter.returns.saturating_add(GRACE) <= from;
        waiter.place.id == self.polling
            || !is_overdue && (waiter.is_wakeable || waiter.returns <= from + GRACE)
    }

    /// Gives a call its turn, which it may take `from` then, or puts it out if it is not there for it.
    pub(super) fn offer(&mut self, id: u64, from: Tick) {
        if !self.is_at_hand(&self.waiters[&id], from) {
            return self.put_out(id);
        }
        let Some(waiter) = self.waiters.get_mut(&id) else { return };
        let (load, lapses) =
            (Load::one(waiter.cost), if self.is_undated { NEVER } else { from + GRACE });
        waiter.offer = Some(lapses);
        self.lanes.remove(waiter.lane, waiter.place);
        self.offers.insert((lapses, id));
        self.offered = self.offered + load;
        let in_scope = self.offered_by_scope.entry(waiter.lane.scope).or_default();
        *in_scope = *in_scope + load;
        self.turns = self.turns.wrapping_add(1);
        self.call_back(id, from);
    }

    pub(super) fn date_offers(&mut self, now: Tick) {
        while let Some(&(NEVER, id)) = self.offers.last() {
            self.offers.pop_last();
            let Some(waiter) = self.waiters.get_mut(&id) else { continue };
            self.offers.insert((*waiter.offer.insert(now.max(waiter.not_before) + GRACE), id));
        }
    }

    /// Has the newest call come and see that the offers are taken. Without that, a future that
    /// nobody polls could keep a slot idle while all the others sleep.
    pub(super) fn post_watch(&mut self, now: Tick) {
        let (Some(lapses), Some(mut newest)) = (self.first_lapse(), self.waiters.last_entry())
        else {
            return;
        };
        let (waiter, lapses) =
            (newest.get_mut(), if lapses == NEVER { now + GRACE } else { lapses });
        if waiter.offer.is_none() && waiter.watches_left > 0 && waiter.returns > lapses {
            (waiter.watches_left, waiter.is_watching) = (waiter.watches_left - 1, true);
            let id = waiter.place.id;
            self.call_back(id, lapses);
        }
    }

    /// Opens the lanes that are due, and withdraws the offers that have lapsed. True if any had.
    pub(super) fn advance(&mut self, now: Tick) -> bool {
        self.lanes.open_due(now);
        let mut has_lapsed = false;
        while let Some(&(_, id)) = self.offers.first().filter(|&&(lapses, _)| lapses <= now) {
            has_lapsed = true;
            self.put_out(id);
        }
        // Where one call is gone, others may be. Those that are not come back at once. A program
        // that is merely busy must not be made busier, so this is rare in a long queue.
        if has_lapsed && now >= self.next_roll_call {
            self.next_roll_call = now + SECOND + self.len() as u64 * 10 * MILLISECOND;
            self.put_all_out();
        }
        has_lapsed
    }

    /// Takes note of a caller who gave up after so long.
    pub(super) fn note_abandoned(&mut self, waited: Nanos, now: Tick) {
        let (count, until) = self.abandoned;
        let count = if now < until { count.saturating_add(1) } else { 1 };
        self.abandoned = (count, until.max(now.saturating_add(waited.saturating_mul(2))));
    }

    /// While callers give up, the oldest call would be sent just before its caller leaves.
    pub(super) fn prefers_newest(&self, now: Tick) -> bool {
        self.abandoned.0 >= IMPATIENT && now < self.abandoned.1
    }

    /// The call whose turn is next, among those that their scope is not known to hold.
    pub(super) fn next(&self, now: Tick) -> Option<&Waiter> {
        let usual = if self.prefers_newest(now) { self.lanes.newest() } else { self.lanes.first() };
        let usual = &self.waiters[&usual?.id];
        if self.turns % FAIRNESS != FAIRNESS - 1 {
            return Some(usual);
        }
        let can_go = |waiter: &&Waiter| waiter.offer.is_none() && self.lanes.is_open(waiter.lane);
        self.waiters
            .values()
            .take(SEARCH)
            .find(can_go)
            .or_else(|| Some(&self.waiters[&self.lanes.lowliest()?.id]))
    }

    /// The call in a lane that can best afford to be refused: the oldest such, or the newest. Where
    /// all that are at hand are on their last attempt, it may be one that is yet to come.
    pub(super) fn best_probe(&self, lane: LaneId, newest: bool, now: Tick) -> Option<&Waiter> {
        let places =
            self.lanes.line(lane).take(SEARCH).chain(self.lanes.line(lane).rev().take(SEARCH));
        let rank = |waiter: &&Waiter| {
            let age = if newest { waiter.place.id } else { !waiter.place.id };
            let is_at_hand = self.is_at_hand(waiter, now);
            let arrival = if is_at_hand { 0 } else { waiter.returns };
            (waiter.attempts_left > 1, !arrival, waiter.attempts_left, waiter.place.priority.0, age)
        };
        let waiters = places.map(|place| &self.waiters[&place.id]);
        waiters
            .filter(|waiter| waiter.returns > now || self.is_at_hand(waiter, now))
            .max_by_key(rank)
    }
}

impl Waiter {
    /// Until it is known how many are ahead of it, it is taken never to return.
    pub(super) fn new(place: Place, lane: LaneId, cost: u64, attempts_left: u32) -> Self {
        Self {
            place,
            lane,
            cost,
            attempts_left,
            not_before: 0,
            returns: NEVER,
            offer: None,
            waker: None,
            is_wakeable: false,
            is_called: false,
            watches_left: 0,
            is_watching: false,
        }
    }
}
