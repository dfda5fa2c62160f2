//! What holds the calls of one origin, model or resource, and no others.

use super::lanes::LaneId;
use crate::base::step::WaitReason;
use crate::base::stop::Cause;
use crate::base::table::Table;
use crate::base::time::{SECOND, Tick};
use crate::learn::{Learner, Sending, Stamp};
use crate::limits::{Counters, Flights, Load, Outage, Pacer, Pause, Wait};
use crate::policy::Settings;

#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub pause: Pause,
    pub outage: Outage,
    pub advertised: Counters,
    pub learner: Learner,
    pub pacer: Pacer,
    pub in_flight: u32,
}

/// A call's send, as the last of `load`.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub own: Load,
    pub load: Load,
    pub ignores_outage: bool,
}

impl LaneId {
    pub(super) fn demand(self, own: Load, ahead: Load) -> Demand {
        Demand { own, load: ahead + own, ignores_outage: self.ignores_outage }
    }
}

impl Scope {
    /// Whether nothing in it can hold a call, as on most keys most of the time.
    pub(super) fn is_calm(&self, now: Tick) -> bool {
        self.pause.until() <= now
            && self.outage.is_calm()
            && self.advertised.is_empty()
            && self.learner.is_calm()
    }

    /// Brings it up to the present.
    pub(super) fn advance(&mut self, policy: &Settings, now: Tick) {
        self.advertised.refill(now);
        self.outage.forget_if_stale(now);
        if let Some(learn) = policy.learn {
            self.learner.age(learn.forget, now);
        }
    }

    pub(super) fn stop(&self, own: Load, policy: &Settings, now: Tick) -> Option<Cause> {
        self.pause.stop(policy, now).or_else(|| self.advertised.stop(own, now))
    }

    pub(super) fn wait(
        &self,
        demand: Demand,
        flights: &Flights,
        policy: &Settings,
        now: Tick,
    ) -> Option<Wait> {
        let Demand { own, load, ignores_outage } = demand;
        let slots = u64::from(self.in_flight) + load.calls;
        let mut wait = self.pause.wait(policy, now);
        if !ignores_outage {
            wait = Wait::both(wait, self.outage.wait(load.calls, now));
        }
        if let Some(advertised) = self.advertised.wait(own, load, slots > 1, now) {
            // Only a refusal can stop calls, so past `max_wait` they go one by one to ask for it.
            let one_by_one = || flights.wait(slots, 1, WaitReason::Advertised, now);
            let is_too_long = advertised.least > policy.max_wait;
            wait = Wait::both(wait, if is_too_long { one_by_one() } else { Some(advertised) });
        }
        if self.learner.probe_time().is_some() && load.calls > 1 {
            wait = Wait::both(wait, Wait::about(SECOND, WaitReason::Learned));
        }
        if let Some(gap) = self.learner.gap().or(self.learner.has_met_limit().then_some(0)) {
            let turn = self.pacer.wait(load.calls, gap, now);
            wait = Wait::both(wait, Wait::about(turn, WaitReason::Learned));
        }
        if let Some(cap) = self.learner.cap() {
            wait = Wait::both(wait, flights.wait(slots, cap, WaitReason::Learned, now));
        }
        wait
    }

    /// Takes a send from the learned limits.
    pub(super) fn take(&mut self, is_retry: bool, waited: bool, now: Tick) -> Stamp {
        let probe_time = self.learner.probe_time();
        let is_paced = self.learner.gap().is_some_and(|gap| self.pacer.binds(gap, now));
        let stamp =
            self.learner.send(Sending { others: self.in_flight, is_retry, waited, is_paced }, now);
        if let Some(gap) = self.learner.gap().max(probe_time) {
            self.pacer.take(gap, now);
        }
        self.in_flight += 1;
        stamp
    }

    /// Whether its calls come back from a pause in good order, with no need of a spread.
    pub(super) fn is_orderly(&self) -> bool {
        self.learner.has_met_limit() || !self.advertised.is_empty()
    }

    /// Whether dropping it would lose nothing that holds a call.
    pub(super) fn is_idle(&mut self, policy: &Settings, now: Tick) -> bool {
        self.advance(policy, now);
        self.in_flight == 0
            && self.pause.until() <= now
            && self.outage.length(now).is_none()
            && self.learner.lesson().is_none()
            && !self.advertised.is_spent()
    }
}

/// A key's scopes. Most keys have one, which takes no allocation.
#[derive(Debug, Default)]
pub(crate) struct Scopes {
    first_id: Option<u64>,
    first: Scope,
    others: Table<u64, Box<Scope>>,
    /// How many others were left after the last sweep.
    kept: usize,
}

impl Scopes {
    #[inline]
    pub(crate) fn get(&mut self, id: u64) -> &mut Scope {
        if *self.first_id.get_or_insert(id) == id { &mut self.first } else { self.other(id) }
    }

    #[inline(never)]
    fn other(&mut self, id: u64) -> &mut Scope {
        self.others.entry(id).or_default()
    }

    pub(crate) fn iter(&mut self) -> impl Iterator<Item = (u64, &mut Scope)> {
        let others = self.others.iter_mut().map(|(id, scope)| (*id, &mut **scope));
        self.first_id.map(|id| (id, &mut self.first)).into_iter().chain(others)
    }

    /// Each time that their number has doubled, drops those that are of no more use.
    pub(super) fn sweep(&mut self, mut is_useless: impl FnMut(u64, &mut Scope) -> bool) {
        if self.others.len() > 2 * self.kept + 64 {
            self.others.retain(|id, scope| !is_useless(*id, scope));
            self.others.shrink_to_fit();
            self.kept = self.others.len();
        }
    }
}
