//! Whether refusals and failures come so thick that plain retries can't cope.
//!
//! It goes by the order of the sends, not of the replies, since refusals come back before successes do.

use std::ops::Range;

use super::Refusal;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::decide::{Outcome, Pattern};

/// By how many the refused must outnumber the accepted, among some of the latest sends.
const MARGIN: i32 = 7;
/// A hint of seconds is the server's own word that it is shut.
const MARGIN_WITH_HINT: i32 = 5;
/// Where a refusal pauses the scope, few others can follow it.
const MARGIN_WITH_PAUSE: i32 = 3;
/// There a hint this long speaks of a window, and to wait for more would cost another one.
const MARGIN_WITH_WINDOW: i32 = 2;
const WINDOW: Nanos = 10 * SECOND;
/// Earlier refusals show that some come anyway. Each adds one to the margin, up to this.
const MOST_MARGIN: i32 = 20;
/// How many sends count as the latest. As many before them count as earlier.
const LATEST: u64 = 64;
/// A refusal this long after the last one's hint has nothing to do with it.
const QUIET: Nanos = 120 * SECOND;

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// A bit for each send that was refused or failed. The lowest is for the send numbered `latest`.
    refused: u128,
    latest: u64,
    /// When the last of them came, and what their paths have in common.
    pub at: Tick,
    /// When the first came.
    since: Tick,
    pub pattern: Pattern,
    /// The time in which the last hint said that no send would be accepted, and how many have said so.
    hint: Range<Tick>,
    hints: i32,
    /// One was accepted then, so a hint is only about its own call.
    pub has_local_hints: bool,
    /// The number of the latest send that is known to have been accepted.
    accepted: u64,
}

impl Evidence {
    pub(crate) fn refuse(&mut self, number: u64, refusal: &Refusal, now: Tick) {
        if now.saturating_sub(self.at.max(self.hint.end)) > QUIET {
            *self = Self { accepted: self.accepted, since: now, ..Self::default() };
        }
        let shift = number.saturating_sub(self.latest);
        let pattern = Pattern::exactly(&refusal.path);
        let is_first = self.refused == 0 || shift > LATEST;
        self.pattern = if is_first { pattern } else { self.pattern.join(pattern) };
        (self.latest, self.at) = (self.latest.max(number), now);
        self.refused = shifted(self.refused, shift) | shifted(1, self.latest - number);
        self.hints = MARGIN.min(self.hints + i32::from(refusal.surely_shut() > 0));
        if refusal.surely_shut() > 0 && self.hint.end < refusal.sent + refusal.surely_shut() {
            let start = if self.hint.contains(&now) { self.hint.start } else { now };
            self.hint = start..refusal.sent + refusal.surely_shut();
        }
    }

    pub(crate) fn accept(&mut self, number: u64, sent: Tick) {
        self.accepted = self.accepted.max(number);
        self.has_local_hints |= self.hint.contains(&sent);
    }

    /// Whether it calls for a hold, now that `refusal` has been added. With a `tolerance`, each
    /// accepted send makes up for that many refused ones.
    pub(crate) fn is_enough(&self, refusal: &Refusal, tolerance: i32) -> bool {
        // The usual case, of a refusal that comes alone.
        if self.refused as u64 <= 1 {
            return false;
        }
        if tolerance == 0 && refusal.is_spent {
            return true;
        }
        let margin = match (refusal.surely_shut(), refusal.pauses_scope) {
            (0, _) => MARGIN,
            (_, false) => MARGIN_WITH_HINT,
            (..WINDOW, true) => MARGIN_WITH_PAUSE,
            (_, true) => MARGIN_WITH_WINDOW,
        };
        let margin = if self.hints >= margin && !self.has_local_hints { margin } else { MARGIN };
        let margin = (margin + self.noise(refusal)).min(MOST_MARGIN) + 2 * tolerance;
        let margin = margin.min(LATEST as i32);
        // A limit lets some sends through, and an outage none.
        let sends = match refusal.outcome {
            Outcome::Refused | Outcome::Overloaded => LATEST,
            _ => LATEST.min(self.latest.saturating_sub(self.accepted)),
        };
        let mut lead = 0;
        self.refused.count_ones() as i32 >= margin
            && (0..sends).any(|index| {
                lead += if self.refused >> index & 1 == 1 { 1 } else { -tolerance.max(1) };
                lead >= margin
            })
    }

    /// How many of the earlier sends were refused just after one that was not.
    fn noise(&self, refusal: &Refusal) -> i32 {
        // The refusals of one wave come back in any order, and leave gaps that are no successes.
        if refusal.sent < self.since + SECOND + (self.at - refusal.sent) {
            return 0;
        }
        let earlier = (self.refused >> LATEST) as u64;
        (earlier & !(earlier >> 1)).count_ones() as i32
    }
}

fn shifted(bits: u128, by: u64) -> u128 {
    if by < 128 { bits << by } else { 0 }
}
