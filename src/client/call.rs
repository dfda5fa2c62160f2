//! One request's state machine, as users hold it.

use std::fmt;
use std::task::Waker;

use super::machine::Machine;
use super::receipts::{BodySlot, Charge};
use super::retrier::Retrier;
use crate::base::step::Step;
use crate::base::time::Now;
use crate::decide::CallOptions;
use crate::reply::{Reply, ReplyError};

/// One request's state machine, from [`Retrier::call`]. The [crate docs](crate) show the loop.
///
/// Polling early, late or twice is harmless, and a send is granted once. Dropping a call frees its
/// place in the queue.
#[must_use = "a call sends nothing until it is polled"]
pub struct Call(pub(crate) Machine<Retrier>);

impl Retrier {
    /// Starts a call. Its deadline and its age in the queue run from `now`.
    #[inline]
    pub fn call(&self, options: CallOptions, now: Now) -> Call {
        Call(Machine::new(self.key_for(&options, now).into_owned(), options, now))
    }
}

impl Call {
    /// What to do next. An ended call keeps its answer.
    ///
    /// An attempt whose timeout has run out is taken as [`TimedOut`](crate::Failure::TimedOut), so an event loop
    /// needs no timer of its own.
    #[inline]
    pub fn poll(&mut self, now: Now) -> Step {
        self.0.poll(now)
    }

    /// After a [`Step::Wait`], asks to be woken when the call should be polled before its `delay`
    /// is over. If that is so already, the waker is woken at once, so no wake is lost.
    ///
    /// Call it after every wait, or after none. Without it a call still ends, but it polls more
    /// often and may find its turn late. The waker runs on whichever thread frees the turn, with no
    /// lock held.
    pub fn wake_with(&mut self, waker: &Waker) {
        self.0.wake_with(waker);
    }

    /// Says that the attempt in flight has followed a redirect of this status; pass 303 if it is not
    /// known. After any but a 307 or 308, a request that is not idempotent is never sent again.
    pub fn redirected(&mut self, status: u16) {
        self.0.redirected(status);
    }

    /// Hands in what came of an attempt. Poll again for the decision.
    ///
    /// A response counts however late it is, unless a poll has already taken the attempt as timed out.
    ///
    /// # Errors
    /// If that attempt is not in flight, or the status is under 200. Nothing changes then.
    pub fn handle_reply(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<(), ReplyError> {
        self.0.handle(attempt, reply, now)
    }

    /// Gives up, unless the call has already ended. It then stops as
    /// [`Cancelled`](crate::StopReason::Cancelled).
    pub fn cancel(&mut self, now: Now) {
        self.0.cancel(now);
    }

    /// Tells a retrier's calls apart in logs. It is given at the first poll, and is 0 before that.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// For a call that is done, and whose body is still to be read. `None` unless there is a cap on
    /// calls in flight.
    pub fn body_slot(&self) -> Option<BodySlot> {
        self.0.body_slot()
    }

    /// What a call that is done was charged, if it has a cost.
    pub fn charge(&self) -> Option<Charge> {
        self.0.charge()
    }

    /// How many sends have been granted.
    pub fn attempts(&self) -> u32 {
        self.0.attempts()
    }

    /// The status of the last response, if any attempt brought one.
    pub fn status(&self) -> Option<u16> {
        self.0.history().status
    }

    /// The tag of the last response.
    pub fn tag(&self) -> Option<&str> {
        self.0.history().tag()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
