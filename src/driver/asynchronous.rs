//! The driver for tokio. The reqwest and tower drivers run on it.

use std::pin::Pin;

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
                    tokio::time::sleep(delay).await;
                    run.woke();
                }
                #[cfg(feature = "fleet")]
                Next::Consult(job) => run.consulted(job, self.consult_async(job).await),
                Next::End(result) => return result,
            }
        }
    }
}

fn tokio_now() -> Now {
    clock::at(tokio::time::Instant::now().into_std())
}
