//! One API key's limits and queue.
//!
//! A call needs three things of its key: to [admit](Key::admit) its [`Ticket`], which gives a
//! [`Permit`] or says what blocks it; to [settle](Key::settle) that permit with what came back; and
//! to [leave](Key::leave). `admit.rs`, `dispatch.rs` and `settle.rs` are those steps.
//!
//! | part | is one for each | is made by | and ends |
//! |---|---|---|---|
//! | rates, quota, slots (`limits.rs`) | key | the policy | never |
//! | budget and breaker (`origins.rs`) | origin | a failure | once it has recovered |
//! | pause (`settle.rs`) | key, scope, route or path | a hint | when its time is up |
//! | scope (`scope.rs`) | origin, model or resource | a send | when it is idle |
//! | route (`routes.rs`) | shape of path in a scope | a send | when busier ones need its room |
//! | hold, with its gate (`trouble.rs`) | pattern of paths in a scope | enough refusals | when they have passed |
//! | advertised limits (`advertised.rs`) | set of routes in a scope | a reply's headers | when they are out of date |
//! | lane (`lanes.rs`) | set of waiting calls that the same things block | a wait | when it is empty |

mod admit;
mod advertised;
mod clocks;
mod dispatch;
#[cfg(feature = "fleet")]
pub(crate) mod fleet;
mod lanes;
mod limits;
mod origins;
pub(crate) mod outside;
mod queue;
mod routes;
pub(crate) mod saved;
mod scope;
mod settle;
mod settlement;
mod ticket;
mod trouble;
mod usage;

use std::mem;
use std::task::Waker;

pub(crate) use admit::Blocked;
pub(crate) use dispatch::Turn;
use limits::KeyLimits;
use origins::Origins;
use outside::{Event, Outside};
use queue::{GRACE, Queue};
use scope::Scopes;
pub(crate) use settlement::Settlement;
use ticket::Permit;
pub(crate) use ticket::Ticket;
pub use usage::{FleetHealth, Usage};

use crate::base::jitter::Jitter;
use crate::base::table::{Table, mix};
use crate::base::time::{Nanos, Now, SECOND, Tick};
use crate::decide::Demand;
use crate::limits::{Load, Owner, Pause, Slot};
use crate::policy::Settings;

/// A lead that the wall clock gains on the monotonic one is taken for a system's sleep, if it lies
/// within this range. A longer one is a clock being set.
const SLEEP: std::ops::Range<i64> = 60 * SECOND as i64..366 * 86_400 * SECOND as i64;
const TIDY_EVERY: Nanos = 60 * SECOND;

#[derive(Debug)]
pub(crate) struct Key {
    /// The latest time that any call has passed.
    now: Now,
    /// The greatest lead that the wall clock has had on the monotonic one.
    wall_lead: Option<i64>,
    next_tidy: Tick,
    limits: KeyLimits,
    /// By one of the [`pause_ids`].
    pauses: Table<Pause>,
    origins: Origins,
    scopes: Scopes,
    queue: Queue,
    outside: Option<Box<dyn Outside>>,
    jitter: Jitter,
    counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    calls: u64,
    sends: u64,
    retries: u64,
    throttles: u64,
}

/// The pauses that could hold a call: the whole key's, its scope's, its route's and its path's.
pub(crate) fn pause_ids(demand: &Demand) -> [u64; 4] {
    let Demand { scope, path, .. } = demand;
    [0, *scope, mix(*scope, path.route.into()), mix(*scope, !path.id)]
}

impl Key {
    pub(crate) fn new(policy: &Settings, seed: u64) -> Self {
        let mut limits = KeyLimits::default();
        limits.set(policy, &[]);
        Self {
            now: Now::from_nanos(0, 0),
            wall_lead: None,
            next_tidy: 0,
            limits,
            pauses: Table::default(),
            origins: Origins::default(),
            scopes: Scopes::default(),
            queue: Queue::default(),
            outside: None,
            jitter: Jitter::new(seed),
            counts: Counts::default(),
        }
    }

    /// Moves the key's clock up to a reading, and returns the time that it then has.
    #[inline]
    pub(crate) fn advance(&mut self, policy: &Settings, reading: Now) -> Now {
        let lead = reading.unix.wrapping_sub(reading.tick as i64);
        if Some(lead) > self.wall_lead && reading.tick >= self.now.tick {
            let gain = lead.wrapping_sub(self.wall_lead.replace(lead).unwrap_or(lead));
            if SLEEP.contains(&gain) {
                let holds = self.scopes.iter().flat_map(|(_, scope)| &mut scope.holds);
                (self.pauses.values_mut().chain(holds.map(|hold| &mut hold.long_hint)))
                    .for_each(|pause| pause.skip(gain as Nanos, policy, reading.tick));
            }
        }
        self.now = reading.advance(&mut self.now.tick);
        if self.now.tick >= self.next_tidy.min(self.limits.flights.sweep_at) {
            self.do_chores(policy);
        }
        self.now
    }

    /// Frees the slots of forgotten calls, and drops what has been idle for long.
    #[cold]
    fn do_chores(&mut self, policy: &Settings) {
        let (now, Self { limits, scopes, queue, .. }) = (self.now.tick, &mut *self);
        limits.flights.sweep(now, |Owner { scope, route }| {
            scopes.get(scope).count_in_flight(route, -1);
            queue.open_scope(scope);
        });
        if now >= self.next_tidy {
            self.next_tidy = now + TIDY_EVERY;
            self.pauses.retain(|_, pause| pause.until() > now);
            self.pauses.shrink_to(2 * self.pauses.len());
            self.origins.drop_idle(policy, now);
            self.scopes.drop_idle(policy, now);
        }
    }

    pub(crate) fn now(&self) -> Now {
        self.now
    }

    /// The wakers of the calls that are to poll now. Wake them once the lock is released.
    #[inline]
    pub(crate) fn take_woken(&mut self) -> Option<Vec<Waker>> {
        (!self.queue.woken.is_empty()).then(|| mem::take(&mut self.queue.woken))
    }

    pub(crate) fn draw(&mut self, least: Nanos, most: Nanos) -> Nanos {
        self.jitter.between(least, most)
    }

    pub(crate) fn next_call_id(&mut self) -> u64 {
        self.counts.calls += 1;
        self.counts.calls
    }

    /// Keeps the ids of this key's calls apart from another's.
    pub(crate) fn number_calls_from(&mut self, id: u64) {
        self.counts.calls = id;
    }

    #[inline]
    pub(crate) fn tell_outside(&self, event: Event<'_>) {
        if let Some(outside) = &self.outside {
            outside.record(event, self.now);
        }
    }

    pub(crate) fn set_month_count(&mut self, count: u64, policy: &Settings) {
        self.limits.month.set(count, self.now.unix);
        self.limits.month.is_set = true;
        self.tell_outside(Event::MonthSet(count));
        self.reconsider_all(policy);
    }

    pub(crate) fn lift_pause(&mut self, policy: &Settings) {
        self.pauses.clear();
        for (_, scope) in self.scopes.iter() {
            scope.holds.clear();
            scope.advertised.clear();
        }
        self.tell_outside(Event::PausesLifted);
        self.reconsider_all(policy);
    }

    pub(crate) fn set_limits(&mut self, limits: &Settings, policy: &Settings) {
        self.limits.set(limits, &self.limits.spending(self.now.tick));
        self.reconsider_all(policy);
    }

    fn reconsider_all(&mut self, policy: &Settings) {
        self.queue.open_all();
        self.reconsider(policy);
    }

    /// Puts right the cost of a send that was `charged` at the instant `sent`.
    /// An advertised limit needs no correction, since the reply has set it right.
    pub(crate) fn correct_cost(
        &mut self,
        sent: Tick,
        charged: u64,
        actual: u64,
        policy: &Settings,
    ) {
        let (charged, actual) = (Load::one(charged).cost, Load::one(actual).cost);
        for rate in &mut self.limits.rates {
            match actual.checked_sub(charged) {
                Some(cost) => rate.take(Load { calls: 0, cost }, self.now.tick),
                None => rate.refund(charged - actual, sent),
            }
        }
        self.tell_outside(Event::CostCorrected { sent, charged, actual });
        self.reconsider(policy);
    }

    /// Whether the number of calls in flight matters to this scope.
    #[inline]
    pub(crate) fn is_capped(&mut self, scope: u64) -> bool {
        self.limits.max_in_flight.is_some()
            || self.scopes.get(scope).holds.iter().any(|hold| hold.cap().is_some())
    }

    /// Holds a slot for the reading of a body: for a read of up to `length`, or else for the short
    /// time in which the next read will begin, if the caller is still at it.
    pub(crate) fn read_body(
        &mut self,
        slot: &mut Option<Slot>,
        owner: Owner,
        length: Option<Nanos>,
        policy: &Settings,
    ) {
        let until = self.now.tick.saturating_add(length.unwrap_or(GRACE));
        if !slot.is_some_and(|slot| self.limits.flights.keep_until(slot, until)) {
            *slot = length.map(|_| self.take_slot(owner, until));
        }
        self.queue.open_scope(owner.scope);
        self.reconsider(policy);
    }

    pub(crate) fn end_body(&mut self, slot: Slot, owner: Owner, policy: &Settings) {
        self.free_slot(slot, owner);
        self.reconsider(policy);
    }

    /// Keeps the slot of an attempt whose timeout has moved, and any trial that it is.
    pub(crate) fn prolong(&mut self, permit: &mut Permit, demand: &Demand, policy: &Settings) {
        if let Some(origin) = self.origins.get(demand.origin) {
            origin.breaker.prolong(permit.sent.tick, permit.timeout);
        }
        let until = slot_ends(permit.sent.tick, permit.timeout, policy);
        if !self.limits.flights.keep_until(permit.slot, until) {
            permit.slot = self.take_slot(demand.into(), until);
        }
    }

    fn take_slot(&mut self, owner: Owner, until: Tick) -> Slot {
        self.scopes.get(owner.scope).count_in_flight(owner.route, 1);
        self.limits.flights.take(owner, until)
    }

    #[inline(always)]
    fn free_slot(&mut self, slot: Slot, owner: Owner) {
        if self.limits.flights.free(slot) {
            self.scopes.get(owner.scope).count_in_flight(owner.route, -1);
        }
        self.queue.open_scope(owner.scope);
    }

    /// Whether nothing has been sent for a while, and no advertised limit is remembered.
    pub(crate) fn is_unused(&mut self) -> bool {
        let now = self.now.tick;
        self.scopes.iter().all(|(_, scope)| scope.is_unused_for(TIDY_EVERY, now))
    }

    /// Whether dropping the key would lose nothing that holds a call.
    pub(crate) fn is_idle(&mut self, policy: &Settings) -> bool {
        let now = self.now.tick;
        self.origins.drop_idle(policy, now);
        self.limits.are_idle(self.now)
            && self.pauses.values().all(|pause| pause.until() <= now)
            && self.origins.0.is_empty()
            && self.scopes.iter().all(|(_, scope)| scope.tidy(policy, now))
    }
}

/// When the server has surely stopped work on a send.
#[inline]
fn slot_ends(sent: Tick, timeout: Nanos, policy: &Settings) -> Tick {
    sent.saturating_add(timeout.max(policy.server_deadline.map_or(0, |it| it.classification_ends)))
}
