//! The driver for tokio.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::clock::tokio_now;
use super::run::{Run, Turn};
use super::{AsReply, Attempt, Driver, Failed, Stopped};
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
                    let outcome = tokio::time::timeout(attempt.timeout, send(attempt)).await;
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

/// Passes a wake on to a task, and remembers it.
struct WakeFlag {
    is_woken: AtomicBool,
    task: Waker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

/// Sleeps for `delay`, or until the waker that `register` is given is woken. Other polls of the
/// task, which `join_all` makes many of, don't reach the call.
pub(super) async fn sleep(delay: Duration, mut register: impl FnMut(&Waker)) {
    let (mut timer, mut flag) = (pin!(tokio::time::sleep(delay)), None::<Arc<WakeFlag>>);
    poll_fn(|cx| {
        let is_current = |flag: &Arc<WakeFlag>| flag.task.will_wake(cx.waker());
        if flag.as_ref().is_some_and(|flag| flag.is_woken.load(Ordering::Acquire)) {
            return Poll::Ready(());
        }
        if !flag.as_ref().is_some_and(is_current) {
            let fresh = Arc::new(WakeFlag { is_woken: false.into(), task: cx.waker().clone() });
            register(&flag.insert(fresh).clone().into());
        }
        timer.as_mut().poll(cx)
    })
    .await;
}
