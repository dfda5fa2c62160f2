//! Where a fleet's key stands, as its log tells. Every process that replays the log gets the same.
//!
//! A send counts against the limits from when it is reported, which is after it was made, and until
//! then its grant does. Ticks here are Unix nanoseconds on the fleet's clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::earlier::Earlier;
use super::limits::{Limits, SavedLimit};
use super::log::{Id, Post};
use super::turns::{LAPSE, Turns};
use crate::FleetHealth;
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::key::report::{Limit, News, PauseLeft, SharedLesson, Want};
use crate::key::saved::SavedMonth;
use crate::key::shared::{Answer, most_that_fit};
use crate::limits::allowance::{Turn, View};
use crate::limits::{Load, Month, Pause};

const DAY: Nanos = 86_400 * SECOND;
/// How long a mismatch is shown after it was last seen.
const MISMATCH: Nanos = 60 * SECOND;
const POLICIES_DIFFER: &str =
    "the processes' policies have different limits, and the stricter hold";
const RELEASES_DIFFER: &str =
    "a process of an earlier release has this name, and keeps to the rate limit apart; upgrade it";

#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    limits: Limits,
    month: Month,
    pauses: BTreeMap<u64, Pause>,
    plain: Plain,
}

/// The parts that are stored as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Plain {
    /// The entry that the log started from, and the last that has been taken in.
    start: Id,
    after: Id,
    clock_ns: Tick,
    /// How far that is ahead of the store's: the sum of the store's steps back.
    skew_ns: Nanos,
    turns: Turns,
    /// By member, the number of its latest post and when that came, for as long as it may come again.
    #[serde(default)]
    posts: BTreeMap<u64, (u64, Tick)>,
    /// By scope, each with when it was learned of.
    lessons: BTreeMap<u64, (SharedLesson, Tick)>,
    earlier: Option<Earlier>,
    policies_differ_until_ns: Tick,
    releases_differ_until_ns: Tick,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLedger {
    limits: Vec<SavedLimit>,
    month: SavedMonth,
    /// The scope, the ends of the throttle's and the quota's pause, the last contact, and the replies.
    pauses: Vec<[u64; 5]>,
    state: Plain,
}

/// What a post has been granted, and when it may have more.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    pub at: Tick,
    grant: Load,
    turn: Option<Turn>,
}

impl Ledger {
    /// A fleet's first ledger, which goes on from whatever version 1 has left.
    pub(super) fn first(
        (member, limits): (u64, &[Limit]),
        earlier: Option<Earlier>,
        mut ages_of_sends: Vec<Nanos>,
        store_time: Tick,
    ) -> Self {
        let mut ledger = Self::default();
        ledger.advance(store_time);
        ledger.limits.state(limits, member, store_time);
        ages_of_sends.sort_unstable();
        for age in ages_of_sends.into_iter().rev() {
            ledger.limits.take(Load::one(0), store_time.saturating_sub(age));
        }
        earlier.into_iter().for_each(|earlier| ledger.take_earlier(earlier));
        ledger
    }

    /// If the store's clock has stepped back, the fleet's goes on from where it was.
    pub(super) fn start_at(&mut self, id: Id) {
        let plain = &mut self.plain;
        (plain.start, plain.after) = (id, id);
        plain.skew_ns = plain.skew_ns.max(plain.clock_ns.saturating_sub(id.time() + MILLISECOND));
    }

    pub(super) fn start(&self) -> Id {
        self.plain.start
    }

    pub(super) fn after(&self) -> Id {
        self.plain.after
    }

    pub(super) fn month(&self) -> &Month {
        &self.month
    }

    pub(super) fn knows(&self, earlier: &Earlier) -> bool {
        self.plain.earlier.is_some_and(|known| known.written_us >= earlier.written_us)
    }

    /// For an entry that changes nothing.
    pub(super) fn pass(&mut self, id: Id) {
        self.plain.after = id;
    }

    pub(super) fn take(&mut self, id: Id, post: &Post) -> Verdict {
        self.pass(id);
        self.advance(id.time());
        let (Post { member, number, report, earlier }, now) = (post, self.plain.clock_ns);
        if self.limits.state(&report.limits, *member, now) {
            self.plain.policies_differ_until_ns = now.saturating_add(MISMATCH);
        }
        if let Some(earlier) = earlier.filter(|earlier| !self.knows(earlier)) {
            self.take_earlier(earlier);
            self.plain.releases_differ_until_ns = now.saturating_add(MISMATCH);
        }
        let known = self.plain.posts.get(member).map(|&(known, _)| known);
        if *number == 0 || known < Some(*number) {
            self.plain.posts.insert(*member, (*number, now));
            self.take_news(&report.news);
        }
        report.pauses.iter().for_each(|&pause| self.pause(pause));
        self.plain.lessons.extend(report.lessons.iter().map(|&it| (it.scope, (it, now))));
        self.plain.turns.hear(*member, report.holding, report.want, now);
        let verdict = report.want.map(|want| self.judge(*member, want));
        Verdict { at: now, ..verdict.unwrap_or_default() }
    }

    fn advance(&mut self, store_time: Tick) {
        let plain = &mut self.plain;
        let now = plain.clock_ns.max(store_time.saturating_add(plain.skew_ns));
        plain.clock_ns = now;
        while let Some((held, lapsed)) = plain.turns.next_lapse(now) {
            self.limits.take(held, lapsed);
            self.month.count = self.month.count.saturating_add(held.calls);
        }
        self.month.turn(store_time as i64);
        plain.posts.retain(|_, (_, came)| now.saturating_sub(*came) < LAPSE);
        self.pauses.retain(|_, pause| pause.until() > now);
        plain.lessons.retain(|_, (lesson, heard)| now.saturating_sub(*heard) < lesson.left_ns);
    }

    fn take_news(&mut self, news: &News) {
        let now = self.plain.clock_ns;
        self.limits.take(news.sent, now);
        news.refunds.iter().for_each(|&(sent, cost)| self.limits.refund(cost, sent));
        self.month.count = news.count_after(self.month.count);
        if news.lifts_pauses {
            self.pauses.clear();
        }
        for &(scope, done) in &news.probes {
            match (self.pauses.get_mut(&scope), done) {
                (Some(pause), Some(_)) => pause.probe_done(done),
                (Some(pause), None) => _ = pause.send(now),
                (None, _) => {}
            }
        }
    }

    fn pause(&mut self, PauseLeft { scope, throttle_ns, quota_ns }: PauseLeft) {
        let pause = self.pauses.entry(scope).or_default();
        pause.throttle(throttle_ns, self.plain.clock_ns);
        if quota_ns > 0 {
            pause.spend_quota(quota_ns, self.plain.clock_ns);
        }
    }

    fn take_earlier(&mut self, earlier: Earlier) {
        let known = self.plain.earlier.replace(earlier);
        let added = earlier.month_count.saturating_sub(known.map_or(0, |it| it.month_count));
        self.month.count = self.month.count.saturating_add(added);
        if known.is_none_or(|known| known.pausing_replies != earlier.pausing_replies) {
            self.pause(earlier.pause);
        }
    }

    /// Grants as many of a member's sends as fit behind those whose turn comes first.
    fn judge(&mut self, member: u64, want: Want) -> Verdict {
        let (Self { limits, month, .. }, now) = (&*self, self.plain.clock_ns);
        let (turns, room) = (&self.plain.turns, month.room(limits.quota()));
        let sends = most_that_fit(want.sends(), |sends| {
            let load = turns.load_through(member, sends);
            load.calls <= room && limits.wait(load, now) == 0
        });
        let turn = (sends < want.sends()).then(|| Turn {
            least: limits.wait(turns.held() + want.load(sends + 1), now),
            expected: match limits.wait(turns.load_through(member, sends + 1), now) {
                // The month's last sends are another's, which may yet give them back.
                0 => 100 * MILLISECOND,
                wait => wait,
            },
            gap: limits.gap(Load::one(want.cost_each)).saturating_mul(turns.count_waiting()),
        });
        Verdict { at: now, grant: self.plain.turns.grant(member, sends), turn }
    }

    /// For a question put at `asked`, and answered at `came`, on this process's clock.
    pub(super) fn answer(&self, verdict: Verdict, asked: Tick, came: Tick) -> Answer {
        let (plain, now) = (&self.plain, self.plain.clock_ns);
        let here = |tick: Tick| {
            came.saturating_add(tick.saturating_sub(now)).saturating_sub(now.saturating_sub(tick))
        };
        let pauses = self.pauses.iter().map(|(&scope, pause)| {
            let [throttle_until, quota_until, last_contact] =
                [pause.throttle_until, pause.quota_until, pause.last_contact].map(here);
            (scope, Pause { throttle_until, quota_until, last_contact, ..*pause })
        });
        let lessons = plain.lessons.values().map(|&(lesson, heard)| SharedLesson {
            left_ns: lesson.left_ns.saturating_sub(now.saturating_sub(heard)),
            ..lesson
        });
        Answer {
            grant: verdict.grant,
            view: View {
                asked,
                came,
                turn: verdict.turn,
                month_count: self.month.count,
                month_stop: self.month.stop(self.limits.quota(), self.store_time()),
                largest_cost: self.limits.largest_cost(),
                pauses: pauses.filter(|(_, pause)| pause.until() > came).collect(),
            },
            lessons: lessons.collect(),
            health: if now < plain.releases_differ_until_ns {
                FleetHealth::Mismatched { cause: RELEASES_DIFFER }
            } else if now < plain.policies_differ_until_ns {
                FleetHealth::Mismatched { cause: POLICIES_DIFFER }
            } else {
                FleetHealth::Shared
            },
        }
    }

    /// How long the log is to be kept: a day past the month's end, the span's or a pause's.
    pub(super) fn lifetime(&self) -> Nanos {
        let paused = self.pauses.values().map(Pause::until).max().unwrap_or(0);
        let needed = paused.saturating_sub(self.plain.clock_ns).max(self.limits.longest_span());
        needed.max(self.month.left(self.store_time())).min(366 * DAY) + DAY
    }

    fn store_time(&self) -> i64 {
        self.plain.clock_ns.saturating_sub(self.plain.skew_ns) as i64
    }

    pub(super) fn save(&self) -> SavedLedger {
        let pauses = self.pauses.iter().map(|(&scope, it)| {
            [scope, it.throttle_until, it.quota_until, it.last_contact, it.pausing_replies]
        });
        SavedLedger {
            limits: self.limits.save(self.plain.clock_ns),
            month: SavedMonth::new(&self.month),
            pauses: pauses.collect(),
            state: self.plain.clone(),
        }
    }

    pub(super) fn restore(SavedLedger { limits, month, pauses, state }: SavedLedger) -> Self {
        let pause = |[scope, throttle_until, quota_until, last_contact, pausing_replies]: [u64;
                         5]| {
            (scope, Pause { throttle_until, quota_until, last_contact, pausing_replies })
        };
        let pauses = pauses.into_iter().map(pause).collect();
        Self { limits: Limits::restore(limits), month: month.restore(), pauses, plain: state }
    }
}
