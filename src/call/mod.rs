//! One request's state machine.

#[cfg(feature = "fleet")]
mod gated;

use std::fmt;
use std::mem;
use std::time::Duration;

use crate::history::History;
use crate::key::{Flight, Key, Refusal, Waiter};
use crate::options::{CallOptions, Terms};
use crate::policy::{Action, Settings};
use crate::reply::{Failure, Reply, ReplyError};
use crate::retrier::Retrier;
use crate::ruling::{Case, Ruling, Verdict};
use crate::step::{Phase, Step, WaitReason};
use crate::stop::{Halt, Stop, StopReason};
use crate::time::{NEVER, Nanos, Now, Tick};

/// One request's state machine, from [`Retrier::call`]. The [crate docs](crate) show the loop.
///
/// Polling early, late or twice is harmless, and a send is granted once. Dropping a call frees its
/// place in the queue.
#[must_use = "a call sends nothing until it is polled"]
pub struct Call {
    retrier: Retrier,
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

impl Call {
    #[inline]
    pub(crate) fn new(retrier: Retrier, options: CallOptions, now: Now) -> Self {
        Self {
            terms: options.terms(retrier.policy().settings(), now.tick),
            retrier,
            state: State::New,
            clock: now.tick,
            attempts: 0,
            took_token: false,
            waiter: Waiter::new(now.tick),
            history: History::default(),
        }
    }

    /// What to do next. An ended call keeps its answer.
    ///
    /// An attempt whose timeout has run out is taken as [`Failure::TimedOut`], so an event loop
    /// needs no timer of its own.
    #[inline]
    pub fn poll(&mut self, now: Now) -> Step {
        let now = now.advance(&mut self.clock);
        self.settled_step(now).unwrap_or_else(|| match self.admit(now, true) {
            Ok(()) => self.send_step(),
            Err(refusal) => self.refused(refusal),
        })
    }

    /// Hands in what came of an attempt. Poll again for the decision.
    ///
    /// A response counts however late it is, unless a poll has already taken the attempt as timed out.
    ///
    /// # Errors
    /// If that attempt is not in flight, or the status is under 200. Nothing changes then.
    #[inline]
    pub fn handle_reply(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<(), ReplyError> {
        self.handle(attempt, reply, now).map(drop)
    }

    /// Gives up, unless the call has already ended. It then stops as [`StopReason::Cancelled`].
    pub fn cancel(&mut self, now: Now) {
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

    /// How many sends have been granted.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The status of the last response, if any attempt brought one.
    pub fn status(&self) -> Option<u16> {
        self.history().status
    }

    /// The tag of the last response.
    pub fn tag(&self) -> Option<&str> {
        self.history().tag()
    }

    pub(crate) fn history(&self) -> &History {
        match &self.state {
            State::Stopped(stop) => stop.history(),
            _ => &self.history,
        }
    }

    #[inline]
    fn policy(&self) -> &Settings {
        self.retrier.policy().settings()
    }

    fn case(&self, flight: &Flight, now: Now) -> Case<'_> {
        let (terms, attempt, sent) = (&self.terms, self.attempts, flight.receipt.sent);
        Case { policy: self.policy(), terms, attempt, sent, now }
    }

    /// The next step, unless it depends on the key.
    #[inline]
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
    #[inline]
    fn admit(&mut self, now: Now, take: bool) -> Result<(), Refusal> {
        let key = &mut *self.retrier.lock();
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
        key.check(self.retrier.policy().settings(), &self.terms, &mut self.waiter, now)?;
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

    fn refused(&mut self, refusal: Refusal) -> Step {
        match refusal {
            Refusal::Wait(delay, reason) => wait(delay, reason),
            Refusal::Stop(halt) => Step::Stop(self.stop(halt)),
        }
    }

    #[inline]
    pub(crate) fn handle(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<Ruling, ReplyError> {
        reply.check_final()?;
        let (&State::InFlight(flight), true) = (&self.state, attempt == self.attempts) else {
            return Err(ReplyError::NotInFlight { attempt });
        };
        let now = now.advance(&mut self.clock);
        if !self.policy().is_plain_success(reply) {
            return Ok(self.judge(&flight, reply, now));
        }
        self.history.record(reply, None);
        if flight.receipt.probe.is_some() || !self.retrier.is_at_rest() {
            self.conclude(&flight, &Ruling::DONE, now);
        }
        self.state = State::Done;
        Ok(Ruling::DONE)
    }

    fn judge(&mut self, flight: &Flight, reply: Reply<'_>, now: Now) -> Ruling {
        // The reply is read before the lock is taken, so that a large body holds up no other call.
        let meaning = self.policy().interpret(reply, now.unix);
        let ruling = self.case(flight, now).rule(&meaning, reply.failure());
        self.history.record(reply, meaning.tag.as_deref());
        self.history.may_have_run |= ruling.may_have_run();
        self.conclude(flight, &ruling, now);
        ruling
    }

    fn conclude(&mut self, flight: &Flight, ruling: &Ruling, now: Now) {
        match self.settle(flight, ruling, now) {
            Ok(state) => self.state = state,
            Err(halt) => drop(self.stop(halt)),
        }
    }

    /// Tells the key of a reply, and works out the state that follows.
    fn settle(&mut self, flight: &Flight, ruling: &Ruling, now: Now) -> Result<State, Halt> {
        let key: &mut Key = &mut self.retrier.lock();
        let now = now.advance(&mut key.clock);
        self.clock = now.tick;
        key.settle(flight, ruling, self.took_token, now);
        let next = match ruling.verdict {
            Verdict::Done => Ok(State::Done),
            Verdict::Stop(halt) => Err(halt),
            Verdict::Retry { least, most, reason } => {
                let budget = key.budget.as_mut().filter(|_| ruling.action != Action::Throttle);
                self.took_token = budget.is_some();
                if budget.is_none_or(|budget| budget.take(now.tick)) {
                    Ok(State::Resting {
                        until: now.tick.saturating_add(key.jitter.between(least, most)),
                        reason,
                    })
                } else {
                    Err(StopReason::BudgetExhausted.retry_in(least))
                }
            }
        };
        self.retrier.note_rest(key);
        next
    }

    fn stop(&mut self, halt: Halt) -> Stop {
        let stop = Stop::new(halt, self.attempts, mem::take(&mut self.history));
        self.state = State::Stopped(stop.clone());
        stop
    }

    /// Gives back the call's place in the queue, or its trial of the breaker.
    #[inline]
    fn release(&mut self) {
        if self.waiter.place.is_held() {
            self.retrier.lock().queue.leave(&mut self.waiter.place);
        } else if let State::InFlight(flight) = &self.state
            && let Some(breaker) = &mut self.retrier.lock().breaker
        {
            breaker.abandon(flight.generation);
        }
    }
}

fn wait(delay: Nanos, reason: WaitReason) -> Step {
    Step::Wait { delay: Duration::from_nanos(delay), reason }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("attempts", &self.attempts)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
