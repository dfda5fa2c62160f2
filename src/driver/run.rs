//! The loop's decisions, which the blocking and async drivers share. They only sleep and send.

use std::time::Duration;

#[cfg(feature = "fleet")]
use super::fleet::{Answer, Job, Passage};
use super::{AsReply, Attempt, Driver, Event, Failed, Stopped};
use crate::client::Machine;
use crate::{CallOptions, Failure, Now, Reply, Retrier, Step};

pub(super) enum Next<R, E> {
    Send(Attempt),
    Sleep(Duration),
    #[cfg(feature = "fleet")]
    Consult(Job),
    End(Result<R, Stopped<R, E>>),
}

/// One call under a driver.
pub(super) struct Run<'d, R, E> {
    driver: &'d Driver,
    call: Machine<&'d Retrier>,
    last: Option<Result<R, E>>,
    clock: fn() -> Now,
    /// The latest reading, taken when the call started or a send or a sleep ended.
    now: Now,
    ended: bool,
    #[cfg(feature = "fleet")]
    passage: Option<Box<Passage>>,
}

impl<'d, R: AsReply, E> Run<'d, R, E> {
    #[inline(always)]
    pub(super) fn new(driver: &'d Driver, options: CallOptions, clock: fn() -> Now) -> Self {
        let now = clock();
        Self {
            driver,
            call: Machine::new(&driver.retrier, options, now),
            last: None,
            clock,
            now,
            ended: false,
            #[cfg(feature = "fleet")]
            passage: driver.gate.as_ref().map(|_| Box::default()),
        }
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Next<R, E> {
        #[cfg(feature = "fleet")]
        if let Some(passage) = &mut self.passage {
            return passage
                .poll(&mut self.call, self.now)
                .map_or_else(Next::Consult, |step| self.follow(step));
        }
        let step = self.call.poll(self.now);
        self.follow(step)
    }

    #[inline(always)]
    fn follow(&mut self, step: Step) -> Next<R, E> {
        match step {
            Step::Send { attempt, timeout, .. } => {
                // Closes the discarded response before its successor needs a connection.
                self.last = None;
                Next::Send(Attempt { number: attempt, timeout })
            }
            Step::Wait { delay, reason } => {
                let history = self.call.history();
                let answered = history.failure.is_none();
                let (status, tag) =
                    (history.status.filter(|_| answered), history.tag().filter(|_| answered));
                self.driver.report(&Event::Wait {
                    attempt: self.call.attempts() + 1,
                    reason,
                    delay,
                    status,
                    tag,
                });
                Next::Sleep(delay)
            }
            Step::Done => {
                self.ended = true;
                let response = self.last.take().and_then(Result::ok);
                Next::End(Ok(response.expect("no rule can make a failure done")))
            }
            Step::Stop(stop) => {
                self.ended = true;
                self.driver.report(&Event::Stop(&stop));
                Next::End(Err(Stopped { stop, last: self.last.take() }))
            }
            Step::InFlight { .. } => unreachable!("every send is answered before the next poll"),
        }
    }

    #[inline]
    pub(super) fn woke(&mut self) {
        self.now = (self.clock)();
    }

    #[cfg(feature = "fleet")]
    pub(super) fn consulted(&mut self, job: Job, answer: Answer) {
        self.woke();
        if let Some(passage) = &mut self.passage {
            passage.hear(job, answer);
        }
    }

    /// Hands in what the attempt brought; `None` if the driver timed it out.
    #[inline(always)]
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
        // Nothing about a success depends on when it came.
        if !self.driver.retrier.policy().settings().is_plain_success(reply, 0) {
            self.woke();
        }
        // Refused only by a call that was cancelled in flight, which has its answer.
        let _ruling = self.call.handle(self.call.attempts(), reply, self.now);
        #[cfg(feature = "fleet")]
        if let (Some(passage), Ok(ruling)) = (&mut self.passage, _ruling) {
            passage.settle(ruling);
        }
        self.last = outcome.map(|outcome| outcome.map_err(|failed| failed.error));
    }

    pub(super) fn cancel(&mut self) {
        self.call.cancel((self.clock)());
    }
}

/// A dropped future is a cancelled call, and the hook hears of it.
impl<R, E> Drop for Run<'_, R, E> {
    #[inline]
    fn drop(&mut self) {
        if !self.ended && !std::thread::panicking() {
            #[cfg(feature = "fleet")]
            if let Some(news) = self.passage.as_mut().and_then(|passage| passage.news.take()) {
                self.driver.tell(news);
            }
            let now = (self.clock)();
            self.call.cancel(now);
            if let Step::Stop(stop) = self.call.poll(now) {
                self.driver.report(&Event::Stop(&stop));
            }
        }
    }
}
