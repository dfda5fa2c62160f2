//! What a fleet's store allows this process: a few sends, for a short time, unless it says to pause.
//!
//! It does no IO. It rings a bell when it needs an answer, and whoever hears that brings one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;

use super::{Load, Pause, Wait, never_fits};
use crate::base::step::WaitReason;
use crate::base::stop::Cause;
use crate::base::time::{MILLISECOND, Nanos, Tick};
use crate::policy::Settings;

/// How long a grant is good from its arrival.
pub(crate) const GRANT_LIFE: Nanos = 100 * MILLISECOND;
/// How long an answer is believed. Calls that the fleet holds ask again this often.
pub(crate) const ANSWER_LIFE: Nanos = 500 * MILLISECOND;
/// Calls go on without an answer that has taken this long, even if no fault is reported.
const PATIENCE: Nanos = 1500 * MILLISECOND;
/// What asking is expected to take. So short a wait for the fleet is no news to the caller.
pub(crate) const ASKING: Nanos = 50 * MILLISECOND;

/// Whether a key's limits are being shared with its fleet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FleetHealth {
    /// The store has not answered yet.
    Joining,
    /// They are.
    Shared,
    /// They are, but the processes don't agree.
    #[non_exhaustive]
    Mismatched {
        /// On what, and what comes of it.
        cause: &'static str,
    },
    /// The store is of no use, so calls go on under the local limits alone.
    #[non_exhaustive]
    Down {
        /// What is wrong.
        cause: Arc<str>,
    },
}

/// Where the fleet stood when the store last answered, on this process's clock.
#[derive(Debug, Default)]
pub(crate) struct View {
    /// When the question was put, and when the answer came.
    pub asked: Tick,
    pub came: Tick,
    /// If less was granted than was wanted.
    pub turn: Option<Turn>,
    pub month_count: u64,
    pub month_stop: Option<Cause>,
    /// The most that one send may cost, under the strictest policy.
    pub largest_cost: Option<u64>,
    /// By scope; 0 is the whole key.
    pub pauses: BTreeMap<u64, Pause>,
}

/// How long from the question until this process's next send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// If no other process were waiting.
    pub least: Nanos,
    pub expected: Nanos,
    /// Between its later sends, on average.
    pub gap: Nanos,
}

#[derive(Debug)]
pub(crate) struct Allowance {
    pub view: View,
    /// The scopes that have been held on the strength of the view.
    pub held_scopes: BTreeSet<u64>,
    health: FleetHealth,
    grant: Load,
    good_until: Tick,
    bell: Waker,
    is_rung: bool,
    /// Since when a call has waited for an answer.
    needed_since: Option<Tick>,
}

impl Allowance {
    pub(crate) fn new(bell: Waker) -> Self {
        Self {
            view: View::default(),
            held_scopes: BTreeSet::new(),
            health: FleetHealth::Joining,
            grant: Load::default(),
            good_until: 0,
            bell,
            is_rung: false,
            needed_since: None,
        }
    }

    /// Only an answer newer than the call stops it, since another process may have lifted the cause.
    pub(crate) fn stop(
        &self,
        scope: u64,
        own: Load,
        started: Tick,
        policy: &Settings,
        now: Tick,
    ) -> Option<Cause> {
        let is_current = self.view.asked >= started && self.is_fresh(now) && !self.is_down(now);
        self.last_known_stop(scope, own, policy, now).filter(|_| is_current)
    }

    fn last_known_stop(
        &self,
        scope: u64,
        own: Load,
        policy: &Settings,
        now: Tick,
    ) -> Option<Cause> {
        let is_too_large = self.view.largest_cost.is_some_and(|largest| own.cost > largest);
        (self.view.month_stop)
            .or_else(|| is_too_large.then(|| never_fits(WaitReason::Fleet)))
            .or_else(|| self.pauses(scope).find_map(|pause| pause.stop(policy, now)))
    }

    /// The wait for a pause, or to hear whether a cause to stop still holds. It blocks no other scope.
    pub(crate) fn scope_wait(
        &mut self,
        scope: u64,
        own: Load,
        policy: &Settings,
        now: Tick,
    ) -> Option<Wait> {
        let waits = self.pauses(scope).map(|pause| pause.wait(policy, now));
        let wait = match waits.fold(None, Wait::both) {
            _ if self.is_down(now) => None,
            Some(pause) if self.is_fresh(now) => Some(pause),
            Some(pause) => Some(Wait { least: 0, ..Wait::both(Some(pause), Some(self.ask(now)))? }),
            None => self.last_known_stop(scope, own, policy, now).map(|_| self.ask(now)),
        };
        self.held_scopes.extend(wait.map(|_| scope));
        wait
    }

    /// The wait for a grant. The store is asked for one only if nothing else holds the load.
    pub(crate) fn wait(&mut self, load: Load, is_held_otherwise: bool, now: Tick) -> Option<Wait> {
        let lacking = self.lacking(load, now);
        if lacking == Load::default() || self.is_down(now) {
            return None;
        }
        let Some((turn, due)) = self.refusal(now) else {
            return (!is_held_otherwise).then(|| self.ask(now));
        };
        let left = |wait: Nanos| self.view.asked.saturating_add(wait).saturating_sub(now);
        let later_sends = turn.gap.saturating_mul(lacking.calls.saturating_sub(1));
        Some(Wait {
            reason: WaitReason::Fleet,
            least: left(turn.least),
            expected: left(turn.expected).saturating_add(later_sends),
            // The answer at `due` wakes the call. This only finds out that none is coming.
            delay: if is_held_otherwise { 1 } else { due - now + PATIENCE },
        })
    }

    /// A refusal that still stands, and when to ask again.
    pub(crate) fn refusal(&self, now: Tick) -> Option<(Turn, Tick)> {
        let View { asked, came, turn, .. } = self.view;
        let due = asked.saturating_add(turn?.expected).min(came + ANSWER_LIFE);
        (now < due).then_some((turn?, due))
    }

    /// How much of a load the grant doesn't cover.
    pub(crate) fn lacking(&self, load: Load, now: Tick) -> Load {
        load - least_of(load, self.holding(now))
    }

    pub(crate) fn holding(&self, now: Tick) -> Load {
        if now < self.good_until { self.grant } else { Load::default() }
    }

    /// False if the send is made without a grant.
    pub(crate) fn take(&mut self, own: Load, now: Tick) -> bool {
        let is_granted = self.lacking(own, now) == Load::default();
        self.grant = self.grant - least_of(own, self.grant);
        is_granted
    }

    /// Gives up what is granted beyond `needed`. True if there was any.
    pub(crate) fn keep_only(&mut self, needed: Load, now: Tick) -> bool {
        let before = self.grant;
        self.grant = least_of(needed, self.holding(now));
        self.grant != before
    }

    pub(crate) fn hear(&mut self, grant: Load, view: View, health: FleetHealth) {
        (self.grant, self.good_until) = (self.grant + grant, view.came + GRANT_LIFE);
        (self.view, self.health, self.needed_since) = (view, health, None);
    }

    pub(crate) fn fail(&mut self, cause: Arc<str>) {
        (self.grant, self.needed_since) = (Load::default(), None);
        self.health = FleetHealth::Down { cause };
    }

    pub(crate) fn health(&self, now: Tick) -> FleetHealth {
        match self.is_overdue(now) {
            true => FleetHealth::Down { cause: "the store is too slow".into() },
            false => self.health.clone(),
        }
    }

    pub(crate) fn is_down(&self, now: Tick) -> bool {
        matches!(self.health, FleetHealth::Down { .. }) || self.is_overdue(now)
    }

    fn is_overdue(&self, now: Tick) -> bool {
        self.needed_since.is_some_and(|since| now >= since + PATIENCE)
    }

    pub(crate) fn is_fresh(&self, now: Tick) -> bool {
        now < self.view.came + ANSWER_LIFE
    }

    fn pauses(&self, scope: u64) -> impl Iterator<Item = &Pause> {
        [0, scope].into_iter().filter_map(|id| self.view.pauses.get(&id))
    }

    fn ask(&mut self, now: Tick) -> Wait {
        let delay = *self.needed_since.get_or_insert(now) + PATIENCE - now;
        self.ring();
        Wait { reason: WaitReason::Fleet, least: 0, expected: ASKING, delay }
    }

    pub(crate) fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_rung, true) {
            self.bell.wake_by_ref();
        }
    }

    /// Takes note that the bell was heard. True if a call waits for an answer.
    pub(crate) fn answer_bell(&mut self) -> bool {
        self.is_rung = false;
        self.needed_since.is_some()
    }
}

fn least_of(a: Load, b: Load) -> Load {
    Load { calls: a.calls.min(b.calls), cost: a.cost.min(b.cost) }
}
