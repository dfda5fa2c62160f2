//! Who can go now: the one check of every limit, and the offering of turns in the queue's order.

use super::lanes::LaneId;
use super::outside::Question;
use super::{Key, pause_ids};
use crate::base::stop::{Cause, StopReason};
use crate::base::table::mix;
use crate::base::time::Tick;
use crate::decide::Demand;
use crate::limits::{Load, Pause, Wait};
use crate::policy::Settings;

/// What a call must wait for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turn {
    pub(super) lane: LaneId,
    /// What holds only its lane, and what holds the whole key.
    pub in_lane: Option<Wait>,
    pub in_key: Option<Wait>,
}

impl Turn {
    #[inline]
    pub(crate) fn wait(&self) -> Option<Wait> {
        Wait::both(self.in_key, self.in_lane)
    }

    /// Adds the wait for the pause with this `id`, and says whether there is one; or stops the call.
    pub(crate) fn check_pause(
        &mut self,
        id: u64,
        pause: &Pause,
        policy: &Settings,
        now: Tick,
    ) -> Result<bool, Cause> {
        pause.stop(policy, now).map_or(Ok(()), Err)?;
        let Some(wait) = pause.wait(policy, now) else { return Ok(false) };
        let part = if id == 0 { &mut self.in_key } else { &mut self.in_lane };
        *part = Wait::both(*part, Some(wait));
        if id != 0 && id != self.lane.0 {
            self.lane.1 = id;
        }
        Ok(true)
    }
}

impl Key {
    /// Asks every limit about a call that `started` then, and that comes after the offers and after
    /// `ahead`. Any limit's stop wins over every wait. What has met no trouble is empty, and costs
    /// one comparison.
    #[inline(always)]
    pub(super) fn check(
        &mut self,
        demand: &Demand,
        started: Tick,
        ahead: Load,
        policy: &Settings,
    ) -> Result<Turn, Cause> {
        let (now, own) = (self.now.tick, Load::one(demand.cost));
        let mut turn = Turn { lane: LaneId(demand.scope, 0), ..Turn::default() };
        if !self.pauses.is_empty() {
            self.check_pauses(demand, &mut turn, policy)?;
        }
        let (load, paused) =
            (self.queue.offered + ahead + own, turn.in_key.map_or(0, |it| it.delay));
        turn.in_key = Wait::both(turn.in_key, self.limits.wait(own, load, paused, self.now)?);
        if let Some(open) = self.origins.get(demand.origin).and_then(|it| it.breaker.open_for(now))
        {
            return Err(StopReason::CircuitOpen.retry_in(open));
        }

        let scope = self.scopes.get(demand.scope);
        scope.advance(policy, now);
        let applying = scope.applying(&demand.path);
        if applying.hold.or(applying.advertised).is_some() {
            turn.lane.1 = mix(turn.lane.1, scope.lane(applying));
            let load = self.queue.offered_in(turn.lane) + ahead + own;
            let wait = scope.wait(applying, demand, load, &self.limits.flights, policy, now)?;
            turn.in_lane = Wait::both(turn.in_lane, wait);
        }
        if let Some(outside) = &self.outside {
            outside.check(Question { demand, started, load, policy, now: self.now }, &mut turn)?;
        }
        Ok(turn)
    }

    /// The same, for where speed matters less than size.
    #[inline(never)]
    pub(super) fn turn(
        &mut self,
        demand: &Demand,
        started: Tick,
        ahead: Load,
        policy: &Settings,
    ) -> Result<Turn, Cause> {
        self.check(demand, started, ahead, policy)
    }

    fn check_pauses(
        &self,
        demand: &Demand,
        turn: &mut Turn,
        policy: &Settings,
    ) -> Result<(), Cause> {
        for id in pause_ids(demand) {
            if let Some(pause) = self.pauses.get(&id) {
                turn.check_pause(id, pause, policy, self.now.tick)?;
            }
        }
        Ok(())
    }

    /// Offers a send to each call that fits, in turn. Returns what the whole key then waits for.
    pub(super) fn dispatch(&mut self, policy: &Settings) -> Option<Wait> {
        let now = self.now.tick;
        self.queue.lanes.open_due(now);
        while let Some(next) = self.queue.next(now) {
            let (id, lane, demand, is_last) =
                (next.place.id, next.lane, next.demand, next.attempts_left <= 1);
            match self.turn(&demand, next.place.start, Load::default(), policy) {
                Err(_) => self.queue.put_out(id),
                Ok(turn) if turn.lane != lane => self.queue.change_lane(id, turn.lane),
                Ok(Turn { in_lane: Some(wait), .. }) => {
                    let until = now.saturating_add(wait.delay);
                    self.queue.lanes.change(lane, Some(until), &mut |_| {});
                    self.queue.wake_by(id, until);
                }
                Ok(Turn { in_key: Some(wait), .. }) => {
                    self.queue.wake_by(id, now.saturating_add(wait.delay));
                    return Some(wait);
                }
                Ok(_) => {
                    let probe = self.probe_in(lane, &demand, is_last, policy);
                    self.queue.offer(probe.unwrap_or(id), now);
                }
            }
        }
        None
    }

    /// For a change that no waiting call could have foreseen.
    #[inline]
    pub(super) fn reconsider(&mut self, policy: &Settings) {
        if !self.queue.is_empty() {
            self.dispatch(policy);
            self.queue.watch_offers(self.now.tick);
        }
    }

    /// The call to send in place of the next, where that send is likely to be refused.
    fn probe_in(
        &mut self,
        lane: LaneId,
        next: &Demand,
        is_last_attempt: bool,
        policy: &Settings,
    ) -> Option<u64> {
        let scope = self.scopes.get(next.scope);
        let probes = scope.holds[scope.applying(&next.path).hold?].risk()?;
        // The trouble may be that of some calls that came together, so both ends of the line are tried.
        let newest = probes.or(is_last_attempt.then_some(0))? % 2 == 1;
        let probe = self.queue.best_probe(lane, newest, self.now.tick)?;
        let (place, demand) = (probe.place, probe.demand);
        let turn = self.turn(&demand, place.start, Load::default(), policy).ok()?;
        (turn.lane == lane && turn.wait().is_none()).then_some(place.id)
    }
}
