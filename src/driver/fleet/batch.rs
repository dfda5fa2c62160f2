//! Answers jobs from one reading of the store, by the same limits that a retrier applies.

use std::collections::{BTreeMap, BTreeSet};

use super::{Answer, Job};
use crate::base::time::{Nanos, Now, Tick};
use crate::limits::{Obstacle, Standing};
use crate::policy::Settings;

pub(super) struct Batch<'a> {
    policy: &'a Settings,
    jobs: &'a [Job],
    places: BTreeSet<usize>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(policy: &'a Settings, jobs: &'a [Job]) -> Self {
        let requests =
            policy.rate_limits.first().copied().map_or(0, |limit| (limit.amount as usize));
        let asks = jobs.iter().filter_map(|job| match job {
            Job::Ask { ahead } => Some(*ahead),
            _ => None,
        });
        let slots = asks.enumerate().flat_map(|(granted, ahead)| [granted, ahead]);
        let places = slots.filter(|&slot| slot < requests).map(|slot| requests - slot).collect();
        Self { policy, jobs, places }
    }

    /// Which sends the answers depend on, counting back from the latest, which is 1. The rest of
    /// the log is never read, so a large limit costs no more than a small one.
    pub(super) fn places(&self) -> &BTreeSet<usize> {
        &self.places
    }

    pub(super) fn answer(
        &self,
        standing: &mut Standing,
        sends: &BTreeMap<usize, Tick>,
        now: Now,
    ) -> Vec<Answer> {
        let mut granted = 0;
        let answer = |job: &Job| {
            match *job {
                Job::Ask { ahead } => {
                    if let Err(obstacle) = standing.check(self.policy, now) {
                        return Answer::Refused(obstacle);
                    }
                    if self.slot_wait(granted, sends, now) > 0 {
                        // Each waits for a slot of its own, so that they don't all wake for the next.
                        return Answer::Refused(Obstacle::Turn(self.slot_wait(
                            ahead.max(granted),
                            sends,
                            now,
                        )));
                    }
                    granted += 1;
                    return Answer::Granted(standing.send(now));
                }
                Job::Settle(receipt, ruling) => standing.settle(receipt, &ruling, now),
                Job::SetMonthCount(count) => standing.month.set(count, now.unix),
                Job::LiftPause => standing.pause.lift(),
                Job::Look => {
                    let paused_for = standing.pause.until().saturating_sub(now.tick);
                    return Answer::Seen { month_count: standing.month.count, paused_for };
                }
            }
            Answer::Noted
        };
        self.jobs.iter().map(answer).collect()
    }

    /// How long until a slot is free, counting from the oldest. Past the last, it was taken just now.
    fn slot_wait(&self, slot: usize, sends: &BTreeMap<usize, Tick>, now: Now) -> Nanos {
        let Some(limit) = self.policy.rate_limits.first().copied() else { return 0 };
        let taken = match (limit.amount as usize).saturating_sub(slot) {
            0 => Some(now.tick),
            place => sends.get(&place).copied(),
        };
        limit.slot_wait(taken, now.tick)
    }
}
