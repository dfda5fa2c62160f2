//! One request's state machine, as users hold it.

use std::fmt;

use super::Machine;

use crate::base::step::Step;
use crate::base::time::Now;
use crate::client::Retrier;
use crate::reply::{Reply, ReplyError};

/// One request's state machine, from [`Retrier::call`]. The [crate docs](crate) show the loop.
///
/// Polling early, late or twice is harmless, and a send is granted once. Dropping a call frees its
/// place in the queue.
#[must_use = "a call sends nothing until it is polled"]
pub struct Call(pub(crate) Machine<Retrier>);

impl Call {
    /// What to do next. An ended call keeps its answer.
    ///
    /// An attempt whose timeout has run out is taken as [`TimedOut`](crate::Failure::TimedOut), so an event loop
    /// needs no timer of its own.
    #[inline(always)]
    pub fn poll(&mut self, now: Now) -> Step {
        self.0.poll(now)
    }

    /// Hands in what came of an attempt. Poll again for the decision.
    ///
    /// A response counts however late it is, unless a poll has already taken the attempt as timed out.
    ///
    /// # Errors
    /// If that attempt is not in flight, or the status is under 200. Nothing changes then.
    #[inline(always)]
    pub fn handle_reply(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<(), ReplyError> {
        self.0.handle(attempt, reply, now).map(drop)
    }

    /// Gives up, unless the call has already ended. It then stops as
    /// [`Cancelled`](crate::StopReason::Cancelled).
    pub fn cancel(&mut self, now: Now) {
        self.0.cancel(now);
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
