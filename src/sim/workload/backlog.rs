//! Calls that would only stand far back in the rate limit's queue.
//!
//! A waiting call looks again every span, so playing out a queue of n takes about n² polls. Far from
//! the front, those polls change nothing. So a new call is first polled once the queue is short, and
//! since it keeps its age it is sent when it would have been.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::time::nanos;
use crate::{Now, Retrier, StopReason};

#[derive(Default)]
pub(super) struct Backlog(VecDeque<u32>);

impl Backlog {
    /// Holds a new call back, unless it needs to be polled now.
    pub(super) fn holds(&mut self, call: u32, retrier: &Retrier, now: Now) -> bool {
        let held = !self.0.is_empty() || is_crowded(retrier, now);
        self.0.extend(held.then_some(call));
        held
    }

    /// The oldest call, once the queue is short.
    pub(super) fn release(&mut self, retrier: &Retrier, now: Now) -> Option<u32> {
        if self.0.is_empty() || is_crowded(retrier, now) { None } else { self.0.pop_front() }
    }

    /// Every call, if a stop shows that the key is now turning calls away wherever they stand.
    pub(super) fn release_for(&mut self, stop: StopReason) -> VecDeque<u32> {
        match stop {
            StopReason::WaitTooLong | StopReason::QuotaExhausted => std::mem::take(&mut self.0),
            _ => VecDeque::new(),
        }
    }
}

/// When a call that has waited since `start` would next have looked.
pub(super) fn next_look(retrier: &Retrier, start: Duration, at: Duration) -> Duration {
    let span =
        retrier.policy().settings().rate_limits.first().copied().map_or(1, |limit| limit.span);
    start + Duration::from_nanos(nanos(at - start).next_multiple_of(span))
}

fn is_crowded(retrier: &Retrier, now: Now) -> bool {
    let policy = retrier.policy().settings();
    // A deadline or a breaker can end a call at any of its polls, so then all are played.
    policy.deadline.is_none()
        && policy.breaker.is_none()
        && policy
            .rate_limits
            .first()
            .copied()
            .is_some_and(|limit| retrier.usage(now).waiting >= 2 * (limit.amount as usize))
}
