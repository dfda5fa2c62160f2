//! Tells a server that sheds load from one that has a bad route, or that fails now and then.
//!
//! A server that sheds load fails many sends but takes some of them when they come again, or else
//! fails nearly all.

use super::Refusal;
use crate::base::time::{Nanos, SECOND, Tick};

const MANY: Threshold = Threshold { share: 0.3, of: 16 };
const NEARLY_ALL: Threshold = Threshold { share: 0.8, of: 128 };
/// So many attempts must be given up on together, to show that a server is swamped.
const SEVERAL: u32 = 3;
/// After slowing down has proved to be no help, it is not tried for this long.
const WARINESS: Nanos = 60 * SECOND;

/// A share of the latest replies.
struct Threshold {
    share: f32,
    /// About so many count as the latest, or as many as are in flight, since failures come first.
    of: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shedding {
    /// The share of failures, as [`MANY`] counts it and as [`NEARLY_ALL`] does.
    shares: [f32; 2],
    /// A retry has been taken since the failures began.
    is_curable: bool,
    /// A retry that has not failed so far: its number, and when it was sent.
    watched: Option<(u32, Tick)>,
    /// How long a failure takes to come back, at most.
    trip: Nanos,
    wary_until: Tick,
    /// How long the latest success took.
    success: Nanos,
    /// How many attempts the server has given up on lately, and when it last did.
    given_up: (u32, Tick),
}

impl Shedding {
    pub(super) fn retry(&mut self, number: u32, now: Tick) {
        if self.is_failing() {
            self.watched.get_or_insert((number, now));
        }
    }

    pub(super) fn succeed(&mut self, took: Nanos, is_retry: bool, in_flight: u32) {
        self.success = took;
        if !self.is_failing() {
            return;
        }
        self.note_reply(0.0, in_flight);
        self.is_curable |= is_retry;
        if self.shares[0] < 1e-4 {
            *self = Self { wary_until: self.wary_until, ..Self::default() };
        }
    }

    /// True if the failures look like refusals.
    pub(super) fn fail(&mut self, failure: Refusal, in_flight: u32, now: Tick) -> bool {
        self.note_reply(1.0, in_flight);
        self.trip = self.trip.max(now - failure.sent);
        self.watched.take_if(|(number, _)| *number == failure.stamp.number);
        // A success may take minutes, but a send that has not failed by now was taken.
        self.is_curable |=
            self.watched.is_some_and(|(_, sent)| now - sent > self.trip.saturating_mul(2));
        let [latest, longer] = self.shares;
        latest > MANY.share
            && (self.is_curable || longer > NEARLY_ALL.share)
            && now >= self.wary_until
    }

    fn is_failing(&self) -> bool {
        self.shares[0] > 0.0
    }

    fn note_reply(&mut self, failed: f32, in_flight: u32) {
        for (share, threshold) in self.shares.iter_mut().zip([MANY, NEARLY_ALL]) {
            *share += (failed - *share) / threshold.of.max(in_flight) as f32;
        }
    }

    /// Takes an attempt that the server gave up on after `took`. A quick failure has not queued.
    pub(super) fn is_swamped(&mut self, took: Nanos, now: Tick) -> bool {
        if took <= self.success {
            return false;
        }
        let (count, last) = self.given_up;
        self.given_up = (if now - last < took { count.saturating_add(1) } else { 1 }, now);
        self.given_up.0 >= SEVERAL
    }

    pub(super) fn undo(&mut self, now: Tick) {
        *self = Self { wary_until: now + WARINESS, ..Self::default() };
    }
}
