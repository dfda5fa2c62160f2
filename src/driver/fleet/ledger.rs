//! Where a fleet's key stands, as its log tells. Every process that replays the log gets the same.
//!
//! A send counts against the limits from when it is posted, which is after it was made, and until
//! then its grant does. Ticks here are Unix nanoseconds on the fleet's clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::limits::{Limits, SavedLimit};
use super::post::{Id, Lesson, Limit, PauseLeft, Post, Report, Version1, Want};
use super::turns::Turns;
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::key::fleet::most_that_fit;
use crate::key::saved::SavedMonth;
use crate::limits::{Load, Month, Pause};

const DAY: Nanos = 86_400 * SECOND;
/// How long policies are said to differ after that was last seen.
const MISMATCH: Nanos = 60 * SECOND;
/// For at least this long, a post that comes again is known for a repeat.
const REPEATS: Nanos = 120 * SECOND;

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub limits: Limits,
    pub month: Month,
    /// By id. Those that have ended stay until the next summary.
    pub pauses: BTreeMap<u64, Pause>,
    /// No pause ends after this.
    paused_until: Tick,
    /// A pause may have been cut short since the member last looked.
    pub has_lifted: bool,
    pub state: State,
}

/// The parts that are stored as they are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The last entry that has been taken in.
    pub after: Id,
    clock_ns: Tick,
    /// How far that is ahead of the store's: the sum of the store's steps back.
    skew_ns: Nanos,
    turns: Turns,
    /// By member, the number of its latest post and when that came.
    #[serde(default)]
    posts: BTreeMap<u64, (u64, Tick)>,
    /// It only grows, so a log with a lower figure has lost posts.
    #[serde(default)]
    pub posts_taken: u64,
    /// By scope, each with when it was posted.
    lessons: BTreeMap<u64, (Lesson, Tick)>,
    #[serde(default, rename = "earlier", skip_serializing)]
    version1: Option<Version1>,
    policies_differ_until_ns: Tick,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLedger {
    limits: Vec<SavedLimit>,
    month: SavedMonth,
    /// The id, the ends of the throttle's and the quota's pause, the last contact, and 0 if no probe is out.
    pauses: Vec<[u64; 5]>,
    state: State,
}

/// What a post has been granted.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    pub at: Tick,
    pub grant: Load,
    /// If that is less than it wanted.
    pub next_turn: Option<NextTurn>,
}

/// How long from a post until its member's next send.
#[derive(Clone, Copy)]
pub(super) struct NextTurn {
    /// If no other member were waiting.
    pub least: Nanos,
    pub expected: Nanos,
}

impl Ledger {
    /// A fleet's first ledger, which goes on from whatever version 1 has left.
    pub(super) fn first(
        member: u64,
        limits: &[Limit],
        version1: Version1,
        ages_of_sends: &[Nanos],
        store_time: Tick,
    ) -> Self {
        let mut ledger = Self::default();
        ledger.advance(store_time);
        ledger.limits.state(limits, member, store_time);
        for &age in ages_of_sends {
            ledger.limits.take(Load::one(0), store_time.saturating_sub(age));
        }
        ledger.take_version1(version1);
        ledger
    }

    /// If the store's clock has stepped back, the fleet's goes on from where it was.
    pub(super) fn started_at(&self, id: Id) -> Self {
        let step_back = self.state.clock_ns.saturating_sub(id.time() + MILLISECOND);
        let mut ledger = self.clone();
        (ledger.state.after, ledger.state.skew_ns) = (id, self.state.skew_ns.max(step_back));
        ledger
    }

    pub(super) fn policies_differ(&self) -> bool {
        self.state.clock_ns < self.state.policies_differ_until_ns
    }

    /// What was last learned in a scope, with the time that it has left now.
    pub(super) fn lesson(&self, scope: u64) -> Option<Lesson> {
        let &(lesson, posted) = self.state.lessons.get(&scope)?;
        let left_ns = lesson.left_ns.checked_sub(self.state.clock_ns.saturating_sub(posted))?;
        Some(Lesson { left_ns, ..lesson })
    }

    /// What the store's clock says when the fleet's says `now`.
    pub(super) fn store_time(&self, now: Tick) -> i64 {
        now.saturating_sub(self.state.skew_ns) as i64
    }

    pub(super) fn take(&mut self, id: Id, post: &Post) -> Verdict {
        self.state.after = id;
        self.advance(id.time());
        let (Post { member, number, report, .. }, now) = (post, self.state.clock_ns);
        let latest = self.state.posts.get(member).map_or(0, |&(latest, _)| latest);
        // A connection that was given up on has delivered it late.
        if *number < latest {
            return Verdict { at: now, ..Verdict::default() };
        }
        if self.limits.state(&report.limits, *member, now) {
            self.state.policies_differ_until_ns = now.saturating_add(MISMATCH);
        }
        post.version1.into_iter().for_each(|version1| self.take_version1(version1));
        if *number == 0 || *number > latest {
            self.state.posts.insert(*member, (*number, now));
            self.state.posts_taken = self.state.posts_taken.saturating_add(1);
            self.take_news(report);
        }
        report.lessons.iter().for_each(|&lesson| self.take_lesson(lesson));
        self.state.turns.record(post, now);
        let verdict = report.want.map(|want| self.judge(*member, want));
        Verdict { at: now, ..verdict.unwrap_or_default() }
    }

    fn advance(&mut self, store_time: Tick) {
        let state = &mut self.state;
        state.clock_ns = state.clock_ns.max(store_time.saturating_add(state.skew_ns));
        while let Some((held, lapsed)) = state.turns.next_lapse(state.clock_ns) {
            self.limits.take(held, lapsed);
            self.month.count = self.month.count.saturating_add(held.calls);
        }
        self.month.turn(store_time as i64);
    }

    /// It visits every scope, so it is done only at a summary, which costs as much anyway.
    pub(super) fn drop_expired(&mut self) {
        let State { clock_ns: now, posts, lessons, .. } = &mut self.state;
        posts.retain(|_, (_, came)| now.saturating_sub(*came) < REPEATS);
        lessons.retain(|_, (lesson, posted)| now.saturating_sub(*posted) <= lesson.left_ns);
        self.pauses.retain(|_, pause| pause.until() > *now);
    }

    fn take_news(&mut self, Report { news, pauses, .. }: &Report) {
        let now = self.state.clock_ns;
        self.limits.take(news.sent, now);
        news.refunds.iter().for_each(|&(sent, cost)| self.limits.refund(cost, sent));
        self.month.count = news.count_after(self.month.count);
        if news.lifts_pauses {
            self.pauses.clear();
            (self.paused_until, self.has_lifted) = (0, true);
        }
        for &(id, success) in &news.probes {
            let Some(pause) = self.pauses.get_mut(&id) else { continue };
            if success.is_none() {
                pause.send(now);
            } else if pause.is_probing {
                self.pauses.remove(&id);
                self.has_lifted = true;
            }
        }
        pauses.iter().for_each(|&pause| self.take_pause(pause));
    }

    fn take_pause(&mut self, PauseLeft { scope, throttle_ns, quota_ns }: PauseLeft) {
        for (length, is_quota) in [(throttle_ns, false), (quota_ns, true)] {
            if length > 0 {
                let pause = self.pauses.entry(scope).or_default();
                pause.extend(length, is_quota, self.state.clock_ns);
                self.paused_until = self.paused_until.max(pause.until());
            }
        }
    }

    /// The one that will be forgotten last is the newest, give or take the time of a post.
    fn take_lesson(&mut self, lesson: Lesson) {
        let known = self.lesson(lesson.scope).map_or(0, |known| known.left_ns);
        if lesson.left_ns >= known.saturating_sub(SECOND) {
            self.state.lessons.insert(lesson.scope, (lesson, self.state.clock_ns));
        }
    }

    /// Version 2 posted each change of version 1's state, so only what is new counts.
    fn take_version1(&mut self, new: Version1) {
        let known = self.state.version1.replace(new);
        let added = new.month_count.saturating_sub(known.map_or(0, |it| it.month_count));
        self.month.count = self.month.count.saturating_add(added);
        if known.is_none_or(|known| known.pausing_replies != new.pausing_replies) {
            self.take_pause(new.pause);
        }
    }

    /// Grants as many of a member's sends as fit behind those whose turn comes first.
    fn judge(&mut self, member: u64, want: Want) -> Verdict {
        let (Self { limits, month, .. }, now) = (&*self, self.state.clock_ns);
        let (turns, room) = (&self.state.turns, month.room(limits.quota()));
        let sends = most_that_fit(want.sends(), |sends| {
            let load = turns.load_through(member, sends);
            load.calls <= room && limits.wait(load, now) == 0
        });
        let next_turn = (sends < want.sends()).then(|| NextTurn {
            least: limits.wait(turns.held() + want.load(sends + 1), now),
            expected: match limits.wait(turns.load_through(member, sends + 1), now) {
                // The month's last sends are another's, which may yet give them back.
                0 => 100 * MILLISECOND,
                wait => wait,
            },
        });
        Verdict { at: now, grant: self.state.turns.grant(member, sends), next_turn }
    }

    /// How long the log is to be kept: a day past the month's end, the span's or a pause's.
    pub(super) fn lifetime(&self) -> Nanos {
        let now = self.state.clock_ns;
        let needed = self.paused_until.saturating_sub(now).max(self.limits.longest_span());
        needed.max(self.month.left(self.store_time(now))).min(366 * DAY) + DAY
    }

    pub(super) fn save(&self) -> SavedLedger {
        let pauses = self.pauses.iter().map(|(&id, it)| {
            [id, it.throttle_until, it.quota_until, it.last_contact, it.is_probing.into()]
        });
        SavedLedger {
            limits: self.limits.save(self.state.clock_ns),
            month: SavedMonth::new(&self.month),
            pauses: pauses.collect(),
            state: self.state.clone(),
        }
    }

    pub(super) fn restore(SavedLedger { limits, month, pauses, state }: SavedLedger) -> Self {
        let (limits, month) = (Limits::restore(limits), month.restore());
        let mut ledger = Self { limits, month, state, has_lifted: true, ..Self::default() };
        for [id, throttle_until, quota_until, last_contact, probes] in pauses {
            let pause = Pause { throttle_until, quota_until, last_contact, is_probing: probes > 0 };
            ledger.paused_until = ledger.paused_until.max(pause.until());
            ledger.pauses.insert(id, pause);
        }
        ledger
    }
}
