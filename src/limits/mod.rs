//! What calls on one key share. Each part is a plain value with no lock of its own.

mod breaker;
mod budget;
mod month;
mod pause;
mod window;

pub(crate) use breaker::{Breaker, Generation};
pub(crate) use budget::Budget;
pub(crate) use month::{Month, until_next_month};
pub(crate) use pause::{Pause, Pausing, Probe};
pub(crate) use window::Window;

use crate::base::stop::{Halt, StopReason};
use crate::base::time::{Nanos, Now};
use crate::decide::Ruling;
use crate::policy::{Action, Settings};
use crate::reply::Failure;

/// What keeps a call from being sent now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Stop(Halt),
    /// A pause with this long to go.
    Pause(Nanos),
    /// The rate limit, for this long.
    Turn(Nanos),
}

/// Where a key stands with its server. A retrier holds one, and so does a fleet's store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub month: Month,
    pub pause: Pause,
}

/// What a [`Standing`] needs to know of a send when its reply comes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    pub sent: Now,
    pub probe: Option<Probe>,
}

impl Receipt {
    /// Whether [`Standing::settle`] has anything to do, which saves a fleet a round trip.
    #[cfg(feature = "fleet")]
    pub(crate) fn changes_standing(&self, ruling: &Ruling) -> bool {
        self.probe.is_some() || ruling.pausing.is_some() || ruling.failure == Some(Failure::NotSent)
    }
}

impl Standing {
    #[inline]
    pub(crate) fn check(&mut self, policy: &Settings, now: Now) -> Result<(), Obstacle> {
        self.month.turn(now.unix);
        if policy.quota.is_some_and(|quota| quota.enforce && self.month.count >= quota.per_month) {
            return Err(Obstacle::Stop(
                StopReason::QuotaExhausted.retry_in(self.month.left(now.unix)),
            ));
        }
        self.pause.check(policy, now.tick)
    }

    /// Records a send that [`check`](Self::check) has just allowed.
    #[inline]
    pub(crate) fn send(&mut self, now: Now) -> Receipt {
        self.month.count = self.month.count.saturating_add(1);
        Receipt { sent: now, probe: self.pause.send(now.tick) }
    }

    pub(crate) fn settle(&mut self, receipt: Receipt, ruling: &Ruling, now: Now) {
        if ruling.failure == Some(Failure::NotSent) {
            self.month.take_back(receipt.sent.unix);
        }
        if let Some(pausing) = ruling.pausing {
            self.pause.extend(pausing, now.tick);
        }
        if let (Some(probe), Action::Done) = (receipt.probe, ruling.action) {
            self.pause.probe_done(probe);
        }
    }
}
