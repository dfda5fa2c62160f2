//! The driver for tokio.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::clock::tokio_now;
use super::handle::Driver;
use super::outcome::{AsReply, Attempt, Failed, Stopped};
use super::run::{Run, Turn};
use crate::CallOptions;

impl Driver {
    /// Runs one call on tokio: `send` makes a future for each attempt, which is dropped when the
    /// attempt's timeout runs out. Dropping this future cancels the call.
    ///
    /// It follows tokio's clock, so a test can pause time.
    ///
    /// # Errors
    /// If the call stops. The error holds the last response, or the client's own error.
    ///
    /// ```
    /// use redial::CallOptions;
    /// use redial::driver::{Driver, Failed};
    ///
    /// # tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
    /// let send = |_attempt| async { Ok::<_, Failed<std::io::Error>>((200, (), "hello")) };
    /// let (_, _, body) = Driver::default().run_async(CallOptions::new(), send).await?;
    /// assert_eq!(body, "hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn run_async<R: AsReply, E, F>(
        &self,
        options: CallOptions,
        mut send: impl FnMut(Attempt) -> F,
    ) -> Result<R, Stopped<R, E>>
    where
        F: Future<Output = Result<R, Failed<E>>>,
    {
        let mut run = Run::new(self, options, tokio_now);
        loop {
            match run.next() {
                Turn::Send(attempt) => {
                    let outcome = timeout(attempt.timeout, send(attempt)).await;
                    run.answer(outcome.ok());
                }
                Turn::Sleep(delay) => {
                    sleep(delay, |waker| run.call.wake_with(waker)).await;
                    run.woke();
                }
                Turn::End(end) => return end,
            }
        }
    }
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Sleeps for `delay`, or until the waker that `register` is given is woken. Other polls of the
/// task, which `join_all` makes many of, don't reach the call.
pub(super) async fn sleep(delay: Duration, register: impl FnOnce(&Waker)) {
    let woken = Arc::new(Woken(Notify::new()));
    register(&Arc::clone(&woken).into());
    let _ = timeout(delay, woken.0.notified()).await;
}
