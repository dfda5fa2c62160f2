//! What `Driver::run` and `Driver::run_async` share. They only sleep and send.

use std::borrow::Cow;
use std::time::Duration;

use super::handle::Driver;
use super::outcome::{AsReply, Attempt, Failed, Stopped};
use crate::attempt::as_final;
use crate::client::Machine;
use crate::{CallOptions, Failure, Now, Retrier, Step};

pub(super) enum Turn<R, E> {
    Send(Attempt),
    /// For so long, or until woken.
    Sleep(Duration),
    End(Result<R, Stopped<R, E>>),
}

/// One call under a driver.
pub(super) struct Run<'d, R, E> {
    driver: &'d Driver,
    pub call: Machine<Cow<'d, Retrier>>,
    last: Option<Result<R, E>>,
    clock: fn() -> Now,
    /// The latest reading, taken when the call started or a send or a sleep ended.
    now: Now,
    ended: bool,
}

impl<'d, R: AsReply, E> Run<'d, R, E> {
    pub(super) fn new(driver: &'d Driver, options: CallOptions, clock: fn() -> Now) -> Self {
        let now = clock();
        Self {
            driver,
            call: Machine::new(driver.retrier().key_for(&options, now), options, now),
            last: None,
            clock,
            now,
            ended: false,
        }
    }

    pub(super) fn next(&mut self) -> Turn<R, E> {
        let step = self.call.poll(self.now);
        self.driver.report_step(&self.call, &step);
        match step {
            Step::Send { attempt, timeout, body_idle, .. } => {
                // Closes the discarded response before its successor needs a connection.
                self.last = None;
                Turn::Send(Attempt { number: attempt, timeout, body_idle })
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => Turn::Sleep(delay),
            Step::Done => {
                self.ended = true;
                let response = self.last.take().and_then(Result::ok);
                let response = response.expect("no rule can make a failure done");
                if let Some(charge) = self.call.charge()
                    && let Some(actual) = response.actual_cost()
                {
                    self.driver.retrier().correct_cost(charge, actual, self.now);
                }
                Turn::End(Ok(response))
            }
            Step::Stop(stop) => {
                self.ended = true;
                Turn::End(Err(Stopped { stop, last: self.last.take() }))
            }
        }
    }

    pub(super) fn woke(&mut self) {
        self.now = (self.clock)();
    }

    /// Hands in what the attempt brought; `None` if the driver timed it out.
    pub(super) fn answer(&mut self, outcome: Option<Result<R, Failed<E>>>) {
        let reply = match &outcome {
            Some(Ok(response)) => as_final(response.as_reply()),
            Some(Err(failed)) => failed.failure.into(),
            None => Failure::TimedOut.into(),
        };
        self.woke();
        // Refused only by a call that was cancelled in flight, which has its answer.
        let _ = self.call.handle(self.call.attempts(), reply, self.now);
        self.last = outcome.map(|outcome| outcome.map_err(|failed| failed.error));
    }

    pub(super) fn cancel(&mut self) {
        self.call.cancel((self.clock)());
    }
}

/// A dropped future is a cancelled call, and the hook hears of it.
impl<R, E> Drop for Run<'_, R, E> {
    fn drop(&mut self) {
        if !self.ended && !std::thread::panicking() {
            let now = (self.clock)();
            self.call.cancel(now);
            let step = self.call.poll(now);
            self.driver.report_step(&self.call, &step);
        }
    }
}
