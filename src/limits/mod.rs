//! The limits that a policy or a server states. Each is a plain value with no lock of its own, which
//! says how long a [`Load`] must wait, and takes a send once all of them agree.

mod advertised;
mod breaker;
mod budget;
mod counter;
mod flights;
mod month;
mod pause;
mod rate;

use std::iter::Sum;
use std::ops::{Add, Sub};

pub(crate) use advertised::{AdvertisedLimits, Tally};
pub(crate) use breaker::Breaker;
pub(crate) use budget::Budget;
pub(crate) use counter::{Answered, Counter};
pub(crate) use flights::{Flights, Owner, Slot};
pub(crate) use month::Month;
pub(crate) use pause::Pause;
pub(crate) use rate::{Rate, Spending};

use crate::base::stop::{Cause, StopReason};
use crate::base::time::{MILLISECOND, Nanos};
use crate::base::wait::WaitReason;
use crate::reply::advertised::Unit;

/// Calls on this many different routes are taken to share what they all meet.
pub(crate) const MANY_ROUTES: usize = 4;

/// What asking a fleet for a send is expected to take.
pub(crate) const ASKING: Nanos = 50 * MILLISECOND;

/// Some sends, and what they cost together. Sums wrap, so that a difference of totals is right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Load {
    pub calls: u64,
    pub cost: u64,
}

impl Load {
    /// Above any limit, and so far under `u64::MAX` that no queue's sum wraps.
    pub(crate) const MAX_COST: u64 = 1 << 36;

    pub(crate) fn one(cost: u64) -> Self {
        Self { calls: 1, cost: cost.min(Self::MAX_COST) }
    }

    pub(crate) fn counted_in(self, unit: Unit) -> u64 {
        if unit == Unit::Cost { self.cost } else { self.calls }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            calls: self.calls.wrapping_add(other.calls),
            cost: self.cost.wrapping_add(other.cost),
        }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            calls: self.calls.wrapping_sub(other.calls),
            cost: self.cost.wrapping_sub(other.cost),
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}

/// How long a load must wait, as far as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub reason: WaitReason,
    /// It won't be over sooner, so a call whose deadline is nearer can stop at once.
    pub least: Nanos,
    pub expected: Nanos,
    /// When to look again if no reply comes first.
    pub delay: Nanos,
}

impl Wait {
    /// A wait that only time ends. `None` if it is over.
    pub(crate) fn exactly(delay: Nanos, reason: WaitReason) -> Option<Self> {
        (delay > 0).then_some(Self { reason, least: delay, expected: delay, delay })
    }

    /// A wait for a limit that may yet be raised. `None` if it is over.
    pub(crate) fn about(delay: Nanos, reason: WaitReason) -> Option<Self> {
        (delay > 0).then_some(Self { reason, least: 0, expected: delay, delay })
    }

    /// A wait that a reply ends, or else the end of `timeout`.
    pub(crate) fn for_reply(expected: Nanos, timeout: Nanos, reason: WaitReason) -> Option<Self> {
        Some(Self { reason, least: 0, expected: expected.max(1), delay: timeout.max(1) })
    }

    /// Whether it is only for a fleet's answer, which is neither news nor time in the queue.
    pub(crate) fn is_asking(&self) -> bool {
        self.reason == WaitReason::Fleet && self.expected <= ASKING
    }

    /// The wait for both. The longer gives its reason, or else the first.
    #[inline]
    pub(crate) fn both(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (first, second) else { return first.or(second) };
        Some(Self {
            reason: if b.expected > a.expected { b.reason } else { a.reason },
            least: a.least.max(b.least),
            expected: a.expected.max(b.expected),
            delay: a.delay.max(b.delay),
        })
    }
}

/// The stop of a call that costs more than `limit` ever has room for.
pub(crate) fn never_fits(limit: WaitReason) -> Cause {
    StopReason::Rejected.retry_in(None).held_by(limit)
}
