//! What the store's last answer allows this process: a few sends, for a short time.

use super::ledger::{NextTurn, Verdict};
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::base::wait::WaitReason;
use crate::limits::{Load, Wait};

/// How long a grant is good from its arrival.
pub(super) const GRANT_LIFE: Nanos = 100 * MILLISECOND;
/// While the fleet holds its calls, a member posts this often, to keep its turn and hear of changes.
const POST_EVERY: Nanos = 500 * MILLISECOND;

#[derive(Default)]
pub(super) struct Grant {
    left: Load,
    /// If the store keeps a place in line for this member.
    pub next_turn: Option<NextTurn>,
    /// When the post was made and when its answer came, on this process's clock.
    asked: Tick,
    came: Tick,
    /// When the store took the post, on the fleet's.
    fleet_time: Tick,
}

impl Grant {
    pub(super) fn renew(&mut self, verdict: Verdict, asked: Tick, came: Tick) {
        let Verdict { at: fleet_time, grant, next_turn } = verdict;
        *self = Self { left: self.left + grant, next_turn, asked, came, fleet_time };
    }

    /// What the fleet's clock says at `now`, once the store has answered at all.
    pub(super) fn fleet_time(&self, now: Tick) -> Option<Tick> {
        (self.came > 0).then(|| self.fleet_time.saturating_add(now.saturating_sub(self.came)))
    }

    /// Whether the answer is recent, and newer than a call that `started` then.
    pub(super) fn is_current(&self, started: Tick, now: Tick) -> bool {
        self.asked >= started && now < self.came + SECOND
    }

    /// When to post again, for a member that is in line or that watches a pause.
    pub(super) fn next_post(&self) -> Tick {
        let turn = self.next_turn.map(|turn| self.asked.saturating_add(turn.expected));
        turn.unwrap_or(Tick::MAX).min(self.came + POST_EVERY)
    }

    /// The wait for this member's next turn, unless it is time to ask again.
    pub(super) fn wait_in_line(&self, now: Tick) -> Option<Wait> {
        let turn = self.next_turn.filter(|_| now < self.next_post())?;
        let left = |wait: Nanos| self.asked.saturating_add(wait).saturating_sub(now);
        let (least, expected) = (left(turn.least), left(turn.expected));
        Some(Wait { reason: WaitReason::Fleet, least, expected, delay: self.next_post() - now })
    }

    pub(super) fn holding(&self, now: Tick) -> Load {
        if now < self.came + GRANT_LIFE { self.left } else { Load::default() }
    }

    /// How much of a load it doesn't cover.
    pub(super) fn lacking(&self, load: Load, now: Tick) -> Load {
        load - least_of(load, self.holding(now))
    }

    /// Returns what it covers of a send: all or nothing.
    pub(super) fn take(&mut self, send: Load, now: Tick) -> Load {
        let is_granted = self.lacking(send, now) == Load::default();
        self.left = self.left - least_of(send, self.left);
        if is_granted { send } else { Load::default() }
    }

    /// When it must next give back some of what it has, if the key has `offered` so much to its calls.
    pub(super) fn gives_back_at(&self, offered: Load, now: Tick) -> Option<Tick> {
        let is_needed = least_of(offered, self.left) == self.left;
        (self.left != Load::default()).then(|| if is_needed { self.came + GRANT_LIFE } else { now })
    }

    pub(super) fn keep_only(&mut self, needed: Load, now: Tick) {
        self.left = least_of(needed, self.holding(now));
    }
}

fn least_of(a: Load, b: Load) -> Load {
    Load { calls: a.calls.min(b.calls), cost: a.cost.min(b.cost) }
}
