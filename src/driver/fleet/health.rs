//! Changes in a fleet's health, kept until a call's thread can tell the hook.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::FleetHealth;

/// A driver that makes no calls is told only the latest so many.
const MOST_UNTOLD: usize = 16;

/// Of one driver's keys together, so that a fault is told once however many meet it.
#[derive(Default)]
pub(super) struct Changes(Mutex<State>);

#[derive(Default)]
struct State {
    members_down: BTreeSet<u64>,
    /// The faults that have been told since the store was last well.
    faults: Vec<FleetHealth>,
    has_told_mismatch: bool,
    untold: VecDeque<FleetHealth>,
}

impl Changes {
    /// Takes note of a member's new health.
    pub(super) fn record(&self, member: u64, health: &FleetHealth) {
        let mut state = self.state();
        if let FleetHealth::Down { .. } = health {
            state.members_down.insert(member);
            if !state.faults.contains(health) {
                state.faults.push(health.clone());
                state.tell(health.clone());
            }
            return;
        }
        state.members_down.remove(&member);
        if state.members_down.is_empty() && !std::mem::take(&mut state.faults).is_empty() {
            state.tell(FleetHealth::Shared);
        }
        if *health != FleetHealth::Shared && !std::mem::replace(&mut state.has_told_mismatch, true)
        {
            state.tell(health.clone());
        }
    }

    pub(super) fn forget(&self, member: u64) {
        self.state().members_down.remove(&member);
    }

    pub(super) fn tell(&self, change: FleetHealth) {
        self.state().tell(change);
    }

    pub(super) fn take(&self) -> VecDeque<FleetHealth> {
        std::mem::take(&mut self.state().untold)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn tell(&mut self, change: FleetHealth) {
        if self.untold.len() == MOST_UNTOLD {
            self.untold.pop_front();
        }
        self.untold.push_back(change);
    }
}
