//! Waking with no callback: a woken call's token goes on a list, which the caller drains.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// The woken tokens, oldest first.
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

    pub fn pop(&self) -> Option<u64> {
        let mut tokens = self.is_pending().then(|| self.lock())?;
        self.is_pending.store(tokens.len() > 1, Ordering::Release);
        tokens.pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<u64>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
