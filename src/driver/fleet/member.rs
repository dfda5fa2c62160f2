//! What a fleet means for one key's calls, and when the key posts. All of it runs under the key's lock,
//! and does no IO.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use redis::Pipeline;

use super::error::Fault;
use super::grant::{GRANT_LIFE, Grant};
use super::health::Changes;
use super::lessons::Lessons;
use super::outbox::Outbox;
use super::post::{Limit, Post, Report, Want, default_lapse};
use super::replica::{Answer, Log, Replica};
use crate::base::calendar::month_of;
use crate::base::failure::Failure;
use crate::base::stop::Cause;
use crate::base::time::{Nanos, Now, Tick, nanos};
use crate::base::wait::WaitReason;
use crate::decide::{Demand, Feedback};
use crate::driver::clock::seed;
use crate::key::fleet::Backlog;
use crate::key::outside::{Event, Question};
use crate::key::{Key, Turn, pause_ids};
use crate::limits::{ASKING, Load, Month, Pause, Wait, never_fits};
use crate::policy::{Action, Settings};
use crate::reply::advertised::Unit;
use crate::{FleetHealth, Usage};

const POLICIES_DIFFER: &str =
    "the processes' policies have different limits, and the stricter hold";
const COUNT_LOST: &str =
    "the store lost part of the month's count, which this process has put back";

#[derive(Default)]
pub(super) struct Member {
    id: u64,
    replica: Replica,
    outbox: Outbox,
    grant: Grant,
    lessons: Lessons,
    changes: Arc<Changes>,
    /// It is to post, even with no news and no call waiting.
    wants_refresh: bool,
    /// Since when a call has waited for an answer.
    asking_since: Option<Tick>,
    /// A call is waiting out one of the fleet's pauses, which another member may lift.
    is_watching: bool,
    /// It is in the worker's inbox.
    is_queued: bool,
    health: Option<FleetHealth>,
    /// Calls go on without an answer that takes this long, even if no fault is reported.
    patience: Nanos,
    lapse: Nanos,
    /// When this member's probe of a pause was sent, by the pause's id.
    probes: BTreeMap<u64, Tick>,
}

impl Member {
    pub(super) fn new(replica: Replica, timeout: Duration, changes: Arc<Changes>) -> Self {
        let (id, timeout) = (seed(), nanos(timeout));
        let (patience, lapse) = (3 * timeout, default_lapse().max(4 * timeout));
        Self { id, replica, changes, wants_refresh: true, patience, lapse, ..Self::default() }
    }

    /// Whether the worker must be told that there is something to post. It is told only once.
    pub(super) fn needs_worker(&mut self) -> bool {
        self.wants_to_post() && !mem::replace(&mut self.is_queued, true)
    }

    /// While the store is down, only a timer or the user has it tried again.
    fn wants_to_post(&self) -> bool {
        self.wants_refresh
            || !self.is_down() && (self.asking_since.is_some() || self.outbox.has_unposted())
    }

    /// When to post even if nothing happens on the key, which has `offered` so much to its calls.
    pub(super) fn next_post(&self, offered: Load, now: Tick) -> Option<Tick> {
        let Self { grant, replica, is_watching, .. } = self;
        let asks_again = (grant.next_turn.is_some() || *is_watching).then(|| grant.next_post());
        let mends_log = (replica.log == Log::Frozen).then_some(now);
        [asks_again, mends_log, grant.gives_back_at(offered, now)].into_iter().flatten().min()
    }

    /// Adds its commands for the store, if it has anything to say.
    pub(super) fn request(
        &mut self,
        key: &mut Key,
        backlog: Backlog,
        policy: &Settings,
        commands: &mut Pipeline,
    ) {
        let (Backlog { is_waiting, offered, sendable }, now) = (backlog, key.now());
        (self.is_queued, self.is_watching) = (false, self.is_watching && is_waiting);
        if self.replica.log == Log::Unread {
            return self.replica.ask_to_read(commands);
        }
        let lessons = self.lessons.share(key, policy);
        let is_due = self.next_post(offered, now.tick).is_some_and(|at| at <= now.tick);
        if !is_due && !self.wants_to_post() && lessons.is_empty() {
            return;
        }
        self.grant.keep_only(offered, now.tick);
        let news = self.outbox.report(self.grant.holding(now.tick), now);
        // No grant is sound until the store has all the news.
        let want = sendable.filter(|_| !self.outbox.has_held_back).and_then(|(cost_each, more)| {
            let first = self.grant.lacking(offered + Load::one(cost_each), now.tick);
            (first != Load::default()).then_some(Want { first, more, cost_each })
        });
        let report = Report { limits: limits_of(key), want, lessons, ..news };
        let (member, number, lapse_ns) = (self.id, self.outbox.number, self.lapse);
        self.replica
            .ask_to_post(commands, &Post { member, number, lapse_ns, report, version1: None });
        self.wants_refresh = false;
    }

    /// Whether a pause may have ended early; or `None` if it takes another round trip.
    pub(super) fn take_answer(
        &mut self,
        answer: Answer,
        key: &mut Key,
        policy: &Settings,
    ) -> Result<Option<bool>, Fault> {
        let (now, posted) = (key.now(), self.outbox.posted);
        let verdict = match self.replica.log {
            Log::Unread => {
                self.replica.take_reading(answer, self.id, &limits_of(key)).map(|()| None)
            }
            _ => self.replica.take_posting(answer),
        }?;
        verdict.inspect(|verdict| self.outbox.confirm(verdict.at));
        if let Some(count) = self.replica.count_before_loss.take() {
            self.outbox.raise_count(count, now);
            // A grant that was made on too low a count is void.
            self.outbox.has_held_back = true;
            self.changes.record(false, &FleetHealth::Mismatched { cause: COUNT_LOST });
        }
        let Some(verdict) = verdict.filter(|_| !self.outbox.has_held_back) else {
            self.wants_refresh = true;
            return Ok(None);
        };
        // The others may by now have written off what this member holds.
        if now.tick - posted > self.lapse - GRANT_LIFE {
            return Err(Fault::TooSlow);
        }
        self.grant.renew(verdict, posted, now.tick);
        self.asking_since = None;
        self.set_health(match self.replica.ledger.policies_differ() {
            true => FleetHealth::Mismatched { cause: POLICIES_DIFFER },
            false => FleetHealth::Shared,
        });
        self.lessons.adopt(&self.replica.ledger, key, policy);
        Ok(Some(mem::take(&mut self.replica.ledger.has_lifted)))
    }

    /// As [`fail`](Self::fail), after a round trip that may have left the log in any state.
    pub(super) fn lose_log(&mut self, fault: &Fault) {
        self.replica.log = Log::Unread;
        self.fail(fault);
    }

    fn set_health(&mut self, health: FleetHealth) {
        if self.health.as_ref() != Some(&health) {
            self.changes.record(self.is_down(), &health);
            self.health = Some(health);
        }
    }

    /// Calls go on without the store until it answers again.
    pub(super) fn fail(&mut self, fault: &Fault) {
        self.grant.keep_only(Load::default(), 0);
        (self.asking_since, self.wants_refresh) = (None, false);
        self.set_health(FleetHealth::Down { cause: fault.to_string().into() });
    }

    pub(super) fn check(&mut self, question: Question<'_>, turn: &mut Turn) -> Result<(), Cause> {
        let Question { started, now, .. } = question;
        if self.asking_since.is_some_and(|since| now.tick >= since + self.patience) {
            self.fail(&Fault::TooSlow);
        }
        if self.is_down() {
            // The count can only have grown since it was last known.
            return self.month_stop(now).map_or(Ok(()), Err);
        }
        let mut paused = *turn;
        let wait = match self.check_ledger(question, &mut paused) {
            Ok(false) => self.wait_for_grant(question, turn.wait().is_some()),
            // Another member may have lifted the cause since the last answer.
            _ if !self.grant.is_current(started, now.tick) => Some(self.ask(now.tick)),
            Err(cause) => return Err(cause),
            Ok(true) => {
                self.wants_refresh |= !mem::replace(&mut self.is_watching, true);
                *turn = paused;
                None
            }
        };
        turn.in_key = Wait::both(turn.in_key, wait);
        Ok(())
    }

    /// Why the ledger stops a call; or else whether it has added any pause to the call's turn.
    fn check_ledger(&self, question: Question<'_>, turn: &mut Turn) -> Result<bool, Cause> {
        let Question { demand, policy, now, .. } = question;
        self.month_stop(now).map_or(Ok(()), Err)?;
        let largest = self.replica.ledger.limits.largest_cost();
        if largest.is_some_and(|largest| Load::one(demand.cost).cost > largest) {
            return Err(never_fits(WaitReason::Fleet));
        }
        let mut is_paused = false;
        for id in pause_ids(demand) {
            if let Some((pause, fleet_time)) = self.pause(id, now.tick) {
                is_paused |= turn.check_pause(id, &pause, policy, fleet_time)?;
            }
        }
        Ok(is_paused)
    }

    /// The store is asked for a grant only if nothing else holds the call.
    fn wait_for_grant(&mut self, question: Question<'_>, is_held: bool) -> Option<Wait> {
        let Question { demand, load, now: Now { tick: now, .. }, .. } = question;
        if self.grant.lacking(load, now) == Load::default() {
            return None;
        }
        self.lessons.waiting.insert(demand.scope);
        match self.grant.wait_in_line(now) {
            Some(wait) if is_held => Some(Wait { delay: 1, ..wait }),
            // The next answer wakes the call. This only finds out that none is coming.
            Some(wait) => Some(Wait { delay: wait.delay + self.patience, ..wait }),
            None => (!is_held).then(|| self.ask(now)),
        }
    }

    fn ask(&mut self, now: Tick) -> Wait {
        let delay = *self.asking_since.get_or_insert(now) + self.patience - now;
        Wait { reason: WaitReason::Fleet, least: 0, expected: ASKING, delay }
    }

    /// A pause that the fleet is under, and the fleet's time.
    fn pause(&self, id: u64, now: Tick) -> Option<(Pause, Tick)> {
        let mut pause = self.replica.ledger.pauses.get(&id)?.clone();
        let time = self.grant.fleet_time(now)?;
        if let Some(&sent) = self.probes.get(&id) {
            pause.last_contact = pause.last_contact.max(time.saturating_sub(now - sent));
        }
        (pause.until() > time && !self.outbox.is_lifting_pauses()).then_some((pause, time))
    }

    /// The fleet's month with this member's news, and the store's time.
    fn month(&self, now: Now) -> Option<(Month, i64)> {
        let ledger = &self.replica.ledger;
        let time = ledger.store_time(self.grant.fleet_time(now.tick)?);
        let mut month = ledger.month.clone();
        month.turn(time);
        month.count = self.outbox.count_after(month.count, now);
        Some((month, time))
    }

    fn month_stop(&self, now: Now) -> Option<Cause> {
        let quota = self.replica.ledger.limits.quota()?;
        self.month(now).and_then(|(month, time)| month.stop(Some(quota), time))
    }

    fn is_down(&self) -> bool {
        matches!(self.health, Some(FleetHealth::Down { .. }))
    }

    pub(super) fn record(&mut self, event: Event<'_>, now: Now) {
        match event {
            Event::Sent(demand) => self.record_send(demand, now),
            Event::Settled { demand, sent, feedback } => {
                self.record_reply(demand, sent, feedback, now)
            }
            Event::Paused(id, pause) => self.outbox.pause(id, pause),
            Event::PausesLifted => self.outbox.lift_pauses(),
            Event::CostCorrected { .. } if self.is_down() => {}
            Event::CostCorrected { sent, charged, actual } => {
                let news = self.outbox.news(now);
                match actual.checked_sub(charged) {
                    Some(cost) => news.sent = news.sent + Load { calls: 0, cost },
                    None => news.refunds.push((sent, charged - actual)),
                }
            }
            Event::MonthSet(count) => {
                let news = self.outbox.news(now);
                (news.count, news.count_floor, news.counted) = (Some(count), 0, 0);
            }
            // It may be the fleet's own count, restored, so it is not added to that.
            Event::Joined { month_count } => self.outbox.raise_count(month_count, now),
            Event::Refresh => self.wants_refresh = true,
        }
    }

    fn record_send(&mut self, demand: &Demand, now: Now) {
        let granted = self.grant.take(Load::one(demand.cost), now.tick);
        let news = self.outbox.news(now);
        (news.sent, news.counted) = (news.sent + granted, news.counted + 1);
        if self.is_down() {
            return;
        }
        self.lessons.sending.insert(demand.scope);
        for id in pause_ids(demand) {
            if self.pause(id, now.tick).is_some() {
                self.probes.insert(id, now.tick);
                self.outbox.news(now).probes.push((id, None));
            }
        }
    }

    fn record_reply(&mut self, demand: &Demand, sent: Now, feedback: &Feedback, now: Now) {
        let never_left = matches!(feedback.failure, Some(Failure::NotSent | Failure::Permanent));
        if never_left && month_of(now.unix).contains(&sent.unix) {
            self.outbox.news(now).counted -= 1;
        }
        for id in pause_ids(demand) {
            if self.probes.get(&id) == Some(&sent.tick) {
                self.probes.remove(&id);
                let success = (feedback.action == Action::Done).then_some((id, Some(1)));
                self.outbox.news(now).probes.extend(success);
            }
        }
    }

    pub(super) fn show(&self, usage: &mut Usage, now: Now) {
        usage.fleet = self.health.clone().or(Some(FleetHealth::Joining));
        usage.month_count = self.month(now).map_or(usage.month_count, |(month, _)| month.count);
        let pauses = self.replica.ledger.pauses.keys().filter_map(|&id| self.pause(id, now.tick));
        let paused = pauses.map(|(pause, time)| pause.until() - time).max();
        usage.paused_for = usage.paused_for.max(paused.map(Duration::from_nanos));
        let in_line = self.grant.wait_in_line(now.tick).map(|wait| wait.reason);
        let held_by = paused.map(|_| WaitReason::Pause).or(in_line);
        usage.held_by = usage.held_by.or(held_by.filter(|_| !self.is_down()));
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
