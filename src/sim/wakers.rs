//! Wakers for calls on a virtual clock.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Wake, Waker};

/// Hands out a waker for each call's number, and tells which have been woken.
pub(super) struct Wakers(Sender<usize>, Receiver<usize>);

struct CallWaker(usize, Sender<usize>);

impl Wakers {
    pub(super) fn new() -> Self {
        let (sender, woken) = mpsc::channel();
        Self(sender, woken)
    }

    pub(super) fn waker(&self, call: usize) -> Waker {
        Arc::new(CallWaker(call, self.0.clone())).into()
    }

    pub(super) fn woken(&self) -> impl Iterator<Item = usize> {
        self.1.try_iter()
    }
}

impl Wake for CallWaker {
    fn wake(self: Arc<Self>) {
        // Nobody listens once the run is over.
        let _ = self.1.send(self.0);
    }
}
