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

impl Batch {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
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
        !self.unposted.is_empty()
    }

    /// Whether the next post must repeat the last one's news.
    pub(super) fn must_repeat(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    pub(super) fn is_lifting_pauses(&self) -> bool {
        self.unconfirmed.news.lifts_pauses || self.unposted.news.lifts_pauses
    }

    pub(super) fn unposted_sends(&self) -> Load {
        self.unposted.news.sent
    }

    /// The month's count once the store has all the news.
    pub(super) fn count_after(&self, before: u64, now: Now) -> u64 {
        if !self.month.contains(&now.unix) {
            return before;
        }
        self.unposted.news.count_after(self.unconfirmed.news.count_after(before))
    }

    /// The news and pauses of the next post.
    pub(super) fn report(&mut self, now: Now) -> Report {
        self.news(now);
        if !self.must_repeat() {
            (self.unconfirmed, self.number) = (mem::take(&mut self.unposted), self.number + 1);
            for (sent, _) in &mut self.unconfirmed.news.refunds {
                let charge = self.charges.get(self.charges.partition_point(|it| it.0 < *sent));
                *sent = charge.map_or(0, |&(_, fleet_time)| fleet_time);
            }
        }
        let pauses = self.unconfirmed.pauses.iter().map(|(&scope, pause)| PauseLeft {
            scope,
            throttle_ns: pause.throttle_until.saturating_sub(now.tick),
            quota_ns: pause.quota_until.saturating_sub(now.tick),
        });
        Report {
            news: self.unconfirmed.news.clone(),
            pauses: pauses.collect(),
            ..Report::default()
        }
    }

    /// The store has the post that was made at `posted`, which was `fleet_time` there.
    pub(super) fn confirm(&mut self, posted: Tick, fleet_time: Tick) {
        if mem::take(&mut self.unconfirmed).news.sent.cost > 0 {
            self.charges.drain(..self.charges.len().saturating_sub(CHARGES));
            self.charges.push_back((posted, fleet_time));
        }
    }
}
