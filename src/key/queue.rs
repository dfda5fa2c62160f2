//! The calls that wait on one key: whose turn is next, and how they hear of it.
//!
//! A call that fits is *offered* its send, and woken. The offer counts against every limit until
//! the call takes it. If the call doesn't come, the offer lapses a [`GRACE`] after another has been
//! polled, and the send goes to whichever call finds that out. The absent call is put out of the
//! queue, and has its old place when it is next polled.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use super::lanes::{LaneId, Lanes, Place};
use crate::base::time::{MILLISECOND, NEVER, Nanos, Tick};
use crate::decide::Demand;
use crate::limits::Load;

/// How long a free slot waits for the call whose turn it is.
pub(super) const GRACE: Nanos = 100 * MILLISECOND;
/// One turn in so many goes to the call that has waited longest, whatever else is preferred.
const FAIRNESS: u32 = 16;
/// So many callers must give up, one soon after another, before newer calls are preferred.
const IMPATIENT: u32 = 3;
/// How many calls are looked at to find the oldest that can go, or the best probe.
const SEARCH: usize = 256;

#[derive(Debug)]
pub(super) struct Waiter {
    pub place: Place,
    pub lane: LaneId,
    pub demand: Demand,
    pub attempts_left: u32,
    /// When it will poll by itself.
    pub returns: Tick,
    /// When its offer lapses, if it has one: never, until another call has been polled.
    pub offer: Option<Tick>,
    pub waker: Option<Waker>,
    /// It has had a waker, so it will come when it is woken.
    pub is_wakeable: bool,
    /// It has been asked to poll since it last did.
    pub is_woken: bool,
    /// How many more polls it may be asked for, to see that offers to others are taken.
    pub spare_polls: u8,
}

impl Waiter {
    fn load(&self) -> Load {
        Load::one(self.demand.cost)
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By id, which is the order of their first polls.
    waiters: BTreeMap<u64, Box<Waiter>>,
    pub lanes: Lanes,
    offers: BTreeSet<(Tick, u64)>,
    /// What has been offered and not yet taken.
    pub offered: Load,
    turns: u32,
    /// How many callers have lately given up, and until when that is taken to go on.
    abandoned: (u32, Tick),
    /// The call that is being polled. It needs no waking.
    pub polling: u64,
    /// To be woken once the lock is released.
    pub woken: Vec<Waker>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(super) fn get(&mut self, id: u64) -> Option<&mut Waiter> {
        self.waiters.get_mut(&id).map(|waiter| &mut **waiter)
    }

    pub(super) fn offered_in(&self, lane: LaneId) -> Load {
        self.lanes.get(lane).map(|lane| lane.offered).unwrap_or_default()
    }

    /// Whether a call in this lane could be taking another's turn.
    pub(super) fn has_rivals(&self, lane: LaneId) -> bool {
        self.lanes.first().is_some() || self.lanes.get(lane).is_some_and(|it| !it.line.is_empty())
    }

    pub(super) fn first_lapse(&self) -> Option<Tick> {
        Some(self.offers.first()?.0)
    }

    /// A call that `is_back` in the line that it has just left has not left it after all.
    pub(super) fn join(&mut self, waiter: Box<Waiter>, is_back: bool) {
        let load = waiter.load();
        self.lanes.change(waiter.lane, None, &mut |lane| {
            lane.insert(waiter.place, load);
            lane.left = if is_back { lane.left - load } else { lane.left };
        });
        self.waiters.insert(waiter.place.id, waiter);
    }

    /// Takes a call out, with any offer that it has.
    pub(super) fn leave(&mut self, id: u64) -> Option<Box<Waiter>> {
        let waiter = self.waiters.remove(&id)?;
        let load = waiter.load();
        if let Some(lapses) = waiter.offer {
            self.offers.remove(&(lapses, id));
            self.offered = self.offered - load;
        }
        self.lanes.change(waiter.lane, None, &mut |lane| match waiter.offer {
            Some(_) => lane.offered = lane.offered - load,
            None => lane.remove(waiter.place, load),
        });
        Some(waiter)
    }

    /// Takes a call out, and wakes it to find out why.
    pub(super) fn put_out(&mut self, id: u64) {
        let waker = self.leave(id).and_then(|waiter| waiter.waker);
        self.woken.extend(waker);
    }

    /// Moves a call that other limits now hold.
    pub(super) fn change_lane(&mut self, id: u64, lane: LaneId) {
        if let Some(mut waiter) = self.leave(id) {
            waiter.lane = lane;
            self.join(waiter, false);
        }
    }

    pub(super) fn open_all(&mut self) {
        self.lanes.open_due(NEVER);
    }

    /// Has the calls of a scope looked at afresh.
    #[inline]
    pub(super) fn open_scope(&mut self, scope: u64) {
        self.lanes.open_scope(scope);
    }

    /// Sees that a call polls by `at`, since nothing else in the core keeps time.
    pub(super) fn wake_by(&mut self, id: u64, at: Tick) {
        let Some(waiter) = self.waiters.get_mut(&id).filter(|it| it.returns > at) else { return };
        if id == self.polling {
            waiter.returns = at;
        } else {
            waiter.is_woken = true;
            self.woken.extend(waiter.waker.take());
        }
    }

    /// Whether a call would take an offer in time.
    fn is_ready(&self, waiter: &Waiter, now: Tick) -> bool {
        let is_overdue = waiter.returns.saturating_add(GRACE) <= now;
        waiter.place.id == self.polling
            || !is_overdue && (waiter.is_wakeable || waiter.returns <= now + GRACE)
    }

    /// Gives a call its turn, or puts it out if it is not there for it.
    pub(super) fn offer(&mut self, id: u64, now: Tick) {
        if !self.is_ready(&self.waiters[&id], now) {
            return self.put_out(id);
        }
        let Some(waiter) = self.waiters.get_mut(&id) else { return };
        let load = waiter.load();
        waiter.offer = Some(NEVER);
        self.lanes.change(waiter.lane, None, &mut |lane| {
            lane.remove(waiter.place, load);
            lane.offered = lane.offered + load;
        });
        self.offers.insert((NEVER, id));
        (self.offered, self.turns) = (self.offered + load, self.turns.wrapping_add(1));
        self.wake_by(id, now);
    }

    /// Has the newest call come and see that the offers are taken. Without that, a future that
    /// nobody polls could keep a slot idle while all the others sleep.
    pub(super) fn watch_offers(&mut self, now: Tick) {
        if let Some((&id, newest)) = self.waiters.iter_mut().next_back()
            && !self.offers.is_empty()
            && newest.offer.is_none()
            && !newest.is_woken
            && newest.spare_polls > 1
            && newest.returns > now + GRACE
        {
            newest.spare_polls -= 1;
            self.wake_by(id, now);
        }
    }

    /// Starts the grace of the offers that have none, and withdraws those that have lapsed. True if any had.
    pub(super) fn lapse_offers(&mut self, now: Tick) -> bool {
        while let Some(&(NEVER, id)) = self.offers.last() {
            self.offers.pop_last();
            self.offers.insert((now + GRACE, id));
            self.get(id).into_iter().for_each(|waiter| waiter.offer = Some(now + GRACE));
        }
        let mut has_lapsed = false;
        while let Some(&(_, id)) = self.offers.first().filter(|&&(lapses, _)| lapses <= now) {
            has_lapsed = true;
            self.put_out(id);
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

    /// The call whose turn is next, among the lanes that are not known to be held.
    pub(super) fn next(&self, now: Tick) -> Option<&Waiter> {
        let usual = if self.prefers_newest(now) { self.lanes.newest() } else { self.lanes.first() };
        let usual = &self.waiters[&usual?.id];
        if self.turns % FAIRNESS != FAIRNESS - 1 {
            return Some(usual);
        }
        let can_go = |waiter: &&Waiter| waiter.offer.is_none() && self.lanes.is_open(waiter.lane);
        let oldest = self.waiters.values().map(Box::as_ref).take(SEARCH).find(can_go);
        oldest.or_else(|| Some(&self.waiters[&self.lanes.lowliest()?.id]))
    }

    /// The call in a lane that can best afford to be refused: the oldest such, or the newest.
    pub(super) fn best_probe(&self, lane: LaneId, newest: bool, now: Tick) -> Option<&Waiter> {
        let line = &self.lanes.get(lane)?.line;
        let places = line.keys().take(SEARCH).chain(line.keys().rev().take(SEARCH));
        let waiters = places.map(|place| &*self.waiters[&place.id]);
        waiters.filter(|waiter| self.is_ready(waiter, now)).max_by_key(|waiter| {
            let age = if newest { waiter.place.id } else { !waiter.place.id };
            (waiter.attempts_left, waiter.place.priority.0, age)
        })
    }
}
