//! What a fleet needs to know of a key, and to do to it, beyond the [hook](super::outside).

use super::Key;
use super::outside::{Event, Outside};
use crate::base::wait::WaitReason;
use crate::learn::Learned;
use crate::limits::Load;
use crate::policy::{Quota, RateLimit, Settings};

/// The most sends that are asked for at once.
const MOST_WANTED: usize = 4096;

/// Where the queue stands with the fleet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub is_waiting: bool,
    /// What has been offered to calls, and not yet taken.
    pub offered: Load,
    /// If only the fleet holds the next call: its cost, and how many like it could follow at once.
    pub sendable: Option<(u64, u32)>,
}

impl Key {
    /// Puts in the hook, and tells it of the month's count and the pauses so far.
    pub(crate) fn join(&mut self, outside: Box<dyn Outside>) {
        self.outside = Some(outside);
        self.limits.month.turn(self.now.unix);
        self.tell_outside(Event::Joined { month_count: self.limits.month.count });
        for (&id, pause) in self.pauses.iter().filter(|(_, pause)| pause.until() > self.now.tick) {
            self.tell_outside(Event::Paused(id, pause));
        }
    }

    pub(crate) fn stated_limits(&self) -> (impl Iterator<Item = RateLimit>, Option<Quota>) {
        (self.limits.rates.iter().map(|rate| rate.limit), self.limits.quota)
    }

    pub(crate) fn backlog(&mut self, policy: &Settings) -> Backlog {
        let waits_for_fleet =
            self.dispatch(policy).is_some_and(|it| it.reason == WaitReason::Fleet);
        let outside = self.outside.take();
        let sendable = waits_for_fleet.then(|| self.sendable(policy)).flatten();
        self.outside = outside;
        Backlog { is_waiting: !self.queue.is_empty(), offered: self.queue.offered, sendable }
    }

    fn sendable(&mut self, policy: &Settings) -> Option<(u64, u32)> {
        let (demand, started) =
            self.queue.next(self.now.tick).map(|it| (it.demand, it.place.start))?;
        let in_line: u64 = self.queue.lanes.open_lengths().take(MOST_WANTED).sum();
        let cost = Load::one(demand.cost).cost;
        let sends = most_that_fit(in_line.min(MOST_WANTED as u64), |sends| {
            let ahead = Load { calls: sends - 1, cost: (sends - 1) * cost };
            self.turn(&demand, started, ahead, policy).is_ok_and(|turn| turn.wait().is_none())
        });
        Some((cost, sends.checked_sub(1)? as u32))
    }

    /// Lets calls go by the fleet's new answer. Returns what is then on offer.
    pub(crate) fn resume(&mut self, pauses_have_ended: bool, policy: &Settings) -> Load {
        if pauses_have_ended {
            self.queue.open_all();
        }
        self.reconsider(policy);
        self.queue.offered
    }

    /// What the hold that was used last in a scope has learned.
    pub(crate) fn learned_in(&mut self, scope: u64) -> Option<Learned> {
        self.scopes.get(scope).holds.iter().filter_map(|hold| hold.learned()).max_by_key(|it| it.at)
    }

    /// Another's limits spare a new scope its first refusals. After that its own replies teach it.
    pub(crate) fn start_from(&mut self, scope: u64, learned: &Learned) {
        let scope = self.scopes.get(scope);
        if scope.record.meter.sends == 0 && scope.holds.is_empty() {
            scope.adopt(learned, self.now.tick);
        }
    }
}

/// The largest count up to `most` that fits, given that less than what fits, fits. It never tries 0.
pub(crate) fn most_that_fit(most: u64, mut fits: impl FnMut(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}
