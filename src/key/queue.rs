//! The calls that wait for the rate limit, by age.

use std::collections::BTreeSet;

use super::ranked::RankedSet;
use crate::base::time::Tick;

/// Orders calls: by their start, and then by which was polled first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Age {
    pub start: Tick,
    pub serial: u64,
}

/// A call's claim on the queue.
#[derive(Debug)]
pub(crate) struct Place {
    pub age: Age,
    /// When the place is lost if the call has not been back. `None` outside the queue.
    expires: Option<Tick>,
}

impl Place {
    pub(crate) fn new(age: Age) -> Self {
        Self { age, expires: None }
    }

    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.expires.is_some()
    }
}

/// Every operation takes logarithmic time.
#[derive(Debug, Default)]
pub(crate) struct Queue {
    by_age: RankedSet<Age>,
    by_expiry: BTreeSet<(Tick, Age)>,
}

impl Queue {
    /// How many older calls are waiting.
    #[inline]
    pub(crate) fn ahead_of(&mut self, place: &Place, now: Tick) -> usize {
        if self.by_expiry.is_empty() {
            return 0;
        }
        self.rank(place.age, now)
    }

    #[inline(never)]
    fn rank(&mut self, age: Age, now: Tick) -> usize {
        self.drop_overdue(now);
        self.by_age.rank(age)
    }

    pub(crate) fn waiting(&mut self, now: Tick) -> usize {
        self.drop_overdue(now);
        self.by_expiry.len()
    }

    /// Takes a place, or keeps it for longer.
    pub(crate) fn hold(&mut self, place: &mut Place, expires: Tick) {
        if !self.release(place) {
            self.by_age.insert(place.age);
        }
        self.by_expiry.insert((expires, place.age));
        place.expires = Some(expires);
    }

    #[inline]
    pub(crate) fn leave(&mut self, place: &mut Place) {
        if place.is_held() && self.release(place) {
            self.by_age.remove(place.age);
        }
    }

    /// Forgets the place's expiry. False if the call was not in the queue, or was dropped from it.
    #[inline(never)]
    fn release(&mut self, place: &mut Place) -> bool {
        place.expires.take().is_some_and(|expires| self.by_expiry.remove(&(expires, place.age)))
    }

    fn drop_overdue(&mut self, now: Tick) {
        while let Some(&(_, age)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now) {
            self.by_expiry.pop_first();
            self.by_age.remove(age);
        }
    }
}
