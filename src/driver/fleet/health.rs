//! Changes in a fleet's health, kept until a call's thread can tell the hook.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::FleetHealth;

/// A driver that makes no calls is told only the latest so many.
const MOST_UNTOLD: usize = 16;

/// Of one driver's keys together, so that a change is told once however many meet it.
#[derive(Default)]
pub(super) struct Changes(Mutex<State>);

#[derive(Default)]
struct State {
    /// What has been told since the store last came back.
    told: Vec<FleetHealth>,
    untold: VecDeque<FleetHealth>,
}

impl Changes {
    /// Takes note of a member's new health.
    pub(super) fn record(&self, was_down: bool, health: &FleetHealth) {
        let is_down = |health: &FleetHealth| matches!(health, FleetHealth::Down { .. });
        let State { told, untold } = &mut *self.state();
        if was_down && !is_down(health) && told.iter().any(is_down) {
            told.clear();
            untold.push_back(FleetHealth::Shared);
        }
        if *health != FleetHealth::Shared && !told.contains(health) {
            told.push(health.clone());
            untold.push_back(health.clone());
        }
        untold.drain(..untold.len().saturating_sub(MOST_UNTOLD));
    }

    pub(super) fn take(&self) -> VecDeque<FleetHealth> {
        mem::take(&mut self.state().untold)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
