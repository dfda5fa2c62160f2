//! A member's exchanges with the store: when it posts, what, and what it makes of the answer.
//!
//! A key is always locked before its member.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Pipeline, Value};

use super::error::Fault;
use super::grant::GRANT_LIFE;
use super::health::Changes;
use super::member::Member;
use super::post::{Limit, Post, Report, Want, default_lapse};
use super::replica::{Log, Replica};
use super::worker::{Progress, Task, Worker};
use crate::base::stop::Cause;
use crate::base::time::{Nanos, Now, Tick, nanos};
use crate::decide::Demand;
use crate::driver::clock::{now, seed};
use crate::key::fleet::Backlog;
use crate::key::outside::{Event, Outside};
use crate::key::{Key, Turn};
use crate::limits::Load;
use crate::policy::Settings;
use crate::reply::advertised::Unit;
use crate::{FleetHealth, Retrier, Usage};

const POLICIES_DIFFER: &str =
    "the processes' policies have different limits, and the stricter hold";
const COUNT_LOST: &str =
    "the store lost part of the month's count, which this process has put back";

/// Ties a key to its member and to the worker.
pub(super) struct Link {
    /// The key holds its link, so the link must not hold the key.
    key: Box<dyn Fn() -> Option<Retrier> + Send + Sync>,
    worker: Arc<Worker>,
    exchange: Mutex<Exchange>,
}

#[derive(Default)]
struct Exchange {
    member: Member,
    lapse: Nanos,
    /// It is in the worker's inbox.
    is_queued: bool,
    /// When the latest post was made, and whether it had to leave news for the next.
    posted: Tick,
    has_held_back: bool,
    lifts_seen: u64,
}

impl Link {
    pub(super) fn attach(
        key: &Retrier,
        replica: Replica,
        worker: &Arc<Worker>,
        changes: &Arc<Changes>,
    ) {
        let timeout = nanos(worker.timeout);
        let member = Member::new(seed(), replica, timeout, changes.clone());
        let lapse = default_lapse().max(4 * timeout);
        let exchange = Mutex::new(Exchange { member, lapse, ..Exchange::default() });
        let link = Self { key: Box::new(key.downgrade()), worker: worker.clone(), exchange };
        key.lock_at(now()).join(Box::new(Arc::new(link)));
    }

    fn lock(&self) -> MutexGuard<'_, Exchange> {
        self.exchange.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the member, and calls the worker if it then has something to post.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Member) -> T) -> T {
        let Exchange { member, is_queued, .. } = &mut *self.lock();
        let result = change(member);
        if member.wants_to_post()
            && !mem::replace(is_queued, true)
            && let Err(fault) = self.worker.run(self.clone())
        {
            member.fail(&fault);
        }
        result
    }
}

impl Outside for Arc<Link> {
    fn check(
        &self,
        demand: &Demand,
        started: Tick,
        load: Load,
        turn: &mut Turn,
        policy: &Settings,
        now: Now,
    ) -> Result<(), Cause> {
        self.update(|member| member.check(demand, started, load, turn, policy, now))
    }

    fn record(&self, event: Event<'_>, now: Now) {
        self.update(|member| member.record(event, now));
    }

    fn show(&self, usage: &mut Usage, now: Now) {
        self.lock().member.show(usage, now);
    }
}

impl Task for Link {
    fn key(&self) -> Option<Retrier> {
        (self.key)()
    }

    fn request(&self, retrier: &Retrier, commands: &mut Pipeline) {
        let (mut key, policy) = (retrier.lock_at(now()), retrier.settings());
        let (backlog, now) = (key.backlog(policy), key.now());
        let exchange = &mut *self.lock();
        exchange.is_queued = false;
        exchange.member.is_watching &= backlog.is_waiting;
        if exchange.member.replica.log == Log::Unread {
            return exchange.member.replica.ask_to_read(commands);
        }
        let lessons = exchange.member.lessons.share(&mut key, policy);
        let is_due = exchange.next_post(backlog.offered, now.tick).is_some_and(|at| at <= now.tick);
        if is_due || exchange.member.wants_to_post() || !lessons.is_empty() {
            let report =
                Report { limits: limits_of(&key), lessons, ..exchange.report(backlog, now) };
            exchange.post(commands, report, now.tick);
        }
    }

    fn take_replies(
        &self,
        retrier: &Retrier,
        replies: Vec<Value>,
        store_time: Tick,
    ) -> Result<Progress, Fault> {
        let (mut key, policy) = (retrier.lock_at(now()), retrier.settings());
        // The key's clock is ahead of the system's where a test has paused tokio's.
        let (now, mut exchange) = (key.now().tick, self.lock());
        if !exchange.take_replies(replies, &key, store_time)? {
            exchange.member.wants_refresh = true;
            return Ok(Progress::NeedsAnotherTrip);
        }
        let Exchange { member: Member { lessons, replica, .. }, lifts_seen, .. } = &mut *exchange;
        lessons.adopt(&replica.ledger, &mut key, policy);
        let lifts = replica.ledger.state.lifts;
        let pauses_have_ended = mem::replace(lifts_seen, lifts) != lifts;
        drop(exchange);
        let offered = key.resume(pauses_have_ended, policy);
        let next = self.lock().next_post(offered, now);
        Ok(Progress::Done { again_in: next.map(|at| Duration::from_nanos(at.saturating_sub(now))) })
    }

    fn fail(&self, retrier: &Retrier, fault: &Fault) {
        let mut key = retrier.lock_at(now());
        self.lock().member.replica.log = Log::Unread;
        self.lock().member.fail(fault);
        key.resume(true, retrier.settings());
    }
}

impl Exchange {
    /// When to post even if nothing happens on the key, which has `offered` so much to its calls.
    fn next_post(&self, offered: Load, now: Tick) -> Option<Tick> {
        let Member { grant, replica, is_watching, .. } = &self.member;
        let asks_again = (grant.next_turn.is_some() || *is_watching).then(|| grant.next_post());
        let mends_log = (replica.log == Log::Frozen).then_some(now);
        [asks_again, mends_log, grant.gives_back_at(offered, now)].into_iter().flatten().min()
    }

    /// The news, and the sends that it holds and wants.
    fn report(&mut self, Backlog { offered, sendable, .. }: Backlog, now: Now) -> Report {
        let Member { outbox, grant, replica, changes, .. } = &mut self.member;
        if let Some(known) = replica.before_loss.take_if(|_| !outbox.must_repeat()) {
            let news = outbox.news(now);
            // A count that the user has just set stands.
            if news.count.is_none() {
                news.count_floor = news.count_floor.max(known.month.count);
            }
            changes.record(false, &FleetHealth::Mismatched { cause: COUNT_LOST });
        }
        let news = outbox.report(now);
        // No grant is sound until the store has all the news.
        self.has_held_back = outbox.has_unposted() || replica.before_loss.is_some();
        grant.keep_only(offered, now.tick);
        let want = sendable.filter(|_| !self.has_held_back).and_then(|(cost_each, more)| {
            let first = grant.lacking(offered + Load::one(cost_each), now.tick);
            (first != Load::default()).then_some(Want { first, more, cost_each })
        });
        Report { holding: grant.holding(now.tick) + outbox.unposted_sends(), want, ..news }
    }

    fn post(&mut self, commands: &mut Pipeline, report: Report, now: Tick) {
        let (member, number, lapse_ns) = (self.member.id, self.member.outbox.number, self.lapse);
        let post = Post { member, number, lapse_ns, report, version1: None };
        self.member.replica.ask_to_post(commands, &post);
        (self.posted, self.member.wants_refresh) = (now, false);
    }

    /// False if it takes another round trip.
    fn take_replies(
        &mut self,
        replies: Vec<Value>,
        key: &Key,
        store_time: Tick,
    ) -> Result<bool, Fault> {
        let (member, now) = (&mut self.member, key.now().tick);
        if member.replica.log == Log::Unread {
            member.replica.take_reading(replies, member.id, &limits_of(key), store_time)?;
            return Ok(false);
        }
        let Some(verdict) = member.replica.take_posting(replies, store_time)? else {
            return Ok(false);
        };
        member.outbox.confirm(self.posted, verdict.at);
        // The others may by now have written off what this member holds.
        if now - self.posted > self.lapse - GRANT_LIFE {
            return Err(Fault::TooSlow);
        }
        if !self.has_held_back {
            member.grant.renew(verdict, self.posted, now);
            member.asking_since = None;
            member.set_health(match member.replica.ledger.policies_differ() {
                true => FleetHealth::Mismatched { cause: POLICIES_DIFFER },
                false => FleetHealth::Shared,
            });
        }
        Ok(!self.has_held_back)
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
