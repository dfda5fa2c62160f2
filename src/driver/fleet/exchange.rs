//! A member's exchanges with the store: when it posts, what, and what it makes of the answer.

use redis::{Pipeline, Value};

use super::error::Fault;
use super::grant::GRANT_LIFE;
use super::member::Member;
use super::post::{Limit, Post, Report, Want, default_lapse};
use crate::FleetHealth;
use crate::base::time::{Nanos, Now, Tick};
use crate::key::Key;
use crate::key::fleet::Backlog;
use crate::limits::Load;
use crate::policy::Settings;
use crate::reply::advertised::Unit;

const POLICIES_DIFFER: &str =
    "the processes' policies have different limits, and the stricter hold";
const COUNT_LOST: &str =
    "the store lost part of the month's count, which this process has put back";

pub(super) struct Exchange {
    pub member: Member,
    /// The key's limits, which are still stated if its last news is posted after it has been dropped.
    limits: Vec<Limit>,
    lapse: Nanos,
    /// When the latest post was made, and whether it had to leave news for the next.
    posted: Tick,
    has_held_back: bool,
    /// The last round trip brought no answer.
    is_unfinished: bool,
    lifts_seen: u64,
}

impl Exchange {
    pub(super) fn new(member: Member, timeout: Nanos) -> Self {
        let lapse = default_lapse().max(4 * timeout);
        let limits = Vec::new();
        Self {
            member,
            limits,
            lapse,
            posted: 0,
            has_held_back: false,
            is_unfinished: false,
            lifts_seen: 0,
        }
    }

    /// Adds the commands of the next round trip, if it needs one.
    pub(super) fn request(
        &mut self,
        commands: &mut Pipeline,
        key: Option<(&mut Key, &Settings)>,
        backlog: Backlog,
        now: Now,
    ) {
        if let Some((key, _)) = &key {
            self.limits = limits_of(key);
        }
        self.member.is_watching &= backlog.is_waiting;
        if self.member.replica.is_unread() {
            return self.member.replica.ask_to_read(commands);
        }
        let lessons =
            key.map_or(Vec::new(), |(key, policy)| self.member.lessons.share(key, policy));
        let is_due = self.next_post(backlog.offered, now.tick).is_some_and(|at| at <= now.tick);
        if is_due || self.is_unfinished || self.member.wants_to_post() || !lessons.is_empty() {
            let report = Report { lessons, ..self.report(backlog, now) };
            let Member { id, outbox, replica, .. } = &mut self.member;
            let post = Post {
                member: *id,
                number: outbox.number,
                lapse_ns: self.lapse,
                report,
                version1: None,
            };
            replica.ask_to_post(commands, &post);
            (self.posted, self.member.wants_refresh) = (now.tick, false);
        }
    }

    fn report(&mut self, Backlog { offered, sendable, .. }: Backlog, now: Now) -> Report {
        let Member { outbox, grant, replica, changes, .. } = &mut self.member;
        if let Some(known) = replica.before_loss.take_if(|_| !outbox.must_repeat()) {
            let news = outbox.news(now);
            // A count that the user has just set stands.
            if news.count.is_none() {
                news.count_floor = news.count_floor.max(known.month.count);
            }
            changes.tell(FleetHealth::Mismatched { cause: COUNT_LOST });
        }
        let news = outbox.report(now);
        // No grant is sound until the store has all the news.
        self.has_held_back = outbox.has_unposted() || replica.before_loss.is_some();
        grant.keep_only(offered, now.tick);
        let want = sendable.filter(|_| !self.has_held_back).and_then(|(cost_each, more)| {
            let first = grant.lacking(offered + Load::one(cost_each), now.tick);
            (first != Load::default()).then_some(Want { first, more, cost_each })
        });
        let holding = grant.holding(now.tick) + outbox.unposted_sends();
        Report { limits: self.limits.clone(), holding, want, ..news }
    }

    /// False if it takes another round trip.
    pub(super) fn take_replies(
        &mut self,
        replies: Vec<Value>,
        store_time: Tick,
        now: Tick,
    ) -> Result<bool, Fault> {
        let member = &mut self.member;
        self.is_unfinished = true;
        if member.replica.is_unread() {
            member.replica.take_reading(replies, member.id, &self.limits, store_time)?;
            return Ok(false);
        }
        let Some(verdict) = member.replica.take_posting(replies, store_time)? else {
            return Ok(false);
        };
        member.outbox.confirm(self.posted, verdict.at);
        // The others may by now have written off what this member holds.
        if now.saturating_sub(self.posted) > self.lapse - GRANT_LIFE {
            return Err(Fault::TooSlow);
        }
        if self.has_held_back {
            return Ok(false);
        }
        member.grant.renew(verdict, self.posted, now);
        (member.asking_since, self.is_unfinished) = (None, false);
        member.set_health(match member.replica.ledger.policies_differ() {
            true => FleetHealth::Mismatched { cause: POLICIES_DIFFER },
            false => FleetHealth::Shared,
        });
        Ok(true)
    }

    /// Whether any pause has been cut short since this was last asked.
    pub(super) fn take_lifts(&mut self) -> bool {
        let lifts = self.member.replica.ledger.lifts();
        std::mem::replace(&mut self.lifts_seen, lifts) != lifts
    }

    /// When to post even if nothing happens on the key, which has `offered` so much to its calls.
    pub(super) fn next_post(&self, offered: Load, now: Tick) -> Option<Tick> {
        let Member { grant, replica, is_watching, .. } = &self.member;
        let asks_again = (grant.is_in_line() || *is_watching).then(|| grant.next_post());
        let mends_log = replica.is_frozen().then_some(now);
        [asks_again, mends_log, grant.gives_back_at(offered, now)].into_iter().flatten().min()
    }
}

fn limits_of(key: &Key) -> Vec<Limit> {
    let (rates, quota) = key.stated_limits();
    let rates = rates.map(|rate| Limit::Rate {
        amount: rate.amount,
        span_ns: rate.span,
        burst: rate.burst,
        counts_cost: rate.unit == Unit::Cost,
    });
    let quota = quota.filter(|quota| quota.enforce);
    rates.chain(quota.map(|quota| Limit::Month(quota.per_month))).collect()
}
