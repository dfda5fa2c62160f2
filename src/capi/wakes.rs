//! Waking with no callback: a woken call's token goes on a list, which the caller drains.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// The woken tokens of a retrier and all its keys, oldest first.
#[derive(Default)]
pub struct Woken {
    tokens: Mutex<VecDeque<u64>>,
    /// Lets each poll ask without the lock.
    is_pending: AtomicBool,
}

struct Token {
    token: u64,
    woken: Arc<Woken>,
}

impl Wake for Token {
    fn wake(self: Arc<Self>) {
        let mut tokens = self.woken.lock();
        tokens.push_back(self.token);
        self.woken.is_pending.store(true, Ordering::Release);
    }
}

impl Woken {
    pub fn waker(self: &Arc<Self>, token: u64) -> Waker {
        Arc::new(Token { token, woken: self.clone() }).into()
    }

    pub fn is_pending(&self) -> bool {
        self.is_pending.load(Ordering::Acquire)
    }

    /// Hands over at most `capacity` tokens, each with its index, and says how many.
    pub fn take(&self, capacity: usize, mut put: impl FnMut(usize, u64)) -> usize {
        if !self.is_pending() {
            return 0;
        }
        let mut tokens = self.lock();
        let count = capacity.min(tokens.len());
        tokens.drain(..count).enumerate().for_each(|(index, token)| put(index, token));
        self.is_pending.store(!tokens.is_empty(), Ordering::Release);
        count
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<u64>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
