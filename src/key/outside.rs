//! The hook for a limit that is kept outside the key, as a fleet's is.

use std::fmt;

use super::{Turn, Usage};
use crate::base::stop::Cause;
use crate::base::time::{Now, Tick};
use crate::decide::{Demand, Feedback};
use crate::limits::{Load, Pause};
use crate::policy::Settings;

/// Its methods run under the key's lock, so they do no IO.
pub(crate) trait Outside: Send {
    /// Adds its waits to a call's `turn`, or stops the call.
    fn check(&self, question: Question<'_>, turn: &mut Turn) -> Result<(), Cause>;

    fn record(&self, event: Event<'_>, now: Now);

    /// Puts its own figures in place of the key's.
    fn show(&self, usage: &mut Usage, now: Now);
}

impl fmt::Debug for dyn Outside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outside")
    }
}

/// May a call go that `started` then, and is the last of `load`?
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "fleet"), allow(dead_code))]
pub(crate) struct Question<'a> {
    pub demand: &'a Demand,
    pub started: Tick,
    pub load: Load,
    pub policy: &'a Settings,
    pub now: Now,
}

/// What has happened on the key.
#[cfg_attr(not(feature = "fleet"), allow(dead_code))]
pub(crate) enum Event<'a> {
    Sent(&'a Demand),
    Settled {
        demand: &'a Demand,
        sent: Now,
        feedback: &'a Feedback,
    },
    /// The pause of this [id](super::pause_ids) has begun or grown.
    Paused(u64, &'a Pause),
    PausesLifted,
    CostCorrected {
        sent: Tick,
        charged: u64,
        actual: u64,
    },
    MonthSet(u64),
    /// The hook has been put in, and the key has counted so many sends this month.
    Joined {
        month_count: u64,
    },
    /// The user is about to ask where things stand.
    Refresh,
}
