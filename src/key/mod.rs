//! One API key's limits and queue.
//!
//! A call needs four things of its key: to [admit](Key::admit) its [`Ticket`], which gives a
//! [`Permit`] or says what blocks it; to [settle](Key::settle) that permit with feedback; to
//! [leave](Key::leave); and to learn [who can go now](Key::take_woken).

mod admit;
mod ceiling;
mod clocks;
mod dispatch;
mod lanes;
mod lesson;
mod queue;
mod ranked;
#[allow(dead_code, reason = "only the fleet's driver asks for reports")]
pub(crate) mod report;
pub(crate) mod saved;
mod scope;
mod settle;
#[allow(dead_code, reason = "only the fleet's driver asks for reports")]
pub(crate) mod shared;
mod ticket;
mod usage;
mod wait;

use std::mem;
use std::task::Waker;

use ceiling::Ceiling;
pub(crate) use lesson::Settlement;
use queue::{GRACE, Queue};
use scope::Scopes;
pub(crate) use ticket::{Permit, Ticket};
pub use usage::Usage;

use crate::base::jitter::Jitter;
use crate::base::time::{Nanos, Now, SECOND, Tick};
use crate::limits::{Budget, Load, Slot};
use crate::policy::Settings;

/// A lead that the wall clock gains on the monotonic one is taken for a system's sleep, if it lies
/// within this range. A longer one is a clock being set.
const SLEEP: std::ops::Range<i64> = 60 * SECOND as i64..366 * 86_400 * SECOND as i64;

#[derive(Debug)]
pub(crate) struct Key {
    /// The latest time that any call has passed.
    now: Now,
    /// The greatest lead that the wall clock has had on the monotonic one.
    wall_lead: Option<i64>,
    ceiling: Ceiling,
    scopes: Scopes,
    queue: Queue,
    budget: Option<Budget>,
    jitter: Jitter,
    tally: Tally,
    /// Its part in a fleet, if it is in one.
    shared: Option<Box<shared::Shared>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    calls: u64,
    sends: u64,
    retries: u64,
    throttles: u64,
}

impl Key {
    pub(crate) fn new(policy: &Settings, seed: u64) -> Self {
        Self {
            now: Now::from_nanos(0, 0),
            wall_lead: None,
            ceiling: Ceiling::new(policy),
            scopes: Scopes::default(),
            queue: Queue::default(),
            budget: policy.budget.map(Budget::new),
            jitter: Jitter::new(seed),
            tally: Tally::default(),
            shared: None,
        }
    }

    /// Moves the key's clock up to a reading, and returns the time that it then has.
    pub(crate) fn advance(&mut self, policy: &Settings, reading: Now) -> Now {
        if reading.tick >= self.now.tick {
            let lead = reading.unix.wrapping_sub(reading.tick as i64);
            let gain = lead.wrapping_sub(*self.wall_lead.get_or_insert(lead));
            if SLEEP.contains(&gain) {
                self.note_sleep(gain as Nanos, policy, reading.tick);
            }
            if gain > 0 {
                self.wall_lead = Some(lead);
            }
        }
        self.now = reading.advance(&mut self.now.tick);
        let Self { ceiling, scopes, queue, .. } = self;
        if !queue.is_empty() {
            queue.date_offers(self.now.tick);
        }
        ceiling.flights.sweep(self.now.tick, |scope| {
            scopes.get(scope).in_flight -= 1;
            queue.open_scope(scope);
        });
        self.now
    }

    pub(crate) fn now(&self) -> Now {
        self.now
    }

    fn note_sleep(&mut self, slept: Nanos, policy: &Settings, now: Tick) {
        self.ceiling.pause.skip(slept, policy, now);
        self.scopes.iter().for_each(|(_, scope)| scope.pause.skip(slept, policy, now));
    }

    /// The wakers of the calls that are to poll now. Wake them once the lock is released.
    pub(crate) fn take_woken(&mut self) -> Option<Vec<Waker>> {
        (!self.queue.woken.is_empty()).then(|| mem::take(&mut self.queue.woken))
    }

    pub(crate) fn draw(&mut self, least: Nanos, most: Nanos) -> Nanos {
        self.jitter.between(least, most)
    }

    pub(crate) fn set_month_count(&mut self, count: u64, policy: &Settings) {
        self.ceiling.month.set(count, self.now.unix);
        self.shared.iter_mut().for_each(|shared| shared.set_month_count(count, self.now));
        self.dispatch(policy);
    }

    pub(crate) fn lift_pause(&mut self, policy: &Settings) {
        self.ceiling.pause.lift();
        for (_, scope) in self.scopes.iter() {
            scope.pause.lift();
            scope.learner.forget();
            scope.advertised.forget();
        }
        self.shared.iter_mut().for_each(|shared| shared.lift_pause());
        self.queue.end_spread();
        self.reconsider_all(policy);
    }

    pub(crate) fn set_limits(&mut self, limits: &Settings, policy: &Settings) {
        self.ceiling.set(limits, &self.ceiling.spending(self.now.tick));
        self.reconsider_all(policy);
    }

    fn reconsider_all(&mut self, policy: &Settings) {
        self.queue.open_all();
        self.dispatch_undated(policy);
    }

    /// Keeps the ids of this key's calls apart from another's.
    pub(crate) fn number_calls_from(&mut self, id: u64) {
        self.tally.calls = id;
    }

    /// Puts right the cost of a send that was `charged` at the instant `sent`.
    pub(crate) fn correct_cost(
        &mut self,
        scope: u64,
        sent: Tick,
        charged: u64,
        actual: u64,
        policy: &Settings,
    ) {
        let (charged, actual) = (Load::one(charged).cost, Load::one(actual).cost);
        for rate in &mut self.ceiling.rates {
            match actual.checked_sub(charged) {
                Some(cost) => rate.take(Load { calls: 0, cost }, self.now.tick),
                None => rate.refund(charged - actual, sent),
            }
        }
        self.shared.iter_mut().for_each(|it| it.correct_cost(sent, charged, actual, self.now));
        self.scopes.get(scope).advertised.correct(actual as f64 - charged as f64, sent);
        self.queue.open_scope(scope);
        self.dispatch(policy);
    }

    /// Whether the number of calls in flight matters to this scope.
    pub(crate) fn is_capped(&mut self, scope: u64) -> bool {
        self.ceiling.max_in_flight.is_some() || self.scopes.get(scope).learner.cap().is_some()
    }

    /// Holds a slot for the reading of a body: for a read of up to `length`, or else for the short
    /// time in which the next read will begin, if the caller is still at it.
    pub(crate) fn read_body(
        &mut self,
        slot: &mut Option<Slot>,
        scope: u64,
        length: Option<Nanos>,
        policy: &Settings,
    ) {
        let until = self.now.tick.saturating_add(length.unwrap_or(GRACE));
        if !slot.is_some_and(|slot| self.ceiling.flights.keep_until(slot, until)) {
            *slot = length.map(|_| {
                self.scopes.get(scope).in_flight += 1;
                self.ceiling.flights.take(scope, until)
            });
        }
        self.queue.open_scope(scope);
        self.dispatch(policy);
    }

    pub(crate) fn end_body(&mut self, slot: Slot, scope: u64, policy: &Settings) {
        self.free(slot, scope);
        self.dispatch_undated(policy);
    }

    fn free(&mut self, slot: Slot, scope: u64) {
        if self.ceiling.flights.free(slot) {
            self.scopes.get(scope).in_flight -= 1;
        }
        self.queue.open_scope(scope);
    }

    /// Whether dropping the key would lose nothing that holds a call.
    pub(crate) fn is_idle(&mut self, policy: &Settings) -> bool {
        self.ceiling.is_idle(self.now)
            && self.scopes.iter().all(|(_, scope)| scope.is_idle(policy, self.now.tick))
    }
}
