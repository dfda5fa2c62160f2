//! The order of the queue: a lane for each scope, so that one which is held blocks no other.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::ranked::Ranked;
use crate::base::table::Table;
use crate::base::time::{NEVER, Tick};
use crate::limits::Load;

/// Orders calls: by priority, then by their start, and then by which was polled first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub priority: Reverse<i32>,
    pub start: Tick,
    pub id: u64,
}

impl Place {
    /// Behind every call of this priority.
    fn end_of_class(self) -> Self {
        Self { start: NEVER, id: u64::MAX, ..self }
    }
}

/// The calls that the same limits hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LaneId {
    pub scope: u64,
    /// Outages have held these calls for as long as they may.
    pub ignores_outage: bool,
}

impl LaneId {
    fn both(scope: u64) -> [Self; 2] {
        [false, true].map(|ignores_outage| Self { scope, ignores_outage })
    }
}

#[derive(Debug, Default)]
struct Lane {
    line: Ranked<Place>,
    held_until: Option<Tick>,
}

/// Every operation takes logarithmic time.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    lanes: Table<LaneId, Lane>,
    /// The lanes that their scope is not known to hold, by their first call.
    open: BTreeSet<(Place, LaneId)>,
    held: BTreeSet<(Tick, LaneId)>,
}

impl Lanes {
    /// This opens the lane, to be looked at afresh.
    pub(super) fn insert(&mut self, id: LaneId, place: Place, cost: u64) {
        self.lanes.entry(id).or_default();
        self.change(id, None, &mut |line| line.insert(place, cost));
    }

    /// This opens the lane too.
    pub(super) fn remove(&mut self, id: LaneId, place: Place) {
        self.change(id, None, &mut |line| line.remove(place));
    }

    pub(super) fn hold(&mut self, id: LaneId, until: Tick) {
        self.change(id, Some(until), &mut |_| {});
    }

    pub(super) fn open_scope(&mut self, scope: u64) {
        if !self.held.is_empty() {
            LaneId::both(scope).into_iter().for_each(|id| self.change(id, None, &mut |_| {}));
        }
    }

    pub(super) fn open_due(&mut self, now: Tick) {
        while let Some(&(_, id)) = self.held.first().filter(|&&(until, _)| until <= now) {
            self.change(id, None, &mut |_| {});
        }
    }

    fn change(
        &mut self,
        id: LaneId,
        held_until: Option<Tick>,
        edit: &mut dyn FnMut(&mut Ranked<Place>),
    ) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        match (lane.held_until, lane.line.nth(0)) {
            (Some(until), _) => drop(self.held.remove(&(until, id))),
            (None, Some(first)) => drop(self.open.remove(&(first, id))),
            (None, None) => {}
        }
        edit(&mut lane.line);
        lane.held_until = held_until;
        match (held_until, lane.line.nth(0)) {
            (_, None) => drop(self.lanes.remove(&id)),
            (Some(until), _) => drop(self.held.insert((until, id))),
            (None, Some(first)) => drop(self.open.insert((first, id))),
        }
    }

    pub(super) fn is_open(&self, id: LaneId) -> bool {
        self.lanes.get(&id).is_some_and(|lane| lane.held_until.is_none())
    }

    pub(super) fn has_scope(&self, scope: u64) -> bool {
        LaneId::both(scope).iter().any(|id| self.lanes.contains_key(id))
    }

    /// The first call of any open lane.
    pub(super) fn first(&self) -> Option<Place> {
        Some(self.open.first()?.0)
    }

    /// The newest call of the first's priority, in the lane that began to wait last.
    pub(super) fn newest(&self) -> Option<Place> {
        let end = self.first()?.end_of_class();
        let (_, id) = self.open.range(..(end, LaneId::default())).next_back()?;
        let line = &self.lanes[id].line;
        line.nth(line.before(end).calls - 1)
    }

    /// The first call of the lowest priority in the last open lane.
    pub(super) fn lowliest(&self) -> Option<Place> {
        let line = &self.lanes[&self.open.last()?.1].line;
        let last = line.nth(line.len() - 1)?;
        line.nth(line.before(Place { start: 0, id: 0, ..last }).calls)
    }

    pub(super) fn ahead_of(&self, id: LaneId, place: Place) -> Load {
        self.lanes.get(&id).map(|lane| lane.line.before(place)).unwrap_or_default()
    }

    pub(super) fn line(&self, id: LaneId) -> impl DoubleEndedIterator<Item = Place> {
        let line = self.lanes.get(&id).map(|lane| &lane.line);
        (0..line.map_or(0, Ranked::len)).filter_map(move |index| line?.nth(index))
    }
}
