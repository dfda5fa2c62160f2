//! What the store has missed of this process, kept until it answers again.

use super::Job;
use crate::Failure;
use crate::base::time::Now;
use crate::limits::{Month, Pause, Pausing, Standing};

/// Its times are on this process's clock.
#[derive(Default)]
pub(super) struct Arrears {
    /// Sends to add to the month's count or, with `sets_count`, the count itself.
    month: Month,
    sets_count: bool,
    lifts_pause: bool,
    pause: Pause,
}

impl Arrears {
    /// Keeps a job that the store did not take. For a question, that is the send made without it.
    pub(super) fn note(&mut self, job: Job, at: Now) {
        self.turn(at.unix);
        match job {
            Job::Ask { .. } => self.month.count = self.month.count.saturating_add(1),
            Job::Settle(receipt, ruling) => {
                if ruling.failure == Some(Failure::NotSent) {
                    self.month.take_back(receipt.sent.unix);
                }
                if let Some(pausing) = ruling.pausing {
                    self.pause.extend(pausing, at.tick);
                }
            }
            Job::SetMonthCount(count) => (self.month.count, self.sets_count) = (count, true),
            Job::LiftPause => (self.pause, self.lifts_pause) = (Pause::default(), true),
            Job::Look => {}
        }
    }

    /// Whether the other processes should hear of them without waiting for this one's next call.
    pub(super) fn are_pressing(&self, now: Now) -> bool {
        self.sets_count || self.lifts_pause || self.pause.until() > now.tick
    }

    /// `here` and `there` are the present, on this process's clock and on the fleet's.
    pub(super) fn apply(&mut self, standing: &mut Standing, here: Now, there: Now) {
        self.turn(there.unix);
        let before = if self.sets_count { 0 } else { standing.month.count };
        standing.month.count = before.saturating_add(self.month.count);
        if self.lifts_pause {
            standing.pause.lift();
        }
        if let left @ 1.. = self.pause.throttle_until.saturating_sub(here.tick) {
            standing.pause.extend(Pausing::Throttle(left), there.tick);
        }
        if let left @ 1.. = self.pause.quota_until.saturating_sub(here.tick) {
            standing.pause.extend(Pausing::Quota(left), there.tick);
        }
    }

    /// A count that was set for one month says nothing of the next.
    fn turn(&mut self, unix: i64) {
        let start = self.month.span.start;
        self.month.turn(unix);
        self.sets_count &= self.month.span.start == start;
    }
}
