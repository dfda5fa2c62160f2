//! What a member has yet to tell the store. News is posted again until the store is seen to have it.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use super::post::{News, PauseLeft, Report};
use crate::base::calendar::month_of;
use crate::base::time::{Now, Tick};
use crate::limits::{Load, Pause};

/// For how many posts a refund can still find its charge.
const CHARGES: usize = 4096;

#[derive(Default)]
pub(super) struct Outbox {
    /// The number of the latest post.
    pub number: u64,
    /// When that was made, and whether it was a repeat that had to leave newer news for the next.
    pub posted: Tick,
    pub has_held_back: bool,
    unconfirmed: Batch,
    unposted: Batch,
    /// The month that the counts are of.
    month: Range<i64>,
    /// When cost was posted: on this process's clock, and on the fleet's.
    charges: VecDeque<(Tick, Tick)>,
}

#[derive(Default, PartialEq)]
struct Batch {
    news: News,
    /// By id, on this process's clock.
    pauses: BTreeMap<u64, Pause>,
}

impl Outbox {
    /// The news, to add to.
    pub(super) fn news(&mut self, now: Now) -> &mut News {
        // A count of one month says nothing of the next.
        if !self.month.contains(&now.unix) {
            self.month = month_of(now.unix);
            for news in [&mut self.unconfirmed.news, &mut self.unposted.news] {
                (news.count, news.count_floor, news.counted) = (None, 0, 0);
            }
        }
        &mut self.unposted.news
    }

    pub(super) fn pause(&mut self, id: u64, pause: &Pause) {
        self.unposted.pauses.insert(id, pause.clone());
    }

    pub(super) fn lift_pauses(&mut self) {
        self.unposted.news.lifts_pauses = true;
        self.unposted.pauses.clear();
    }

    pub(super) fn has_unposted(&self) -> bool {
        self.unposted != Batch::default()
    }

    pub(super) fn is_lifting_pauses(&self) -> bool {
        self.unconfirmed.news.lifts_pauses || self.unposted.news.lifts_pauses
    }

    /// Raises the month's count to what `known` is after the latest post, unless the user has just set it.
    pub(super) fn raise_count(&mut self, known: u64, now: Now) {
        self.news(now);
        let (floor, news) = (self.unconfirmed.news.count_after(known), &mut self.unposted.news);
        news.count_floor = news.count_floor.max(if news.count.is_none() { floor } else { 0 });
    }

    /// The month's count once the store has all the news.
    pub(super) fn count_after(&self, before: u64, now: Now) -> u64 {
        if !self.month.contains(&now.unix) {
            return before;
        }
        self.unposted.news.count_after(self.unconfirmed.news.count_after(before))
    }

    /// The next post, for a member that still holds so much of what it was `granted`.
    pub(super) fn report(&mut self, granted: Load, now: Now) -> Report {
        self.news(now);
        if self.unconfirmed == Batch::default() {
            (self.unconfirmed, self.number) = (mem::take(&mut self.unposted), self.number + 1);
            for (sent, _) in &mut self.unconfirmed.news.refunds {
                let charge = self.charges.get(self.charges.partition_point(|it| it.0 < *sent));
                *sent = charge.map_or(0, |&(_, fleet_time)| fleet_time);
            }
        }
        (self.posted, self.has_held_back) = (now.tick, self.has_unposted());
        let pauses = self.unconfirmed.pauses.iter().map(|(&scope, pause)| PauseLeft {
            scope,
            throttle_ns: pause.throttle_until.saturating_sub(now.tick),
            quota_ns: pause.quota_until.saturating_sub(now.tick),
        });
        Report {
            holding: granted + self.unposted.news.sent,
            news: self.unconfirmed.news.clone(),
            pauses: pauses.collect(),
            ..Report::default()
        }
    }

    /// The store has the latest post, which it took at `fleet_time`.
    pub(super) fn confirm(&mut self, fleet_time: Tick) {
        if mem::take(&mut self.unconfirmed).news.sent.cost > 0 {
            self.charges.drain(..self.charges.len().saturating_sub(CHARGES));
            self.charges.push_back((self.posted, fleet_time));
        }
    }
}
