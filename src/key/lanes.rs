//! The order of the queue. Calls that the same limits hold share a lane, so that they block no others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::base::time::{NEVER, Tick};
use crate::limits::Load;

/// How many calls are counted to find those ahead of one in the middle of a lane.
const COUNTED: usize = 32;

/// Orders calls: by priority, then by their start, and then by which was polled first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub priority: Reverse<i32>,
    pub start: Tick,
    pub id: u64,
}

/// A scope, and which of its limits hold the calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(pub u64, pub u64);

#[derive(Debug, Default)]
pub(super) struct Lane {
    /// The calls that have no offer, with their costs, and their sum.
    pub line: BTreeMap<Place, u64>,
    load: Load,
    /// What has been offered and not yet taken.
    pub offered: Load,
    /// All that has left the line for good.
    pub left: Load,
    held_until: Option<Tick>,
}

impl Lane {
    pub(super) fn insert(&mut self, place: Place, load: Load) {
        self.line.insert(place, load.cost);
        self.load = self.load + load;
    }

    pub(super) fn remove(&mut self, place: Place, load: Load) {
        self.line.remove(&place);
        (self.load, self.left) = (self.load - load, self.left + load);
    }

    /// What is ahead of a call that is in the line, or less. Deep in a long one, that is worked out
    /// from the `position` that the call had.
    pub(super) fn ahead_of(&self, place: Place, position: Option<Load>) -> Load {
        if let Some((_, &cost)) = self.line.last_key_value().filter(|(last, _)| **last == place) {
            return self.load - Load::one(cost);
        }
        let counted: Load = self.line.range(..place).take(COUNTED).map(|it| Load::one(*it.1)).sum();
        let is_deep = |ahead: &Load| {
            counted.calls == COUNTED as u64
                && (counted.calls..self.load.calls).contains(&ahead.calls)
                && ahead.cost <= self.load.cost
        };
        position.map(|position| position - self.left).filter(is_deep).unwrap_or(counted)
    }

    fn first(&self) -> Option<Place> {
        self.line.keys().next().copied()
    }
}

/// An operation on one lane takes logarithmic time. A scope has few lanes, and is opened whole.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    lanes: BTreeMap<LaneId, Lane>,
    /// The lanes that are not known to be held, by their first call.
    open: BTreeSet<(Place, LaneId)>,
    held: BTreeSet<(Tick, LaneId)>,
}

impl Lanes {
    pub(super) fn get(&self, id: LaneId) -> Option<&Lane> {
        self.lanes.get(&id)
    }

    /// Edits a lane, and then holds it until some time, or else opens it to be looked at afresh.
    pub(super) fn change(
        &mut self,
        id: LaneId,
        held_until: Option<Tick>,
        edit: &mut dyn FnMut(&mut Lane),
    ) {
        let lane = self.lanes.entry(id).or_default();
        match (lane.held_until, lane.first()) {
            (Some(until), _) => drop(self.held.remove(&(until, id))),
            (None, Some(first)) => drop(self.open.remove(&(first, id))),
            (None, None) => {}
        }
        edit(lane);
        lane.held_until = held_until;
        match (held_until, lane.first()) {
            (Some(until), _) => drop(self.held.insert((until, id))),
            (None, Some(first)) => drop(self.open.insert((first, id))),
            (None, None) if lane.offered.calls == 0 => drop(self.lanes.remove(&id)),
            (None, None) => {}
        }
    }

    #[inline]
    pub(super) fn open_scope(&mut self, scope: u64) {
        if !self.held.is_empty() {
            self.open_range(scope);
        }
    }

    fn open_range(&mut self, scope: u64) {
        let lanes = self.lanes.range(LaneId(scope, 0)..=LaneId(scope, u64::MAX));
        let held: Vec<_> = lanes.filter(|it| it.1.held_until.is_some()).map(|it| *it.0).collect();
        held.into_iter().for_each(|id| self.change(id, None, &mut |_| {}));
    }

    pub(super) fn open_due(&mut self, now: Tick) {
        while let Some(&(_, id)) = self.held.first().filter(|&&(until, _)| until <= now) {
            self.change(id, None, &mut |_| {});
        }
    }

    pub(super) fn is_open(&self, id: LaneId) -> bool {
        self.get(id).is_some_and(|lane| lane.held_until.is_none())
    }

    /// How many calls are in line in each open lane.
    #[cfg(feature = "fleet")]
    pub(super) fn open_lengths(&self) -> impl Iterator<Item = u64> {
        self.open.iter().map(|(_, id)| self.lanes[id].load.calls)
    }

    /// The first call of any open lane.
    pub(super) fn first(&self) -> Option<Place> {
        Some(self.open.first()?.0)
    }

    /// The newest call of the first's priority, in the lane that began to wait last.
    pub(super) fn newest(&self) -> Option<Place> {
        let end = Place { start: NEVER, id: u64::MAX, ..self.first()? };
        let (_, id) = self.open.range(..(end, LaneId::default())).next_back()?;
        Some(*self.lanes[id].line.range(..end).next_back()?.0)
    }

    /// The first call of the lowest priority in the last open lane.
    pub(super) fn lowliest(&self) -> Option<Place> {
        let line = &self.lanes[&self.open.last()?.1].line;
        Some(*line.range(Place { start: 0, id: 0, ..*line.last_key_value()?.0 }..).next()?.0)
    }
}
