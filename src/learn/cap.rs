//! The cap on calls in flight: set to what the server was seen to hold, and raised while it binds.

use crate::base::time::{NEVER, Nanos, Tick};

/// The sends at the cap before one more is tried. It halves each time that the trial succeeds.
const TRIAL_AFTER: u32 = 64;
/// A cap that the server named changes only with the plan.
const TRIAL_AFTER_IF_STATED: u32 = 1024;
/// A trial also waits so many times as long as the pause that the last refusal cost.
const PAUSES: u64 = 12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cap {
    pub most: u32,
    /// What it was last set to. Anything above is on trial.
    proven: u32,
    trial_after: u32,
    sends: u32,
    next_trial: Tick,
    /// Only a success quicker than this shows that there is room for more.
    quick: Nanos,
    /// How many sends the next counts for: more, the quicker the latest success was.
    weight: u32,
}

impl Cap {
    pub(super) fn given(most: u32) -> Self {
        let most = most.max(1);
        Self {
            most,
            proven: most,
            trial_after: TRIAL_AFTER,
            sends: 0,
            next_trial: 0,
            quick: NEVER,
            weight: 1,
        }
    }

    /// After a refusal beside so many `others`, which cost a `pause`.
    pub(super) fn seen(before: Option<Self>, others: u32, pause: Nanos, now: Tick) -> Self {
        // A trial may have passed by luck, since a call in flight need not be at the server.
        let on_trial = before.filter(|before| before.is_on_trial());
        let most =
            on_trial.map_or(others, |before| others.min(before.proven.max(others - others / 8)));
        let next_trial = now.saturating_add(pause.saturating_mul(PAUSES));
        let trial_after = if on_trial.is_some_and(|before| before.proven == most) {
            2 * TRIAL_AFTER
        } else {
            TRIAL_AFTER
        };
        Self { next_trial, trial_after, ..Self::given(most) }
    }

    /// After a refusal that names the cap. If the key had kept to it, others are using part of it.
    pub(super) fn stated(before: Option<Self>, most: u32) -> Self {
        match before.filter(|before| before.most <= most && before.most > 1) {
            Some(before) => Self::given(before.most - before.most.div_ceil(4)),
            None => Self { trial_after: TRIAL_AFTER_IF_STATED, ..Self::given(most) },
        }
    }

    /// For a server that queues what it can't start, and that finished so many calls in the time
    /// that it took to give up on one. With half as many in flight, each takes half that time.
    pub(super) fn swamped(finished: u32, took: Nanos) -> Self {
        Self { quick: took / 2, ..Self::given(finished / 2) }
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.most > self.proven
    }

    pub(super) fn note_success(&mut self, took: Nanos) {
        if self.quick != NEVER {
            self.weight = (self.quick / took.max(1)).min(TRIAL_AFTER.into()) as u32;
        }
    }

    /// Takes a send that waited for this cap.
    pub(super) fn raise(&mut self, now: Tick) {
        self.sends = self.sends.saturating_add(self.weight);
        if self.sends >= self.trial_after && now >= self.next_trial {
            self.most = self.most.saturating_add((self.most / 16).max(1));
            (self.sends, self.trial_after) = (0, (self.trial_after / 2).max(4));
        }
    }
}
