//! A key's part in a fleet: what it has to report, and what it makes of the answer.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::report::{Limit, News, PauseLeft, Report, SharedLesson, Want};
use super::{Key, Permit, Usage};
use crate::base::calendar::month_of;
use crate::base::failure::Failure;
use crate::base::step::WaitReason;
use crate::base::time::{Nanos, Now, SECOND, Tick};
use crate::decide::{Feedback, Signal};
use crate::learn::Lesson;
use crate::limits::allowance::{ANSWER_LIFE, Allowance, FleetHealth, GRANT_LIFE, View};
use crate::limits::{Load, Probe};
use crate::policy::Settings;
use crate::reply::advertised::Unit;

/// The most sends that are asked for at once.
const MOST_WANTED: u32 = 4096;
const TEACH_EVERY: Nanos = SECOND;

#[derive(Debug)]
pub(super) struct Shared {
    pub allowance: Allowance,
    news: News,
    /// The month that the news is of.
    month: Range<i64>,
    /// The scopes whose pause the store has not heard of.
    paused: BTreeSet<u64>,
    /// The fleet's pause that a send in flight is probing, by that send's time.
    probing: Vec<(Tick, u64, Probe)>,
    /// When lessons were last reported.
    taught: Tick,
}

/// What the store makes of a report.
pub(crate) struct Answer {
    pub grant: Load,
    pub view: View,
    pub lessons: Vec<SharedLesson>,
    pub health: FleetHealth,
}

impl Shared {
    /// The news, to add to.
    fn news(&mut self, now: Now) -> &mut News {
        self.turn_month(now);
        self.allowance.ring();
        &mut self.news
    }

    /// A count of one month says nothing of the next.
    fn turn_month(&mut self, now: Now) {
        if !self.month.contains(&now.unix) {
            self.month = month_of(now.unix);
            (self.news.count, self.news.count_floor, self.news.counted) = (None, 0, 0);
        }
    }

    fn has_news(&self) -> bool {
        self.news != News::default() || !self.paused.is_empty()
    }

    pub(super) fn send(&mut self, scope: u64, own: Load, now: Now) {
        let sent = if self.allowance.take(own, now.tick) { own } else { Load::default() };
        let news = self.news(now);
        (news.sent, news.counted) = (news.sent + sent, news.counted + 1);
        if self.allowance.is_down(now.tick) {
            return;
        }
        for id in [0, scope] {
            let pause = self.allowance.view.pauses.get_mut(&id);
            if let Some(probe) = pause.and_then(|pause| pause.send(now.tick)) {
                self.probing.retain(|&(_, other, _)| other != id);
                self.probing.push((now.tick, id, probe));
                self.news.probes.push((id, None));
            }
        }
    }

    pub(super) fn settle(&mut self, permit: &Permit, scope: u64, feedback: Feedback, now: Now) {
        let Feedback { signal, failure, whole_key, .. } = feedback;
        if failure == Some(Failure::NotSent) && self.month.contains(&permit.sent.unix) {
            self.news(now).counted -= 1;
        }
        if matches!(signal, Signal::Throttled | Signal::QuotaSpent) {
            self.paused.insert(if whole_key { 0 } else { scope });
            self.allowance.ring();
        }
        while let Some(index) = self.probing.iter().position(|it| it.0 == permit.sent.tick) {
            let (_, id, probe) = self.probing.swap_remove(index);
            if signal == Signal::Done {
                self.news(now).probes.push((id, Some(probe)));
            }
        }
    }

    pub(super) fn correct_cost(&mut self, sent: Tick, charged: u64, actual: u64, now: Now) {
        if !self.allowance.is_down(now.tick) {
            let news = self.news(now);
            match actual.checked_sub(charged) {
                Some(cost) => news.sent = news.sent + Load { calls: 0, cost },
                None => news.refunds.push((sent, charged - actual)),
            }
        }
    }

    pub(super) fn set_month_count(&mut self, count: u64, now: Now) {
        let news = self.news(now);
        (news.count, news.count_floor, news.counted) = (Some(count), 0, 0);
    }

    pub(super) fn lift_pause(&mut self) {
        self.news.lifts_pauses = true;
        self.paused.clear();
        self.allowance.view.pauses.clear();
        self.allowance.ring();
    }

    /// Puts the fleet's figures in place of this process's.
    pub(super) fn show(&self, usage: &mut Usage, now: Tick) {
        let view = &self.allowance.view;
        if view.came > 0 {
            usage.month_count = self.news.count_after(view.month_count);
        }
        let paused = view.pauses.values().map(|pause| pause.until().saturating_sub(now)).max();
        let paused = paused.filter(|&left| left > 0).map(Duration::from_nanos);
        usage.paused_for = usage.paused_for.max(paused);
        let reason = match paused {
            Some(_) => Some(WaitReason::Pause),
            None => self.allowance.refusal(now).map(|_| WaitReason::Fleet),
        };
        usage.held_by = usage.held_by.or(reason.filter(|_| !self.allowance.is_down(now)));
        usage.fleet = Some(self.allowance.health(now));
    }
}

impl Key {
    /// From now on each send needs a grant. `bell` rings, under the key's lock, for a [`report`](Self::report).
    pub(crate) fn join_fleet(&mut self, bell: Waker) {
        let now = self.now;
        let scopes = self.scopes.iter().map(|(id, scope)| (id, scope.pause.until()));
        let pauses = scopes.chain([(0, self.ceiling.pause.until())]);
        let shared = self.shared.insert(Box::new(Shared {
            allowance: Allowance::new(bell),
            news: News::default(),
            month: 0..0,
            paused: pauses.filter(|&(_, until)| until > now.tick).map(|(id, _)| id).collect(),
            probing: Vec::new(),
            taught: 0,
        }));
        // A restored count may have been the fleet's own, so it is not added to that.
        self.ceiling.month.turn(now.unix);
        shared.news(now).count_floor = self.ceiling.month.count;
    }

    /// What to tell the store, if there is anything to tell or ask, or if a look is wanted.
    /// Follow it with [`hear`](Self::hear) or [`miss`](Self::miss).
    pub(crate) fn report(&mut self, look: bool, policy: &Settings) -> Option<Report> {
        self.dispatch(policy);
        let (now, want) = (self.now, self.want(policy));
        let shared = self.shared.as_mut()?;
        shared.turn_month(now);
        let is_needed = shared.allowance.answer_bell();
        let gives_back = shared.allowance.keep_only(self.queue.offered(), now.tick);
        let allowance = &shared.allowance;
        // A want that was refused is made again when it is due, or else withdrawn.
        let asks = (want.is_some() || allowance.view.turn.is_some())
            && allowance.refusal(now.tick).is_none();
        let is_stale = !allowance.held_scopes.is_empty() && !allowance.is_fresh(now.tick);
        if !(look || is_needed || gives_back || asks || is_stale || shared.has_news()) {
            return None;
        }
        let pauses = mem::take(&mut shared.paused).into_iter().map(|scope| {
            let pause =
                if scope == 0 { &self.ceiling.pause } else { &self.scopes.get(scope).pause };
            let throttle_ns = pause.throttle_until.saturating_sub(now.tick);
            PauseLeft { scope, throttle_ns, quota_ns: pause.quota_until.saturating_sub(now.tick) }
        });
        Some(Report {
            pauses: pauses.collect(),
            holding: shared.allowance.holding(now.tick),
            news: mem::take(&mut shared.news),
            want,
            limits: self.limits(),
            lessons: self.lessons(policy),
        })
    }

    /// Takes the store's answer, and says when to report again if the bell does not ring before.
    pub(crate) fn hear(&mut self, answer: Answer, policy: &Settings) -> Option<Tick> {
        let Answer { grant, view, lessons, health } = answer;
        let now = self.now.tick;
        lessons.iter().for_each(|lesson| self.adopt(lesson, policy));
        let shared = self.shared.as_mut()?;
        shared.allowance.hear(grant, view, health);
        self.reconsider(policy);

        let allowance = &self.shared.as_ref()?.allowance;
        let (holding, offered) = (allowance.holding(now), self.queue.offered());
        let turn = allowance.view.turn.map(|_| allowance.refusal(now).map_or(now, |(_, due)| due));
        let gives_back = (holding != Load::default())
            .then(|| if holding.calls > offered.calls { now } else { now + GRANT_LIFE });
        let look = (!allowance.held_scopes.is_empty()).then_some(now + ANSWER_LIFE);
        [turn, gives_back, look].into_iter().flatten().min()
    }

    /// Takes back a report that the store did not take. With a `fault`, calls go on without it.
    pub(crate) fn miss(&mut self, report: Report, fault: Option<Arc<str>>, policy: &Settings) {
        let Some(shared) = &mut self.shared else { return };
        if !shared.news.lifts_pauses {
            shared.paused.extend(report.pauses.iter().map(|pause| pause.scope));
        }
        shared.news.put_back(report.news);
        fault.into_iter().for_each(|cause| shared.allowance.fail(cause));
        self.reconsider(policy);
    }

    fn reconsider(&mut self, policy: &Settings) {
        let held = self.shared.iter_mut().flat_map(|it| mem::take(&mut it.allowance.held_scopes));
        held.for_each(|scope| self.queue.open_scope(scope));
        self.dispatch_and_watch(policy);
    }

    /// The sends that only the lack of a grant holds back, as far as the next call's scope shows.
    fn want(&mut self, policy: &Settings) -> Option<Want> {
        let now = self.now.tick;
        let (lane, own) = self.queue.next(now).map(|next| (next.lane, Load::one(next.cost)))?;
        let offered = self.queue.offered();
        let allowance = &mut self.shared.as_mut()?.allowance;
        let first = allowance.lacking(offered + own, now);
        let behind = (self.queue.len() as u64 - offered.calls - 1).min(MOST_WANTED.into());
        let mut fits = |calls: u64| {
            let ahead = Load { calls, cost: calls * own.cost };
            matches!(self.own_waits(lane, own, ahead, policy), (None, None))
        };
        if first == Load::default() || !fits(0) {
            return None;
        }
        Some(Want { first, more: most_that_fit(behind, fits) as u32, cost_each: own.cost })
    }

    fn limits(&self) -> Vec<Limit> {
        let rates = self.ceiling.rates.iter().map(|rate| Limit::Rate {
            amount: rate.limit.amount,
            span_ns: rate.limit.span,
            burst: rate.limit.burst,
            counts_cost: rate.limit.unit == Unit::Cost,
        });
        let quota = self.ceiling.quota.filter(|quota| quota.enforce);
        rates.chain(quota.map(|quota| Limit::Month(quota.per_month))).collect()
    }

    fn lessons(&mut self, policy: &Settings) -> Vec<SharedLesson> {
        let now = self.now.tick;
        let shared = self.shared.as_mut().filter(|shared| now >= shared.taught + TEACH_EVERY);
        let (Some(shared), Some(learn)) = (shared, policy.learn) else { return Vec::new() };
        let since = shared.taught;
        let lessons = self.scopes.iter().filter_map(|(scope, state)| {
            let Lesson { rate, cap, at } = state.learner.lesson().filter(|it| it.at > since)?;
            let left_ns = learn.forget.saturating_sub(now.saturating_sub(at));
            Some(SharedLesson { scope, rate, in_flight: cap, left_ns })
        });
        let lessons: Vec<_> = lessons.collect();
        shared.taught = if lessons.is_empty() { since } else { now };
        lessons
    }

    /// Another's lesson spares a newcomer its opening wave. After that its own replies teach it.
    fn adopt(&mut self, lesson: &SharedLesson, policy: &Settings) {
        let SharedLesson { scope, rate, in_flight: cap, left_ns } = *lesson;
        let Some(learn) = policy.learn.filter(|_| self.queue.has_scope(scope)) else { return };
        let (scope, now) = (self.scopes.get(scope), self.now.tick);
        if scope.advertised.sent.calls == 0 && scope.learner.lesson().is_none() {
            let at = now.saturating_sub(learn.forget.saturating_sub(left_ns));
            scope.learner.adopt(Lesson { rate, cap: cap.map(|cap| cap.max(1)), at }, now);
        }
    }
}

/// The largest count up to `most` that fits, given that 0 does and that less than what fits, fits.
pub(crate) fn most_that_fit(most: u64, mut fits: impl FnMut(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}
