//! Changes in a fleet's health, kept until a call's thread can tell the hook.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::FleetHealth;
use crate::driver::Event;

/// A driver that makes no calls is told only the latest so many.
const MOST_UNTOLD: usize = 16;

/// Of one driver's keys together, so that a fault is told once however many meet it.
#[derive(Default)]
pub(in crate::driver) struct Changes(Mutex<State>);

#[derive(Default)]
struct State {
    /// The fault that lasts, and the key that has it, unless all do.
    fault: Option<(FleetHealth, Option<u64>)>,
    mismatches: Vec<FleetHealth>,
    untold: Vec<FleetHealth>,
}

impl Changes {
    pub(super) fn note_fault(&self, down: FleetHealth, key: Option<u64>) {
        let mut state = self.state();
        if state.fault.as_ref().is_none_or(|(known, _)| *known != down) {
            state.fault = Some((down.clone(), key));
            state.tell(down);
        }
    }

    pub(super) fn note_answer(&self, health: &FleetHealth, key: u64) {
        let mut state = self.state();
        if state.fault.take_if(|(_, faulty)| faulty.is_none_or(|faulty| faulty == key)).is_some() {
            state.tell(FleetHealth::Shared);
        }
        if *health != FleetHealth::Shared && !state.mismatches.contains(health) {
            state.mismatches.push(health.clone());
            state.tell(health.clone());
        }
    }

    pub(super) fn take(&self) -> Vec<FleetHealth> {
        std::mem::take(&mut self.state().untold)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn tell(&mut self, change: FleetHealth) {
        if self.untold.len() == MOST_UNTOLD {
            self.untold.remove(0);
        }
        self.untold.push(change);
    }
}

pub(super) fn event(change: &FleetHealth) -> Event<'_> {
    match change {
        FleetHealth::Down { cause } => Event::FleetDown { cause },
        FleetHealth::Mismatched { cause } => Event::FleetMismatch { cause },
        FleetHealth::Joining | FleetHealth::Shared => Event::FleetUp,
    }
}
