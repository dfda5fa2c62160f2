//! A call's states, and the moves between them.

use std::borrow::Borrow;
use std::task::Waker;
use std::time::Duration;
use std::{fmt, mem};

use super::receipts::{BodySlot, Charge};
use super::retrier::Retrier;
use crate::base::history::History;
use crate::base::step::{Phase, Step};
use crate::base::stop::{Cause, Stop, StopReason};
use crate::base::time::{NEVER, Nanos, Now, Tick};
use crate::base::wait::WaitReason;
use crate::decide::{CallOptions, Feedback, Judge, Next, Resolved, may_follow_work};
use crate::key::{Blocked, Settlement, Ticket};
use crate::limits::Wait;
use crate::policy::Settings;
use crate::reply::advertised::Advertised;
use crate::reply::{Failure, Reply, ReplyError};

/// A call on a retrier that it owns or, to save a driver two atomic operations, borrows.
pub(crate) struct Machine<R: Borrow<Retrier>> {
    retrier: R,
    pub options: Resolved,
    ticket: Ticket,
    state: State,
    /// The latest time that this call has seen.
    clock: Tick,
    /// A bit for each reason that it has waited for since its last send.
    waited_for: u16,
    history: History,
}

#[derive(Debug)]
enum State {
    /// It goes as soon as the key allows.
    Due,
    /// Before a retry.
    Resting {
        until: Tick,
        reason: WaitReason,
    },
    InFlight {
        redirected: Option<u16>,
        has_left_origin: bool,
    },
    Done {
        is_capped: bool,
    },
    Stopped(Stop),
}

impl<R: Borrow<Retrier>> Machine<R> {
    #[inline(always)]
    pub(crate) fn new(retrier: R, options: CallOptions, now: Now) -> Self {
        Self {
            options: options.resolve(retrier.borrow().settings(), now.tick),
            retrier,
            ticket: Ticket::new(now.tick),
            state: State::Due,
            clock: now.tick,
            waited_for: 0,
            history: History::default(),
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, now: Now) -> Step {
        let now = now.advance(&mut self.clock);
        match &self.state {
            State::Done { .. } => Step::Done,
            State::Stopped(stop) => Step::Stop(stop.clone()),
            State::InFlight { .. } => self.poll_in_flight(now),
            &State::Resting { until, reason } if now.tick < until => {
                let left = until - now.tick;
                self.wait(Wait { reason, least: left, expected: left, delay: left })
            }
            State::Due | State::Resting { .. } => self.admit(now),
        }
    }

    pub(crate) fn wake_with(&mut self, waker: &Waker) {
        if self.ticket.held_by().is_some() && matches!(self.state, State::Due) {
            let waker = waker.clone();
            let registered = self.retrier.borrow().lock().wake_with(&mut self.ticket, waker);
            registered.map_or_else(Waker::wake, drop);
        }
    }

    pub(crate) fn redirected(&mut self, status: u16) {
        if let State::InFlight { redirected, .. } = &mut self.state {
            // The hop that says most of whether the request ran is kept.
            let outranks = |&earlier: &u16| may_follow_work(earlier) && status != 303;
            *redirected = redirected.filter(outranks).or(Some(status));
        }
    }

    /// Says that the attempt in flight has been redirected to another origin, whose reply neither
    /// holds nor teaches this one.
    pub(crate) fn left_origin(&mut self) {
        if let State::InFlight { has_left_origin, .. } = &mut self.state {
            *has_left_origin = true;
        }
    }

    /// Starts the timeout of the attempt in flight afresh, and returns the time that it then has,
    /// which ends no later than the deadline.
    pub(crate) fn restart_timeout(&mut self, now: Now) -> Nanos {
        let now = now.advance(&mut self.clock);
        let timeout = self.options.timeout(now.tick);
        if let (State::InFlight { .. }, permit) = (&self.state, &mut self.ticket.permit) {
            permit.timeout = (now.tick - permit.sent.tick).saturating_add(timeout);
            let retrier = self.retrier.borrow();
            retrier.lock().prolong(permit, &self.options.demand, retrier.settings());
        }
        timeout
    }

    pub(crate) fn handle(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<(), ReplyError> {
        reply.check_final()?;
        let (&State::InFlight { has_left_origin, .. }, true) =
            (&self.state, attempt == self.attempts())
        else {
            return Err(ReplyError::NotInFlight { attempt });
        };
        let now = now.advance(&mut self.clock);
        match reply {
            Reply::Response { status: status @ ..300, headers, .. }
                if !has_left_origin
                    && self.policy().is_plain_success(reply, self.options.routes) =>
            {
                self.history.record_response(status, &[], None);
                let advertised = self.policy().advertised(headers, now.unix);
                self.conclude(Next::Done, Feedback::DONE, &advertised, now);
            }
            _ => self.judge(reply, now),
        }
        Ok(())
    }

    pub(crate) fn cancel(&mut self, now: Now) {
        let now = now.advance(&mut self.clock);
        let retry_in = match &self.state {
            State::Done { .. } | State::Stopped(_) => return,
            State::InFlight { .. } => {
                (self.history.may_have_run, self.history.failure) = (true, None);
                self.policy().server_time_left(self.ticket.permit.sent, now)
            }
            _ => None,
        };
        drop(self.retrier.borrow().lock_at(now));
        self.release();
        self.stop(StopReason::Cancelled.retry_in(retry_in).held_by(self.ticket.held_by()));
    }

    pub(crate) fn id(&self) -> u64 {
        self.ticket.id
    }

    pub(crate) fn attempts(&self) -> u32 {
        self.ticket.sends
    }

    pub(crate) fn history(&self) -> &History {
        match &self.state {
            State::Stopped(stop) => stop.history(),
            _ => &self.history,
        }
    }

    pub(crate) fn body_slot(&self) -> Option<BodySlot> {
        let State::Done { is_capped: true, .. } = self.state else { return None };
        Some(BodySlot::new(
            self.retrier.borrow().clone(),
            (&self.options.demand).into(),
            self.body_idle(),
        ))
    }

    pub(crate) fn charge(&self) -> Option<Charge> {
        let (State::Done { .. }, cost @ 1..) = (&self.state, self.options.demand.cost) else {
            return None;
        };
        Some(Charge {
            key: self.retrier.borrow().label(),
            sent: self.ticket.permit.sent.tick,
            cost,
        })
    }

    pub(crate) fn policy(&self) -> &Settings {
        self.retrier.borrow().settings()
    }

    fn body_idle(&self) -> Nanos {
        self.policy().body_idle.unwrap_or(self.options.attempt_timeout)
    }

    #[inline(never)]
    fn poll_in_flight(&mut self, now: Now) -> Step {
        let permit = &self.ticket.permit;
        let elapsed = now.tick - permit.sent.tick;
        if elapsed >= permit.timeout {
            self.judge(Failure::TimedOut.into(), now);
            return self.poll(now);
        }
        let (phase, phase_ends) = match self.policy().server_deadline {
            None => (None, NEVER),
            Some(server) if elapsed < server.work_ends => (Some(Phase::Capture), server.work_ends),
            Some(server) if elapsed < server.classification_ends => {
                (Some(Phase::Classification), server.classification_ends)
            }
            Some(_) => (Some(Phase::Delivery), NEVER),
        };
        Step::InFlight {
            attempt: self.attempts(),
            phase,
            elapsed: Duration::from_nanos(elapsed),
            delay: Duration::from_nanos(phase_ends.min(permit.timeout) - elapsed),
        }
    }

    #[inline(never)]
    fn admit(&mut self, now: Now) -> Step {
        let retrier = self.retrier.borrow();
        let policy = retrier.settings();
        let mut old_waker = None;
        let mut key = retrier.lock();
        let now = key.advance(policy, now);
        if self.ticket.id == 0 {
            // If the caller's clock is behind the key's, time stood still: none of the deadline is used.
            let behind = now.tick - self.clock;
            self.options.deadline = self.options.deadline.saturating_add(behind);
            self.ticket.start += behind;
            self.ticket.id = key.next_call_id();
        }
        self.clock = now.tick;
        let admitted = key.admit(&mut self.ticket, &self.options, &mut old_waker, policy);
        if matches!(admitted, Err(Blocked::Stop(_))) && self.options.room_for(1, now.tick).is_none()
        {
            key.note_abandoned(&self.ticket);
        }
        drop(key);
        match admitted {
            Ok(()) => {
                let timeout = self.ticket.permit.timeout;
                (self.state, self.waited_for) =
                    (State::InFlight { redirected: None, has_left_origin: false }, 0);
                Step::Send {
                    attempt: self.ticket.sends,
                    timeout: Duration::from_nanos(timeout),
                    short_timeout: policy
                        .server_deadline
                        .is_some_and(|it| timeout < it.classification_ends),
                    body_idle: Duration::from_nanos(self.body_idle()),
                }
            }
            Err(Blocked::Wait(wait)) => {
                self.state = State::Due;
                self.wait(wait)
            }
            Err(Blocked::Stop(cause)) => Step::Stop(self.stop(cause)),
        }
    }

    fn wait(&mut self, wait: Wait) -> Step {
        let Wait { reason, expected, delay, .. } = wait;
        let bit = 1 << reason as u16;
        let is_new = self.waited_for & bit == 0 && !wait.is_asking();
        self.waited_for |= if is_new { bit } else { 0 };
        let (delay, expected) = (Duration::from_nanos(delay), Duration::from_nanos(expected));
        Step::Wait { delay, reason, expected, is_new }
    }

    /// The reply is read before the lock is taken, so that a large body holds up no other call.
    #[inline(never)]
    fn judge(&mut self, reply: Reply<'_>, now: Now) {
        let State::InFlight { redirected, has_left_origin } = self.state else { return };
        let (policy, options) = (self.retrier.borrow().settings(), &self.options);
        let (number, sent) = (self.ticket.sends, self.ticket.permit.sent);
        let attempt = Judge { policy, options, number, sent, now, redirected };
        let (next, feedback, advertised) = attempt.judge(reply, &mut self.history);
        // This origin did its part when it redirected the request.
        let (feedback, advertised) =
            if has_left_origin { (Feedback::DONE, &[][..]) } else { (feedback, &advertised[..]) };
        self.conclude(next, feedback, advertised, now);
    }

    /// Tells the key of a reply, and moves to the state that follows. It is inlined, with what it
    /// calls, so that a plain success gets a copy with no failure's branches.
    #[inline(always)]
    fn conclude(&mut self, next: Next, feedback: Feedback, advertised: &[Advertised], now: Now) {
        let retrier = self.retrier.borrow();
        let policy = retrier.settings();
        let mut key = retrier.lock();
        self.clock = key.advance(policy, now).tick;
        if feedback.failure == Some(Failure::TimedOut) && self.clock >= self.options.deadline {
            key.note_abandoned(&self.ticket);
        }
        let (permit, demand) = (&self.ticket.permit, &self.options.demand);
        key.settle(&self.ticket, &Settlement { permit, demand, feedback, advertised }, policy);
        let cause = match next {
            Next::Done => {
                let is_capped = key.is_capped(demand.scope);
                self.state = State::Done { is_capped };
                return;
            }
            Next::Retry { least, most, reason }
                if key.reserve_retry(&mut self.ticket, demand, feedback.outcome, policy) =>
            {
                let until = self.clock.saturating_add(key.draw(least, most));
                self.state = State::Resting { until: until.min(self.options.deadline), reason };
                return;
            }
            Next::Retry { least, .. } => StopReason::BudgetExhausted.retry_in(least),
            Next::Stop(cause) => cause,
        };
        drop(key);
        self.stop(cause);
    }

    fn stop(&mut self, cause: Cause) -> Stop {
        let stop = Stop::new(cause, self.id(), self.attempts(), mem::take(&mut self.history));
        self.state = State::Stopped(stop.clone());
        stop
    }

    /// Gives back the call's place in the queue, or gives up its send.
    fn release(&mut self) {
        let (retrier, policy) = (self.retrier.borrow(), self.policy());
        match &self.state {
            State::InFlight { .. } => {
                let mut key = retrier.lock();
                key.note_abandoned(&self.ticket);
                key.abandon(&self.ticket.permit, &self.options.demand, policy);
            }
            State::Due if self.ticket.held_by().is_some() => {
                let _old_waker = retrier.lock().leave(&self.ticket, policy);
            }
            _ => {}
        }
    }
}

impl<R: Borrow<Retrier>> Drop for Machine<R> {
    #[inline]
    fn drop(&mut self) {
        // A success is spared the call.
        if !matches!(self.state, State::Done { .. }) {
            self.release();
        }
    }
}

impl<R: Borrow<Retrier>> fmt::Debug for Machine<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("id", &self.id())
            .field("attempts", &self.attempts())
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
