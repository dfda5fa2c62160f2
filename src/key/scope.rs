//! What holds the calls of one origin, model or resource, and no others.

use super::routes::{Record, Route, Routes, Spread};
use super::ticket::Receipt;
use crate::base::stop::Cause;
use crate::base::table::Table;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::base::wait::WaitReason;
use crate::decide::{Demand, Path};
use crate::learn::{Hold, Stamp};
use crate::limits::{AdvertisedLimits, Counter, Flights, Load, Tally, Wait};
use crate::policy::Settings;

/// A scope that holds nothing back is dropped after this long with no send.
const IDLE: Nanos = 600 * SECOND;

/// While it is healthy, it is only a record of its latest sends.
#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub(super) record: Record,
    pub(super) routes: Routes,
    pub(super) spread: Spread,
    /// The first that covers a call applies to it.
    pub(super) holds: Vec<Hold>,
    pub(super) advertised: Vec<AdvertisedLimits>,
    /// The id of the newest of those.
    pub(super) last_id: u32,
    /// How many sends have been accepted, and how long the last one took.
    pub(super) accepted: u32,
    pub(super) accepted_in: Nanos,
    /// How many sends the server has lately given up on, and when it last did.
    pub(super) swamped: u32,
    pub(super) swamped_at: Tick,
}

/// Which of a scope's holds and advertised limits apply to a call.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Applying {
    pub hold: Option<usize>,
    pub advertised: Option<usize>,
}

impl Scope {
    /// Brings it up to the present, and drops the trouble that has passed.
    #[inline]
    pub(super) fn advance(&mut self, policy: &Settings, now: Tick) {
        if !self.holds.is_empty() {
            self.holds.retain_mut(|hold| hold.advance(policy, now));
        }
    }

    #[inline(always)]
    pub(super) fn applying(&self, path: &Path) -> Applying {
        let is_healthy = self.holds.is_empty() && self.advertised.is_empty();
        if is_healthy { Applying::default() } else { self.find_applying(path) }
    }

    fn find_applying(&self, path: &Path) -> Applying {
        let route = self.routes.get(path.route);
        let is_silent = route.is_some_and(|route| route.advertises == Some(false));
        Applying {
            hold: self.holds.iter().position(|hold| covers(hold, path, route)),
            advertised: self.advertised_for(path).filter(|_| !is_silent),
        }
    }

    /// A route's own limits come before those that cover a pattern.
    pub(super) fn advertised_for(&self, path: &Path) -> Option<usize> {
        let covering = self.advertised.iter().enumerate().filter(|(_, it)| it.covers(path));
        Some(covering.min_by_key(|(_, limits)| limits.is_wide())?.0)
    }

    /// Tells apart the calls that different things hold.
    pub(super) fn lane(&self, applying: Applying) -> u64 {
        let hold = applying.hold.map_or(0, |index| self.holds[index].id);
        u64::from(hold) << 32
            | u64::from(applying.advertised.map_or(0, |it| self.advertised[it].id))
    }

    /// The wait for a call, as the last of `load`, or why it stops.
    pub(super) fn wait(
        &mut self,
        applying: Applying,
        demand: &Demand,
        load: Load,
        flights: &Flights,
        policy: &Settings,
        now: Tick,
    ) -> Result<Option<Wait>, Cause> {
        let mut wait = None;
        if let Some(hold) = applying.hold.map(|index| &self.holds[index]) {
            hold.stop(policy, now).map_or(Ok(()), Err)?;
            wait = hold.wait(load.calls, self.in_flight_under(hold), flights, policy, now);
            if hold.has_given_up() {
                return Ok(wait);
            }
        }
        let Some(index) = applying.advertised else { return Ok(wait) };
        let slots = u64::from(self.record_for(index, &demand.path).in_flight) + load.calls;
        let limits = &mut self.advertised[index];
        limits.refill(now);
        limits.stop(demand.cost, now).filter(|_| !demand.is_cost_estimated).map_or(Ok(()), Err)?;
        let advertised =
            limits.wait(Load::one(demand.cost), load, slots > 1, now).and_then(|wait| {
                // Only a refusal can stop calls, so they go one by one to ask for it.
                if wait.least > policy.max_wait || limits.counters.iter().any(Counter::is_doubted) {
                    return flights.wait(slots, 1, WaitReason::Advertised, now);
                }
                Some(wait)
            });
        Ok(Wait::both(wait, advertised))
    }

    /// Counts a send, and takes it from all that applies to it.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        demand: &Demand,
        mut stamp: Stamp,
        timeout: Nanos,
        now: Tick,
    ) -> Receipt {
        let (applying, path) = (self.applying(&demand.path), &demand.path);
        stamp.others = self.record.in_flight;
        if let Some(index) = applying.hold {
            stamp.others = self.in_flight_under(&self.holds[index]);
            self.holds[index].send(&mut stamp, timeout, now);
        }
        let take = |index: usize| self.advertised[index].take(Load::one(demand.cost), now);
        Receipt {
            tally: applying.advertised.map_or(Tally::default(), take),
            number: self.record.send(now),
            number_in_route: if path.is_known() {
                self.routes.entry(path.route).record.send(now)
            } else {
                0
            },
            accepted: self.accepted,
            stamp,
        }
    }

    /// Counts one more call in flight on a route, or one fewer.
    #[inline(always)]
    pub(super) fn count_in_flight(&mut self, route: u32, change: i32) {
        let count = |it: &mut Record| it.in_flight = it.in_flight.saturating_add_signed(change);
        count(&mut self.record);
        self.routes.get_mut(route).into_iter().for_each(|route| count(&mut route.record));
    }

    pub(super) fn in_flight_under(&self, hold: &Hold) -> u32 {
        if let Some(id) = hold.coverage.route {
            return self.routes.get(id).map_or(0, |route| route.record.in_flight);
        }
        let is_apart = |route: &&Route| {
            route.is_well() || self.holds.iter().any(|it| it.coverage.route == Some(route.id))
        };
        let apart = self.routes.0.iter().filter(is_apart).map(|route| route.record.in_flight);
        self.record.in_flight.saturating_sub(apart.sum())
    }

    /// The record that comes nearest to counting the sends under some advertised limits.
    pub(super) fn record_for(&self, advertised: usize, path: &Path) -> &Record {
        let route = self.routes.get(path.route).filter(|_| !self.advertised[advertised].is_wide());
        route.map_or(&self.record, |route| &route.record)
    }

    pub(super) fn is_unused_for(&self, time: Nanos, now: Tick) -> bool {
        self.advertised.is_empty() && now - self.record.meter.last_send >= time
    }

    /// Brings all of it up to the present. True if it holds nothing back.
    pub(super) fn tidy(&mut self, policy: &Settings, now: Tick) -> bool {
        self.advance(policy, now);
        self.advertised.retain_mut(|limits| {
            limits.refill(now);
            !limits.counters.is_empty()
        });
        let mut counters = self.advertised.iter().flat_map(|limits| &limits.counters);
        self.record.in_flight == 0 && self.holds.is_empty() && counters.all(|it| it.left >= 1.0)
    }
}

/// Whether a hold covers a path, whose `route` may be known.
pub(super) fn covers(hold: &Hold, path: &Path, route: Option<&Route>) -> bool {
    let fits_route = match hold.coverage.route {
        Some(id) => id == path.route,
        None => !route.is_some_and(Route::is_well),
    };
    fits_route && hold.coverage.pattern.fits(path)
}

/// A key's scopes, by id. Calls that have none share scope 0, which takes no allocation.
#[derive(Debug, Default)]
pub(crate) struct Scopes {
    unnamed: Scope,
    named: Table<Box<Scope>>,
}

impl Scopes {
    #[inline]
    pub(crate) fn get(&mut self, id: u64) -> &mut Scope {
        if id == 0 { &mut self.unnamed } else { self.named(id) }
    }

    #[inline(never)]
    fn named(&mut self, id: u64) -> &mut Scope {
        self.named.entry(id).or_default()
    }

    pub(crate) fn iter(&mut self) -> impl Iterator<Item = (u64, &mut Scope)> {
        let named = self.named.iter_mut().map(|(id, scope)| (*id, &mut **scope));
        [(0, &mut self.unnamed)].into_iter().chain(named)
    }

    pub(super) fn drop_idle(&mut self, policy: &Settings, now: Tick) {
        self.unnamed.tidy(policy, now);
        self.named.retain(|_, it| !it.tidy(policy, now) || !it.is_unused_for(IDLE, now));
        self.named.shrink_to(2 * self.named.len());
    }
}
