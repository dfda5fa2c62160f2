//! The loop's decisions, which the blocking and async drivers share. They only sleep and send.

use std::borrow::Cow;
use std::time::Duration;

use super::{AsReply, Attempt, Driver, Event, Failed, Stopped};
use crate::client::Machine;
use crate::{CallOptions, Failure, Now, Reply, Retrier, Step};

pub(super) enum Next<R, E> {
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
            call: Machine::new(driver.retrier.key_for(&options, now), options, now),
            last: None,
            clock,
            now,
            ended: false,
        }
    }

    pub(super) fn next(&mut self) -> Next<R, E> {
        let step = self.call.poll(self.now);
        let call = self.call.id();
        match step {
            Step::Send { attempt, timeout, body_idle, .. } => {
                // Closes the discarded response before its successor needs a connection.
                self.last = None;
                self.driver.report(&Event::Send { call, attempt });
                Next::Send(Attempt { number: attempt, timeout, body_idle })
            }
            Step::Wait { delay, is_new: false, .. } => Next::Sleep(delay),
            Step::Wait { delay, reason, expected, .. } => {
                let history = self.call.history();
                let answered = history.failure.is_none();
                let (status, tag) =
                    (history.status.filter(|_| answered), history.tag().filter(|_| answered));
                self.driver.report(&Event::Wait {
                    call,
                    attempt: self.call.attempts() + 1,
                    reason,
                    delay: expected,
                    status,
                    tag,
                });
                Next::Sleep(delay)
            }
            Step::Done => {
                self.ended = true;
                let (attempts, status) =
                    (self.call.attempts(), self.call.history().status.unwrap_or(0));
                self.driver.report(&Event::Done { call, attempts, status });
                let response = self.last.take().and_then(Result::ok);
                let response = response.expect("no rule can make a failure done");
                if let Some(charge) = self.call.charge()
                    && let Some(actual) = response.actual_cost()
                {
                    self.driver.retrier.correct_cost(charge, actual, self.now);
                }
                Next::End(Ok(response))
            }
            Step::Stop(stop) => {
                self.ended = true;
                self.driver.report(&Event::Stop(&stop));
                Next::End(Err(Stopped { stop, last: self.last.take() }))
            }
            Step::InFlight { .. } => unreachable!("every send is answered before the next poll"),
        }
    }

    pub(super) fn woke(&mut self) {
        self.now = (self.clock)();
    }

    /// Hands in what the attempt brought; `None` if the driver timed it out.
    pub(super) fn answer(&mut self, outcome: Option<Result<R, Failed<E>>>) {
        let reply = match &outcome {
            Some(Ok(response)) => match response.as_reply() {
                // An upgrade is the answer. Any other interim status leaves the outcome in doubt.
                Reply::Response { status: 101, .. } => Reply::status(200),
                Reply::Response { status: ..200, .. } => Failure::Interrupted.into(),
                reply => reply,
            },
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
            if let Step::Stop(stop) = self.call.poll(now) {
                self.driver.report(&Event::Stop(&stop));
            }
        }
    }
}
