//! Tells a server that sheds load from one that has a bad route, or that fails now and then.
//!
//! A server that sheds load fails many sends, but takes some of them when they come again.

use super::Refusal;
use crate::base::time::{Nanos, SECOND, Tick};

/// The share of the latest replies that must have been failures.
const SHARE: f32 = 0.3;
/// About so many replies count as the latest, or as many as are in flight, since failures come first.
const LATEST: u32 = 32;
/// So many attempts must be given up on together, to show that a server is swamped.
const SEVERAL: u32 = 3;
/// After slowing down has proved to be no help, it is not tried for this long.
const WARINESS: Nanos = 60 * SECOND;

/// What is known beside a failure.
#[derive(Clone, Copy)]
pub(crate) struct Evidence {
    pub is_retry: bool,
    pub is_outage: bool,
    /// The retry budget is spent.
    pub is_broke: bool,
    pub in_flight: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shedding {
    share: f32,
    /// Whether any retry has been taken since the failures began, once one has come back.
    is_curable: Option<bool>,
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
        if self.share > 0.0 {
            self.watched.get_or_insert((number, now));
        }
    }

    pub(super) fn succeed(&mut self, took: Nanos, is_retry: bool, in_flight: u32) {
        self.success = took;
        if self.share == 0.0 {
            return;
        }
        self.share -= self.share / LATEST.max(in_flight) as f32;
        self.is_curable = if is_retry { Some(true) } else { self.is_curable };
        if self.share < 1e-4 {
            *self = Self { wary_until: self.wary_until, ..Self::default() };
        }
    }

    /// True if the failures look like refusals. With the budget spent there is no time to make sure.
    pub(super) fn fail(&mut self, failure: Refusal, evidence: Evidence, now: Tick) -> bool {
        let Evidence { is_retry, is_outage, is_broke, in_flight } = evidence;
        self.share += (1.0 - self.share) / LATEST.max(in_flight) as f32;
        self.trip = self.trip.max(now - failure.sent);
        self.watched.take_if(|(number, _)| *number == failure.stamp.number);
        // A success may take minutes, but a send that has not failed by now was taken.
        if self.watched.is_some_and(|(_, sent)| now - sent > self.trip.saturating_mul(2)) {
            self.is_curable = Some(true);
        } else if is_retry {
            self.is_curable.get_or_insert(false);
        }
        self.share > SHARE
            && self.is_curable.unwrap_or(is_broke)
            && !is_outage
            && now >= self.wary_until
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
