//! Wakers for calls on a virtual clock.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Wake, Waker};

/// Hands out a waker for each call's number, and tells which have been woken.
pub(super) struct Bells {
    wire: Sender<usize>,
    rung: Receiver<usize>,
}

struct Bell(usize, Sender<usize>);

impl Bells {
    pub(super) fn new() -> Self {
        let (wire, rung) = mpsc::channel();
        Self { wire, rung }
    }

    pub(super) fn waker(&self, call: usize) -> Waker {
        Arc::new(Bell(call, self.wire.clone())).into()
    }

    pub(super) fn next_woken(&self) -> Option<usize> {
        self.rung.try_recv().ok()
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // Nobody listens once the run is over.
        let _ = self.1.send(self.0);
    }
}
