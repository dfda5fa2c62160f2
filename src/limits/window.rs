//! The rate limit, as a log of the latest sends.
//!
//! There are `requests` slots, and a send holds one for a span. So no half-open span ever holds
//! more sends than that, whenever calls are polled.

use std::collections::VecDeque;

use crate::base::time::{Nanos, Tick};
use crate::policy::RateLimit;

impl RateLimit {
    /// How long after `now` a slot is free, given the send that last took it.
    #[inline]
    pub(crate) fn slot_wait(&self, taken: Option<Tick>, now: Tick) -> Nanos {
        taken.map_or(0, |sent| sent.saturating_add(self.span).saturating_sub(now))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub limit: RateLimit,
    /// The last `requests` sends, oldest first.
    sends: VecDeque<Tick>,
}

impl Window {
    pub(crate) fn new(limit: RateLimit) -> Self {
        Self { limit, sends: VecDeque::with_capacity(limit.amount as usize) }
    }

    /// How long after `now` a call can go that has `ahead` calls before it, if they go on time.
    #[inline]
    pub(crate) fn turn(&self, ahead: usize, now: Tick) -> Nanos {
        let (requests, span) = (self.limit.amount as usize, self.limit.span);
        let (rounds, slot) =
            if ahead < requests { (0, ahead) } else { (ahead / requests, ahead % requests) };
        let never_taken = requests - self.sends.len();
        let taken = slot.checked_sub(never_taken).map(|index| self.sends[index]);
        self.limit.slot_wait(taken, now).saturating_add(span.saturating_mul(rounds as u64))
    }

    /// `now` is no earlier than any send before it.
    #[inline]
    pub(crate) fn send(&mut self, now: Tick) {
        if self.sends.len() == (self.limit.amount as usize) {
            self.sends.pop_front();
        }
        self.sends.push_back(now);
    }

    /// How many slots are free.
    pub(crate) fn room(&self, now: Tick) -> usize {
        let freed = self.sends.partition_point(|&sent| self.limit.slot_wait(Some(sent), now) == 0);
        (self.limit.amount as usize) - self.sends.len() + freed
    }

    pub(crate) fn sends(&self) -> impl Iterator<Item = Tick> {
        self.sends.iter().copied()
    }
}
