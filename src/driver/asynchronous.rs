//! The driver for tokio. The reqwest and tower drivers run on it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::run::{Next, Run};
use super::{AsReply, Attempt, Driver, Failed, Stopped, clock};
use crate::{CallOptions, Now};

pub(super) type Peek<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Hands in an attempt's outcome when dropped. So a 429 pauses the key even if the caller gives up
/// while its body is being read.
struct Arrival<'r, 'd, R: AsReply, E> {
    outcome: Option<Result<R, Failed<E>>>,
    run: &'r mut Run<'d, R, E>,
}

impl<R: AsReply, E> Drop for Arrival<'_, '_, R, E> {
    fn drop(&mut self) {
        self.run.answer(self.outcome.take());
    }
}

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
        self.drive(
            options,
            |_| None,
            |attempt| {
                let timed = tokio::time::timeout(attempt.timeout, send(attempt));
                async { timed.await.ok() }
            },
        )
        .await
    }

    /// The loop, for a `send` that keeps to the timeout itself and yields `None` when it runs out.
    /// `peek` reads whatever more of a response the decision needs.
    pub(super) async fn drive<R: AsReply, E, F>(
        &self,
        options: CallOptions,
        peek: fn(&mut R) -> Option<Peek<'_>>,
        mut send: impl FnMut(Attempt) -> F,
    ) -> Result<R, Stopped<R, E>>
    where
        F: Future<Output = Option<Result<R, Failed<E>>>>,
    {
        let mut run = Run::new(self, options, tokio_now);
        loop {
            match run.next() {
                Next::Send(attempt) => {
                    let mut arrival = Arrival { outcome: send(attempt).await, run: &mut run };
                    if let Some(Ok(response)) = &mut arrival.outcome
                        && let Some(reading) = peek(response)
                    {
                        reading.await;
                    }
                }
                Next::Sleep(delay) => {
                    sleep(delay, |waker| run.call.wake_with(waker)).await;
                    run.woke();
                }
                Next::End(result) => return result,
            }
        }
    }
}

/// Passes a wake on to a task, and remembers it.
struct Alarm {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

/// Sleeps for `delay`, or until the waker that `register` is given is woken. Other polls of the
/// task, which `join_all` makes many of, don't reach the call.
async fn sleep(delay: Duration, mut register: impl FnMut(&Waker)) {
    let (mut timer, mut alarm) = (pin!(tokio::time::sleep(delay)), None::<Arc<Alarm>>);
    poll_fn(|cx| {
        let is_current = |alarm: &Arc<Alarm>| alarm.task.will_wake(cx.waker());
        if alarm.as_ref().is_some_and(|alarm| alarm.has_rung.load(Ordering::Acquire)) {
            return Poll::Ready(());
        }
        if !alarm.as_ref().is_some_and(is_current) {
            let fresh = Arc::new(Alarm { has_rung: false.into(), task: cx.waker().clone() });
            register(&alarm.insert(fresh).clone().into());
        }
        timer.as_mut().poll(cx)
    })
    .await;
}

fn tokio_now() -> Now {
    clock::at(tokio::time::Instant::now().into_std())
}
