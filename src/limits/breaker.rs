//! The breaker, which stops calls for a while after failures in a row.

use crate::base::time::{Nanos, Tick};
use crate::policy::BreakerSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breaker {
    /// Replies to sends made before `since` don't count.
    Closed {
        failures: u32,
        since: Tick,
    },
    Open {
        until: Tick,
    },
    /// One send is out. Its timeout bounds the trial, so a forgotten call can't hold the breaker.
    Trial {
        sent: Tick,
        until: Tick,
    },
}

impl Default for Breaker {
    fn default() -> Self {
        Self::Closed { failures: 0, since: 0 }
    }
}

impl Breaker {
    /// How long it will stop calls, if it does.
    pub(crate) fn open_for(&self, now: Tick) -> Option<Nanos> {
        match *self {
            Self::Open { until } | Self::Trial { until, .. } if until > now => Some(until - now),
            _ => None,
        }
    }

    /// Records a send that [`open_for`](Self::open_for) has just allowed.
    pub(crate) fn send(&mut self, timeout: Nanos, now: Tick) {
        if !matches!(self, Self::Closed { .. }) {
            *self = Self::Trial { sent: now, until: now.saturating_add(timeout) };
        }
    }

    pub(crate) fn settle(&mut self, sent: Tick, failed: bool, policy: BreakerSettings, now: Tick) {
        let (failures, since) = match *self {
            Self::Closed { failures, since } if sent >= since => (failures + 1, since),
            Self::Trial { sent: trial, .. } if sent == trial => (policy.failures, sent),
            _ => return,
        };
        *self = match failed {
            false => Self::Closed { failures: 0, since },
            true if failures < policy.failures => Self::Closed { failures, since },
            true => Self::Open { until: now.saturating_add(policy.open) },
        };
    }

    /// Gives the trial a new timeout, if it was the send at `sent`.
    pub(crate) fn prolong(&mut self, sent: Tick, timeout: Nanos) {
        if self.is_trial(sent) {
            self.send(timeout, sent);
        }
    }

    /// Lets the next call through, if the send that says nothing of the server was the trial.
    pub(crate) fn abandon(&mut self, sent: Tick) {
        if self.is_trial(sent) {
            *self = Self::Open { until: 0 };
        }
    }

    fn is_trial(&self, sent: Tick) -> bool {
        matches!(*self, Self::Trial { sent: trial, .. } if trial == sent)
    }
}
