//! The cap on calls in flight: set to what the server was seen to hold, and raised while it binds.

use crate::base::time::{NEVER, Nanos};

/// The sends at the cap before one more is tried. It halves each time that the trial succeeds.
const PATIENCE: u32 = 64;
/// A cap that the server named changes only with the plan.
const PATIENCE_IF_TOLD: u32 = 512;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cap {
    pub most: u32,
    patience: u32,
    sends: u32,
    /// Only a success quicker than this shows that there is room for more.
    quick: Nanos,
    is_quick: bool,
}

impl Cap {
    pub(super) fn seen(most: u32) -> Self {
        Self { most: most.max(1), patience: PATIENCE, sends: 0, quick: NEVER, is_quick: true }
    }

    pub(super) fn told(most: u32) -> Self {
        Self { patience: PATIENCE_IF_TOLD, ..Self::seen(most) }
    }

    /// For a server that queues what it can't start, and that finished so many calls in the time
    /// that it took to give up on one. With half as many in flight, each takes half that time.
    pub(super) fn swamped(finished: u32, took: Nanos) -> Self {
        Self { quick: took / 2, ..Self::seen(finished / 2) }
    }

    pub(super) fn note_success(&mut self, took: Nanos) {
        self.is_quick = took < self.quick;
    }

    /// Takes a send that waited for this cap.
    pub(super) fn raise(&mut self) {
        self.sends += u32::from(self.is_quick);
        if self.sends >= self.patience {
            self.most = self.most.saturating_add((self.most / 16).max(1));
            (self.sends, self.patience) = (0, (self.patience / 2).max(4));
        }
    }
}
