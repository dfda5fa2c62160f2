//! The virtual clock, and the events that are to come on it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

const MAX_STEPS: u64 = 50_000_000;
const MAX_TIME: Duration = Duration::from_secs(200 * 365 * 86_400);

/// 2026-03-15T12:00:00Z, in Unix nanoseconds.
pub(super) const DEFAULT_START: i64 = 1_773_576_000_000_000_000;

/// Gives out events by time and, within an instant, in their own order.
pub(super) struct Agenda<E> {
    events: BinaryHeap<Reverse<(Duration, E)>>,
    steps: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("runs past the limit of {0}")]
pub(super) struct Overrun(&'static str);

impl<E: Ord> Agenda<E> {
    pub(super) fn new() -> Self {
        Self { events: BinaryHeap::new(), steps: 0 }
    }

    pub(super) fn add(&mut self, at: Duration, event: E) {
        self.events.push(Reverse((at, event)));
    }

    pub(super) fn next(&mut self) -> Result<Option<(Duration, E)>, Overrun> {
        self.steps += 1;
        match self.events.pop() {
            Some(_) if self.steps > MAX_STEPS => Err(Overrun("50 million steps")),
            Some(Reverse((at, _))) if at > MAX_TIME => Err(Overrun("200 years")),
            next => Ok(next.map(|Reverse(event)| event)),
        }
    }
}
