//! The driver for threads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::thread::{self, Thread, ThreadId};
use std::time::Duration;

use super::clock::now;
use super::handle::Driver;
use super::outcome::{AsReply, Attempt, Failed, Stopped};
use super::run::{Run, Turn};
use crate::CallOptions;

/// Cancels [`Driver::run_until`] from another thread. Clones are the same signal, and it stays set.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<(AtomicBool, Mutex<HashMap<ThreadId, Thread>>)>);

impl Cancel {
    /// A signal that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the wait of every call that runs under this signal, and allows no more sends.
    pub fn cancel(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        self.sleepers().values().for_each(Thread::unpark);
    }

    /// Whether it is set. A closure that can abort its transfer should watch this.
    pub fn is_cancelled(&self) -> bool {
        self.0.0.load(Ordering::SeqCst)
    }

    fn sleepers(&self) -> MutexGuard<'_, HashMap<ThreadId, Thread>> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn park(&self, delay: Duration) {
        let thread = thread::current();
        self.sleepers().insert(thread.id(), thread.clone());
        if !self.is_cancelled() {
            thread::park_timeout(delay);
        }
        self.sleepers().remove(&thread.id());
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Driver {
    /// Runs one call on this thread: `send` is called for each attempt, and must keep to its timeout.
    ///
    /// # Errors
    /// If the call stops. The error holds the last response, or the client's own error.
    pub fn run<R: AsReply, E>(
        &self,
        options: CallOptions,
        send: impl FnMut(Attempt) -> Result<R, Failed<E>>,
    ) -> Result<R, Stopped<R, E>> {
        self.run_blocking(None, options, send)
    }

    /// Like [`run`](Self::run), until `cancel` is set. That ends a wait at once; a transfer is
    /// `send`'s to abort, and a response that it returns all the same still counts.
    ///
    /// # Errors
    /// If the call stops or is cancelled.
    ///
    /// ```
    /// use redial::driver::{Cancel, Driver, Failed};
    /// use redial::{CallOptions, StopReason};
    ///
    /// let cancel = Cancel::new();
    /// let stopped = Driver::default().run_until(&cancel, CallOptions::new(), |_| {
    ///     cancel.cancel();
    ///     Ok::<_, Failed<std::io::Error>>((503, [("Retry-After", "100")], ""))
    /// });
    /// assert_eq!(stopped.unwrap_err().stop.reason(), StopReason::Cancelled);
    /// ```
    pub fn run_until<R: AsReply, E>(
        &self,
        cancel: &Cancel,
        options: CallOptions,
        send: impl FnMut(Attempt) -> Result<R, Failed<E>>,
    ) -> Result<R, Stopped<R, E>> {
        self.run_blocking(Some(cancel), options, send)
    }

    fn run_blocking<R: AsReply, E>(
        &self,
        cancel: Option<&Cancel>,
        options: CallOptions,
        mut send: impl FnMut(Attempt) -> Result<R, Failed<E>>,
    ) -> Result<R, Stopped<R, E>> {
        let is_cancelled = || cancel.is_some_and(Cancel::is_cancelled);
        let mut run = Run::new(self, options, now);
        loop {
            if is_cancelled() {
                run.cancel();
            }
            match run.next() {
                Turn::Send(attempt) => {
                    let outcome = send(attempt);
                    // An aborted transfer is no failure of the server's.
                    if outcome.as_ref().is_err_and(|failed| failed.failure.abandons_work())
                        && is_cancelled()
                    {
                        run.cancel();
                    }
                    run.answer(Some(outcome));
                }
                Turn::Sleep(delay) => {
                    run.call.wake_with(&Waker::from(Arc::new(Unpark(thread::current()))));
                    match cancel {
                        Some(cancel) => cancel.park(delay),
                        None => thread::park_timeout(delay),
                    }
                    run.woke();
                }
                Turn::End(result) => return result,
            }
        }
    }
}
