//! The hook for a limit that is kept outside the key, as a fleet's is.

use std::any::Any;
use std::fmt::Debug;

use super::Usage;
use crate::base::stop::Cause;
use crate::base::time::{Now, Tick};
use crate::decide::{Demand, Feedback};
use crate::limits::{Load, Pause, Wait};
use crate::policy::Settings;

/// Its methods run under the key's lock, so they do no IO.
pub(crate) trait Outside: Any + Debug + Send {
    /// The wait for a call that `started` then, which blocks no other lane; or why it stops.
    fn wait_in_lane(
        &mut self,
        demand: &Demand,
        started: Tick,
        policy: &Settings,
        now: Tick,
    ) -> Result<Option<Wait>, Cause>;

    /// The wait for the last of `load`, which one of the key's own limits may be holding as well.
    fn wait(&mut self, load: Load, is_held: bool, now: Tick) -> Option<Wait>;

    fn record(&mut self, event: Event<'_>, now: Now);

    /// Puts its own figures in place of the key's.
    fn show(&self, usage: &mut Usage, now: Tick);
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
}
