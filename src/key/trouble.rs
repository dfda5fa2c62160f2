//! What a reply teaches its scope: whether there is trouble, and which calls a hold is to cover.

use super::routes::{Record, Route};
use super::scope::{Scope, covers};
use super::settlement::Settlement;
use super::ticket::Permit;
use crate::base::time::Tick;
use crate::decide::{Outcome, Path, Pattern};
use crate::learn::{Coverage, Hold, Learned, Refusal};
use crate::limits::MANY_ROUTES;
use crate::policy::Settings;
use crate::reply::advertised::Advertised;

/// Further routes of a scope go without one.
const MOST_HOLDS: usize = 32;
/// So many attempts must be given up on together, to show that a server is swamped.
const SEVERAL: u32 = 3;

impl Scope {
    #[inline(always)]
    pub(super) fn learn(&mut self, send: &Settlement<'_>, policy: &Settings, now: Tick) {
        let is_advertising = !send.advertised.is_empty() || !self.advertised.is_empty();
        if is_advertising && send.feedback.failure.is_none() {
            self.record_advertised(send, policy, now);
        }
        match send.feedback.outcome {
            Outcome::Accepted => self.accept(send, now),
            Outcome::Unknown => self.lose(send.permit, &send.demand.path, policy, now),
            _ => self.refuse(send, policy, now),
        }
    }

    #[inline(always)]
    fn accept(&mut self, send: &Settlement<'_>, now: Tick) {
        let (Permit { sent, receipt, .. }, path) = (send.permit, &send.demand.path);
        let hold = if self.holds.is_empty() { None } else { self.applying(path).hold };
        (self.accepted, self.accepted_in) = (self.accepted.wrapping_add(1), now - sent.tick);
        self.record.accept(receipt.number, path, sent.tick);
        let route = self.routes.get_mut(path.route);
        if hold.is_none() && !route.as_ref().is_some_and(|route| route.is_well()) {
            self.spread.accept(sent.tick);
        }
        if let Some(route) = route {
            route.record.accept(receipt.number_in_route, path, sent.tick);
            route.add_credit(hold.is_some());
            route.advertises.get_or_insert(false);
        }
        if let Some(index) = hold {
            let is_roomy = |it: &Advertised| it.remaining > Some(it.limit.unwrap_or(0.0) / 2.0);
            let has_room = !send.advertised.is_empty() && send.advertised.iter().all(is_roomy);
            self.holds[index].accept(receipt.stamp, sent.tick, has_room, now);
        }
    }

    pub(super) fn lose(&mut self, permit: &Permit, path: &Path, policy: &Settings, now: Tick) {
        if let Some(index) = self.applying(path).hold {
            self.holds[index].lose(permit.receipt.stamp, policy, now);
        }
    }

    #[inline(never)]
    fn refuse(&mut self, send: &Settlement<'_>, policy: &Settings, now: Tick) {
        let (receipt, path) = (&send.permit.receipt, &send.demand.path);
        if send.feedback.outcome == Outcome::Swamped && policy.learn.is_some() {
            self.swamp(send, now);
        }
        let Some(mut refusal) = send.refusal(policy) else { return };
        self.record.evidence.refuse(receipt.number, &refusal, now);
        if path.is_known() {
            let hold = self.applying(path).hold.map(|index| &self.holds[index]);
            let route = self.routes.entry(path.route);
            let last_refused = route.record.evidence.at;
            route.refuse(receipt.number_in_route, &refusal, now);
            if hold.is_none_or(|hold| hold.is_tentative(now)) && !route.is_well() {
                self.spread.refuse(last_refused, now);
            }
            refusal.hint.take_if(|_| route.record.evidence.has_local_hints);
        }
        if let Some(index) = self.hold_for(&refusal, send.is_by_route(policy), now) {
            let has_worked = self.has_worked(&self.holds[index], &refusal);
            self.holds[index].has_worked |= has_worked;
            self.holds[index].refuse(refusal, policy, now);
        }
        // Last, since a new hold has taken over one of these meters, and has counted the refusal itself.
        self.record.meter.refuse();
        self.routes.get_mut(path.route).into_iter().for_each(|route| route.record.meter.refuse());
    }

    /// The hold that covers a refused call, which may be widened or made for it.
    fn hold_for(&mut self, refusal: &Refusal, by_route: bool, now: Tick) -> Option<usize> {
        let current = self.applying(&refusal.path).hold.or_else(|| self.widen_hold(&refusal.path));
        if current.is_some_and(|index| !self.holds[index].is_tentative(now)) {
            return current;
        }
        let coverage = self.trouble(refusal, by_route, now);
        let coverage = coverage.filter(|it| it.route.is_none() || current.is_none());
        if coverage.is_some_and(|it| it.route.is_none()) {
            // These routes only showed the same trouble a moment sooner.
            self.holds.retain(|hold| !hold.is_tentative(now));
        }
        match coverage.and_then(|coverage| self.add_hold(coverage, &refusal.path, now)) {
            Some(index) => self.holds[index].begin_episode(refusal, now),
            None if current.is_none() => return None,
            None => {}
        }
        self.applying(&refusal.path).hold
    }

    /// A call that is refused while a gate is shut to its like has met the same trouble, unless its
    /// own kind are mostly accepted.
    fn widen_hold(&mut self, path: &Path) -> Option<usize> {
        let is_well = self.routes.get(path.route).is_some_and(Route::is_well);
        let is_like =
            |it: &Hold| it.coverage.route.map_or(self.spread.is_wide(), |id| id == path.route);
        let index = self.holds.iter().position(|it| it.is_shut() && !is_well && is_like(it))?;
        let pattern = &mut self.holds[index].coverage.pattern;
        *pattern = pattern.join(Pattern::exactly(path));
        Some(index)
    }

    /// The calls that the evidence says to hold, if any.
    fn trouble(&self, refusal: &Refusal, by_route: bool, now: Tick) -> Option<Coverage> {
        let is_shown =
            |it: &Record| refusal.stated_cap.is_some() || it.evidence.is_enough(refusal, 0);
        if !by_route {
            return is_shown(&self.record).then(Coverage::default);
        }
        let is_held =
            |id| self.holds.iter().any(|it| it.coverage.route == Some(id) && !it.is_tentative(now));
        let troubled = self.routes.0.iter().filter(|route| {
            !route.is_well() && route.record.evidence.at >= self.spread.since && !is_held(route.id)
        });
        let is_wide = self.spread.is_wide() && troubled.clone().count() >= MANY_ROUTES;
        if is_wide && is_shown(&self.record) {
            let patterns = troubled.map(|route| route.record.evidence.pattern);
            let pattern = patterns.fold(Pattern::exactly(&refusal.path), Pattern::join);
            return Some(Coverage { route: None, pattern });
        }
        let route = self.routes.get(refusal.path.route).filter(|route| is_shown(&route.record))?;
        Some(Coverage { route: Some(route.id), pattern: route.record.evidence.pattern })
    }

    /// Returns its index, unless it can't be added.
    fn add_hold(&mut self, coverage: Coverage, path: &Path, now: Tick) -> Option<usize> {
        self.routes.get_mut(path.route).into_iter().for_each(|route| route.credit = 0);
        if self.holds.len() >= MOST_HOLDS || self.holds.iter().any(|it| it.coverage == coverage) {
            return None;
        }
        let route = coverage.route.and_then(|id| self.routes.get(id));
        let Record { meter, .. } = route.map_or(&self.record, |route| &route.record);
        self.last_id += 1;
        let hold = Hold::new(self.last_id, coverage, meter.clone(), now);
        let index = if coverage.route.is_some() { 0 } else { self.holds.len() };
        self.holds.insert(index, hold);
        Some(index)
    }

    /// Whether a call that the hold covers has been accepted. Against refusals, so has one that is
    /// still out when a later probe has come back.
    fn has_worked(&self, hold: &Hold, refusal: &Refusal) -> bool {
        let is_covered = |path: Path| covers(hold, &path, self.routes.get(path.route));
        let records = self.routes.0.iter().map(|route| &route.record).chain([&self.record]);
        // Where the route has had answers, but to other paths, those that are out go there too.
        let route = hold.coverage.route.and_then(|id| self.routes.get(id));
        let is_still_out = refusal.outcome == Outcome::Refused
            && route.is_none_or(|route| route.record.accepted.is_none())
            && refusal.send.hold == hold.id
            && refusal.send.others > 0
            && self.in_flight_under(hold) > 0;
        is_still_out || records.filter_map(|record| record.accepted).any(is_covered)
    }

    /// Sets a cap, if the server finished others while it gave up on several. A quick failure has not queued.
    fn swamp(&mut self, send: &Settlement<'_>, now: Tick) {
        let (took, receipt) = (now - send.permit.sent.tick, &send.permit.receipt);
        if took <= self.accepted_in {
            return;
        }
        self.swamped =
            if now - self.swamped_at < took { self.swamped.saturating_add(1) } else { 1 };
        self.swamped_at = now;
        let (finished, path) = (self.accepted.wrapping_sub(receipt.accepted), &send.demand.path);
        if self.swamped >= SEVERAL
            && finished > 0
            && (finished / 2).max(1) <= receipt.stamp.others
            && let Some(index) =
                self.applying(path).hold.or_else(|| self.add_hold(Coverage::default(), path, now))
        {
            self.holds[index].swamp(finished, took, now);
        }
    }

    /// Starts from what was learned elsewhere, or earlier.
    pub(crate) fn adopt(&mut self, learned: &Learned, now: Tick) {
        if let Some(index) = self.add_hold(learned.coverage, &Path::default(), now) {
            self.holds[index].adopt(learned, now);
        }
    }
}
