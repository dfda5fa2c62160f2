//! A key's state as a versioned document in wall-clock time. `docs/state.md` describes it.

use std::mem;

use serde::{Deserialize, Serialize};

use super::Key;
use super::clocks::{Clocks, UnixMillis};
use crate::base::text::{Printable, json_text};
use crate::base::time::{MILLISECOND, Tick};
use crate::learn::Lesson;
use crate::limits::{Month, Pause, Spending};
use crate::policy::Settings;
use crate::reply::advertised::Unit;

const VERSION: u64 = 1;
/// Some hundreds of thousands of labelled keys, or millions of sends.
const MAX_SIZE: usize = 256 << 20;

/// Why a saved state was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RestoreError {
    /// It is not a whole state document.
    #[error("the saved state is damaged: {}", Printable(cause))]
    Damaged {
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote it.
    #[error(
        "the saved state has version {version}, and this release reads up to {VERSION}; upgrade redial"
    )]
    Newer {
        /// The document's version.
        version: u64,
    },
}

/// Keys that came after the first release are left out where they say nothing.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Document {
    version: u64,
    saved_at_ms: UnixMillis,
    sends_ms: Vec<UnixMillis>,
    month: SavedMonth,
    pause: SavedPause,
    budget: SavedBudget,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    limits: Vec<SavedLimit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scopes: Vec<SavedScope>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<(String, Document)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedMonth {
    starts_ms: UnixMillis,
    count: u64,
    /// The starts and counts of months that the clock may come back to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    left_behind: Vec<(UnixMillis, u64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedPause {
    throttle_until_ms: UnixMillis,
    quota_until_ms: UnixMillis,
    last_contact_ms: UnixMillis,
    pausing_replies: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedBudget {
    spent: f64,
    refilling_since_ms: UnixMillis,
}

/// What a bucket, or a limit on cost, has spent.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedLimit {
    counts_cost: bool,
    is_bucket: bool,
    span_ms: u64,
    spent: Vec<(UnixMillis, u64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedScope {
    id: String,
    pause: SavedPause,
    rate: Option<f64>,
    in_flight: Option<u32>,
    learned_at_ms: UnixMillis,
}

impl Document {
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers and text always serialize")
    }

    pub(crate) fn add_key(&mut self, label: u64, document: Self) {
        self.keys.push((write_hash(label), document));
    }

    pub(crate) fn take_keys(&mut self) -> Result<Vec<(u64, Self)>, RestoreError> {
        let keys = mem::take(&mut self.keys).into_iter();
        keys.map(|(label, document)| Ok((read_hash(&label)?, document))).collect()
    }
}

impl Key {
    pub(crate) fn save(&mut self, policy: &Settings) -> Document {
        let (now, clocks) = (self.now, Clocks::new(self.now, self.now.unix.into()));
        let (windows, others): (Vec<_>, _) = (self.ceiling.spending(now.tick).into_iter())
            .partition(|spending| spending.unit == Unit::Requests && !spending.is_bucket);
        let sends = windows.iter().max_by_key(|window| window.span).map(|window| &window.sends);
        let limit = |Spending { unit, span, is_bucket, sends }| SavedLimit {
            is_bucket,
            counts_cost: unit == Unit::Cost,
            span_ms: span / MILLISECOND,
            spent: sends.iter().map(|&(at, amount)| (clocks.millis(at), amount)).collect(),
        };
        let scopes = self.scopes.iter().filter_map(|(id, scope)| {
            scope.advance(policy, now.tick);
            let lesson = scope.learner.lesson();
            (lesson.is_some() || scope.pause.until() > now.tick).then(|| SavedScope {
                id: write_hash(id),
                pause: SavedPause::new(&scope.pause, &clocks, now.tick),
                rate: lesson.and_then(|lesson| lesson.rate),
                in_flight: lesson.and_then(|lesson| lesson.cap),
                learned_at_ms: lesson.map_or(0, |lesson| clocks.millis(lesson.at)),
            })
        });
        let month = &mut self.ceiling.month;
        month.turn(now.unix);
        let budget = self.budget.as_ref().filter(|budget| !budget.is_full());
        Document {
            version: VERSION,
            saved_at_ms: clocks.millis(now.tick),
            sends_ms: sends.into_iter().flatten().map(|&(at, _)| clocks.millis(at)).collect(),
            month: SavedMonth::new(month),
            pause: SavedPause::new(&self.ceiling.pause, &clocks, now.tick),
            budget: SavedBudget {
                spent: budget.map_or(0.0, |budget| budget.spent_tokens()),
                refilling_since_ms: budget
                    .map_or(0, |budget| clocks.millis(budget.refilling_since)),
            },
            limits: others.into_iter().map(limit).collect(),
            scopes: scopes.collect(),
            keys: Vec::new(),
        }
    }

    pub(crate) fn restore(
        &mut self,
        document: Document,
        policy: &Settings,
    ) -> Result<(), RestoreError> {
        let Document { saved_at_ms, sends_ms, month, pause, budget, limits, scopes, .. } = document;
        if budget.spent < 0.0 {
            return Err(damaged("budget.spent is negative"));
        }
        let clocks = Clocks::since(saved_at_ms, self.now);
        let spent = sends_ms.into_iter().map(|at| (at, 1)).collect();
        let window =
            Some(SavedLimit { counts_cost: false, is_bucket: false, span_ms: u64::MAX, spent });
        let limits = window.filter(|it| !it.spent.is_empty()).into_iter().chain(limits);
        let spending = limits.map(|SavedLimit { counts_cost, is_bucket, span_ms, mut spent }| {
            spent.sort_unstable();
            Spending {
                unit: if counts_cost { Unit::Cost } else { Unit::Requests },
                span: span_ms.saturating_mul(MILLISECOND),
                is_bucket,
                sends: spent
                    .into_iter()
                    .map(|(at, amount)| (clocks.past_tick(at), amount))
                    .collect(),
            }
        });
        self.ceiling.set(policy, &spending.collect::<Vec<_>>());
        self.ceiling.pause = pause.restore(&clocks);
        self.ceiling.month = month.restore();
        if let Some(own) = &mut self.budget {
            own.set_spent_tokens(budget.spent);
            own.refilling_since = clocks.past_tick(budget.refilling_since_ms);
        }
        for SavedScope { id, pause, rate, in_flight: cap, learned_at_ms } in scopes {
            if rate.is_some_and(|rate| rate <= 0.0) {
                return Err(damaged("a scope's rate is not above 0"));
            }
            let scope = self.scopes.get(read_hash(&id)?);
            scope.pause = pause.restore(&clocks);
            if policy.learn.is_some() {
                let lesson = Lesson { rate, cap, at: clocks.past_tick(learned_at_ms) };
                scope.learner.adopt(lesson, self.now.tick);
            }
        }
        Ok(())
    }
}

impl SavedMonth {
    pub(crate) fn new(month: &Month) -> Self {
        let millis = |start: i64| start / MILLISECOND as i64;
        let left_behind = month.left_behind.iter().map(|&(start, count)| (millis(start), count));
        Self {
            starts_ms: millis(month.span.start),
            count: month.count,
            left_behind: left_behind.collect(),
        }
    }

    pub(crate) fn restore(&self) -> Month {
        let unix = |start: UnixMillis| start.saturating_mul(MILLISECOND as i64);
        let mut month = Month::default();
        month.set(self.count, unix(self.starts_ms));
        month
            .left_behind
            .extend(self.left_behind.iter().map(|&(start, count)| (unix(start), count)));
        month
    }
}

impl SavedPause {
    fn new(pause: &Pause, clocks: &Clocks, now: Tick) -> Self {
        let if_after = |until: Tick, instant| if until > now { clocks.millis(instant) } else { 0 };
        Self {
            throttle_until_ms: if_after(pause.throttle_until, pause.throttle_until),
            quota_until_ms: if_after(pause.quota_until, pause.quota_until),
            last_contact_ms: if_after(pause.until(), pause.last_contact),
            pausing_replies: pause.pausing_replies,
        }
    }

    fn restore(&self, clocks: &Clocks) -> Pause {
        let until = |millis| if millis == 0 { 0 } else { clocks.tick(millis) };
        Pause {
            throttle_until: until(self.throttle_until_ms),
            quota_until: until(self.quota_until_ms),
            last_contact: clocks.past_tick(self.last_contact_ms),
            pausing_replies: self.pausing_replies,
        }
    }
}

/// As text, since many JSON tools would round a number of 64 bits.
fn write_hash(hash: u64) -> String {
    format!("{hash:016x}")
}

fn read_hash(text: &str) -> Result<u64, RestoreError> {
    u64::from_str_radix(text, 16)
        .map_err(|_| damaged(format_args!("`{text}` is not a hash in hexadecimal")))
}

/// Reads the version first, so that a newer document is not mistaken for a damaged one.
pub(crate) fn parse(file: &[u8]) -> Result<Document, RestoreError> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a version")]
    struct Versioned {
        version: u64,
    }

    if file.len() > MAX_SIZE {
        return Err(damaged("it is over the limit of 256 MiB"));
    }
    let json = json_text(file).map_err(damaged)?;
    match serde_json::from_slice::<Versioned>(json).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(json).map_err(damaged),
        0 => Err(damaged("there is no version 0")),
        version => Err(RestoreError::Newer { version }),
    }
}

fn damaged(cause: impl ToString) -> RestoreError {
    RestoreError::Damaged { cause: cause.to_string() }
}
