//! Who can go now: the check of every limit, and the offering of turns in the queue's order.

use super::Key;
use super::lanes::LaneId;
use crate::base::stop::Cause;
use crate::base::time::Tick;
use crate::limits::{Load, Wait};
use crate::policy::Settings;

impl Key {
    /// Any limit's stop wins over every wait.
    pub(super) fn stop(
        &mut self,
        id: u64,
        own: Load,
        started: Tick,
        policy: &Settings,
    ) -> Option<Cause> {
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
        let (in_scope, in_key) = self.own_waits(lane, own, ahead, policy);
        let Some(shared) = &mut self.shared else { return (in_scope, in_key) };
        let (allowance, now) = (&mut shared.allowance, self.now.tick);
        let in_scope = Wait::both(in_scope, allowance.scope_wait(lane.scope, own, policy, now));
        let (load, is_held) = (self.queue.offered() + ahead + own, in_scope.or(in_key).is_some());
        (in_scope, Wait::both(in_key, allowance.wait(load, is_held, now)))
    }

    /// The same, leaving out the fleet's.
    pub(super) fn own_waits(
        &mut self,
        lane: LaneId,
        own: Load,
        ahead: Load,
        policy: &Settings,
    ) -> (Option<Wait>, Option<Wait>) {
        let demand = lane.demand(own, self.queue.offered_in(lane.scope) + ahead);
        let (scope, now) = (self.scopes.get(lane.scope), self.now.tick);
        (
            scope.wait(demand, &self.ceiling.flights, policy, now),
            self.ceiling.wait(self.queue.offered() + ahead + own, policy, now),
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
            match self.probe_in(lane, is_last, policy) {
                Some((probe, None)) => id = probe,
                Some((sleeper, Some(returns))) => {
                    self.queue.hold(sleeper, returns);
                    self.queue.call_back(id, returns);
                    continue;
                }
                None => {}
            }
            let is_orderly = self.scopes.get(lane.scope).is_orderly();
            let not_before =
                self.queue.get(id).filter(|_| !is_orderly).map_or(0, |it| it.not_before);
            self.queue.offer(id, now.max(not_before));
        }
        None
    }

    /// For a change that no waiting call could have foreseen.
    pub(super) fn dispatch_and_watch(&mut self, policy: &Settings) {
        if !self.queue.is_empty() {
            self.dispatch(policy);
            self.queue.post_watch(self.now.tick);
        }
    }

    /// For a change that comes with no reading of the clock, such as the dropping of a call.
    pub(super) fn dispatch_undated(&mut self, policy: &Settings) {
        self.queue.is_undated = true;
        self.dispatch_and_watch(policy);
        self.queue.is_undated = false;
    }

    /// The call to send, if the lane's next send is likely to be refused; and when that call will
    /// come, if it is not at hand.
    fn probe_in(
        &mut self,
        lane: LaneId,
        is_last: bool,
        policy: &Settings,
    ) -> Option<(u64, Option<Tick>)> {
        let scope = self.scopes.get(lane.scope);
        let probes = scope.outage.probes().filter(|_| !lane.ignores_outage);
        // An outage may be one route's or one site's, whose calls came together.
        let venture = (is_last && scope.learner.is_venturing()).then_some(0);
        let probes = probes.or(scope.learner.refused_probes());
        let newest = probes.or(venture)? % 2 == 1;
        let probe = self.queue.best_probe(lane, newest, self.now.tick)?;
        let (id, own) = (probe.place.id, Load::one(probe.cost));
        let returns = (!self.queue.is_at_hand(probe, self.now.tick)).then_some(probe.returns);
        let is_worth_waiting_for = probes.is_some() && probe.attempts_left > 1;
        (self.wait(lane, own, Load::default(), policy).is_none()
            && (returns.is_none() || is_worth_waiting_for))
            .then_some((id, returns))
    }
}
