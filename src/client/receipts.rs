//! What a call that is done leaves with its caller.

use std::fmt;

use super::retrier::Retrier;
use crate::base::time::{Nanos, Now, Tick};
use crate::limits::{Owner, Slot};

/// Counts a response among the calls in flight while its body is being read, from
/// [`Call::body_slot`](crate::Call::body_slot). Drop it at the body's end.
///
/// A body that nobody is reading holds no slot, so a batch may read its bodies last.
pub struct BodySlot {
    retrier: Retrier,
    owner: Owner,
    longest_read: Nanos,
    slot: Option<Slot>,
}

impl BodySlot {
    pub(super) fn new(retrier: Retrier, owner: Owner, longest_read: Nanos) -> Self {
        Self { retrier, owner, longest_read, slot: None }
    }

    /// For a reader that says again, within each `lease`, that it is reading.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn with_lease(mut self, lease: Nanos) -> Self {
        self.longest_read = lease;
        self
    }

    /// Says that a read of the body begins, or that it has ended. The slot is kept for a moment
    /// after that, for the next read.
    pub fn reading(&mut self, reading: bool, now: Now) {
        let (length, policy) = (reading.then_some(self.longest_read), self.retrier.settings());
        self.retrier.lock_at(now).read_body(&mut self.slot, self.owner, length, policy);
    }
}

impl Drop for BodySlot {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            self.retrier.lock().end_body(slot, self.owner, self.retrier.settings());
        }
    }
}

impl fmt::Debug for BodySlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodySlot").finish_non_exhaustive()
    }
}

/// What a call was charged, from [`Call::charge`](crate::Call::charge), for
/// [`Retrier::correct_cost`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    pub(crate) key: u64,
    pub(crate) sent: Tick,
    pub(crate) cost: u64,
}

impl Charge {
    /// The cost that the call was given, or that was estimated for it.
    pub fn cost(&self) -> u64 {
        self.cost
    }
}

impl Retrier {
    /// Replaces the cost that a call was charged with what it turned out to be. Do it once.
    pub fn correct_cost(&self, charge: Charge, actual: u64, now: Now) {
        let Charge { key, sent, cost } = charge;
        let key = self.find_key(key, Some(now));
        key.lock_at(now).correct_cost(sent, cost, actual, self.settings());
    }
}
