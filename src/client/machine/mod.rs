//! A call's states, and the moves between them.
//!
//! The path of a success is forced inline, down to the key's checks, which takes a third off its cost.

#[cfg(feature = "fleet")]
mod gated;

use std::borrow::Borrow;
use std::fmt;
use std::mem;
use std::time::Duration;

use crate::base::history::History;
use crate::base::step::{Phase, Step, WaitReason};
use crate::base::stop::{Halt, Stop, StopReason};
use crate::base::time::{NEVER, Nanos, Now, Tick};
use crate::client::Retrier;
use crate::decide::{CallOptions, Terms};
use crate::decide::{Case, Ruling, Verdict};
use crate::key::{Flight, Refusal, Waiter};
use crate::policy::{Action, Settings};
use crate::reply::{Failure, Reply, ReplyError};

/// A call on a retrier that it owns or, to save a driver two atomic operations, borrows.
pub(crate) struct Machine<R: Borrow<Retrier>> {
    retrier: R,
    terms: Terms,
    state: State,
    /// The latest time that this call has seen.
    clock: Tick,
    attempts: u32,
    /// Whether its last retry took a token from the budget.
    took_token: bool,
    waiter: Waiter,
    history: History,
}

#[derive(Debug)]
enum State {
    /// Not polled yet.
    New,
    /// It goes as soon as the key allows.
    Due,
    /// Before a retry.
    Resting {
        until: Tick,
        reason: WaitReason,
    },
    InFlight(Flight),
    Done,
    Stopped(Stop),
}

impl<R: Borrow<Retrier>> Machine<R> {
    #[inline]
    pub(crate) fn new(retrier: R, options: CallOptions, now: Now) -> Self {
        Self {
            terms: options.terms(retrier.borrow().policy().settings(), now.tick),
            retrier,
            state: State::New,
            clock: now.tick,
            attempts: 0,
            took_token: false,
            waiter: Waiter::new(now.tick),
            history: History::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, now: Now) -> Step {
        let now = now.advance(&mut self.clock);
        if let Some(step) = self.settled_step(now) {
            return step;
        }
        match self.admit(now, true) {
            Ok(()) => self.send_step(),
            Err(refusal) => self.refused(refusal),
        }
    }

    pub(crate) fn cancel(&mut self, now: Now) {
        let now = now.advance(&mut self.clock);
        let retry_in = match &self.state {
            State::Done | State::Stopped(_) => return,
            State::InFlight(flight) => {
                (self.history.may_have_run, self.history.failure) = (true, None);
                self.case(flight, now).server_time_left()
            }
            _ => None,
        };
        self.release();
        self.stop(StopReason::Cancelled.retry_in(retry_in));
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.attempts
    }

    pub(crate) fn history(&self) -> &History {
        match &self.state {
            State::Stopped(stop) => stop.history(),
            _ => &self.history,
        }
    }

    #[inline]
    fn policy(&self) -> &Settings {
        self.retrier.borrow().policy().settings()
    }

    fn case(&self, flight: &Flight, now: Now) -> Case<'_> {
        let (terms, attempt, sent) = (&self.terms, self.attempts, flight.receipt.sent);
        Case { policy: self.policy(), terms, attempt, sent, now }
    }

    /// The next step, unless it depends on the key.
    #[inline(always)]
    fn settled_step(&mut self, now: Now) -> Option<Step> {
        if let State::InFlight(flight) = self.state
            && now.tick - flight.receipt.sent.tick >= flight.timeout
        {
            self.judge(&flight, Failure::TimedOut.into(), now);
        }
        match &self.state {
            State::Done => Some(Step::Done),
            State::Stopped(stop) => Some(Step::Stop(stop.clone())),
            State::InFlight(flight) => Some(self.in_flight_step(flight, now.tick)),
            &State::Resting { until, reason } if now.tick < until => {
                Some(wait(until - now.tick, reason))
            }
            State::New | State::Due | State::Resting { .. } => None,
        }
    }

    #[cold]
    fn in_flight_step(&self, flight: &Flight, now: Tick) -> Step {
        let elapsed = now - flight.receipt.sent.tick;
        let (phase, phase_ends) = match self.policy().server_deadline {
            None => (None, NEVER),
            Some(server) if elapsed < server.work_ends => (Some(Phase::Capture), server.work_ends),
            Some(server) if elapsed < server.classification_ends => {
                (Some(Phase::Classification), server.classification_ends)
            }
            Some(_) => (Some(Phase::Delivery), NEVER),
        };
        let delay = Duration::from_nanos(phase_ends.min(flight.timeout) - elapsed);
        Step::InFlight {
            attempt: self.attempts,
            phase,
            elapsed: Duration::from_nanos(elapsed),
            delay,
        }
    }

    /// Asks the key. If it agrees, takes the send or, without `take`, only keeps the call's place.
    #[inline(always)]
    fn admit(&mut self, now: Now, take: bool) -> Result<(), Refusal> {
        let key = &mut *self.retrier.borrow().lock();
        let now = now.advance(&mut key.clock);
        if matches!(self.state, State::New) {
            // If the caller's clock is behind the key's, time stood still: none of the deadline is used.
            let behind = now.tick - self.clock;
            self.terms.deadline = self.terms.deadline.saturating_add(behind);
            self.waiter.place.age.start += behind;
            self.waiter.place.age.serial = key.counters.calls;
            key.counters.calls += 1;
        }
        (self.clock, self.state) = (now.tick, State::Due);
        key.check(self.retrier.borrow().policy().settings(), &self.terms, &mut self.waiter, now)?;
        if take {
            self.attempts += 1;
            self.state = State::InFlight(key.send(
                &mut self.waiter,
                self.attempts,
                self.terms.timeout(now.tick),
                now,
            ));
        } else {
            key.hold(&mut self.waiter, now.tick);
        }
        Ok(())
    }

    #[inline]
    fn send_step(&self) -> Step {
        let timeout = self.terms.timeout(self.clock);
        let short_timeout = self
            .policy()
            .server_deadline
            .is_some_and(|server| timeout < server.classification_ends);
        Step::Send { attempt: self.attempts, timeout: Duration::from_nanos(timeout), short_timeout }
    }

    #[cold]
    fn refused(&mut self, refusal: Refusal) -> Step {
        match refusal {
            Refusal::Wait(delay, reason) => wait(delay, reason),
            Refusal::Stop(halt) => Step::Stop(self.stop(halt)),
        }
    }

    #[inline(always)]
    pub(crate) fn handle(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<Ruling, ReplyError> {
        reply.check_final()?;
        let (State::InFlight(flight), true) = (&self.state, attempt == self.attempts) else {
            return Err(ReplyError::NotInFlight { attempt });
        };
        let now = now.advance(&mut self.clock);
        if !self.policy().is_plain_success(reply, self.terms.routes) {
            let flight = *flight;
            return Ok(self.judge(&flight, reply, now));
        }
        reply.record(&mut self.history, None);
        if flight.receipt.probe.is_some() || !self.retrier.borrow().is_at_rest() {
            let flight = *flight;
            self.conclude(&flight, &Ruling::DONE, now);
        }
        self.state = State::Done;
        Ok(Ruling::DONE)
    }

    #[inline(never)]
    fn judge(&mut self, flight: &Flight, reply: Reply<'_>, now: Now) -> Ruling {
        // The reply is read before the lock is taken, so that a large body holds up no other call.
        let meaning = self
            .policy()
            .interpret(reply, crate::policy::Context { wall: now.unix, ..Default::default() });
        let ruling = self.case(flight, now).rule(&meaning, reply.failure());
        reply.record(&mut self.history, meaning.tag.as_deref());
        self.history.may_have_run |= ruling.may_have_run();
        self.conclude(flight, &ruling, now);
        ruling
    }

    /// Tells the key of a reply, and moves to the state that follows.
    #[inline(always)]
    fn conclude(&mut self, flight: &Flight, ruling: &Ruling, now: Now) {
        let retrier = self.retrier.borrow();
        let mut guard = retrier.lock();
        let key = &mut *guard;
        let now = now.advance(&mut key.clock);
        self.clock = now.tick;
        key.settle(flight, ruling, self.took_token, now);
        let halt = match ruling.verdict {
            Verdict::Done => {
                self.state = State::Done;
                None
            }
            Verdict::Stop(halt) => Some(halt),
            Verdict::Retry { least, most, reason } => {
                let budget = key.budget.as_mut().filter(|_| ruling.action != Action::Throttle);
                self.took_token = budget.is_some();
                if budget.is_none_or(|budget| budget.take(now.tick)) {
                    let until = now.tick.saturating_add(key.jitter.between(least, most));
                    self.state = State::Resting { until, reason };
                    None
                } else {
                    Some(StopReason::BudgetExhausted.retry_in(least))
                }
            }
        };
        retrier.note_rest(key);
        drop(guard);
        if let Some(halt) = halt {
            self.stop(halt);
        }
    }

    #[cold]
    fn stop(&mut self, halt: Halt) -> Stop {
        let stop = Stop::new(halt, self.attempts, mem::take(&mut self.history));
        self.state = State::Stopped(stop.clone());
        stop
    }

    /// Gives back the call's place in the queue, or its trial of the breaker.
    fn release(&mut self) {
        if self.waiter.place.is_held() {
            self.retrier.borrow().lock().queue.leave(&mut self.waiter.place);
        } else if let State::InFlight(flight) = &self.state
            && let Some(breaker) = &mut self.retrier.borrow().lock().breaker
        {
            breaker.abandon(flight.generation);
        }
    }
}

fn wait(delay: Nanos, reason: WaitReason) -> Step {
    Step::Wait { delay: Duration::from_nanos(delay), reason }
}

impl<R: Borrow<Retrier>> Drop for Machine<R> {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.state, State::Done) {
            self.release();
        }
    }
}

impl<R: Borrow<Retrier>> fmt::Debug for Machine<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("attempts", &self.attempts)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
