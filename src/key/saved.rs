//! A key's state as a versioned document in wall-clock time. `docs/state.md` describes it.

use std::mem;

use serde::{Deserialize, Serialize};

use super::Key;
use super::clocks::{Clocks, UnixMillis};
use crate::base::text::{Printable, json_text};
use crate::base::time::{MILLISECOND, Tick};
use crate::learn::{Coverage, Learned};
use crate::limits::{Budget, Month, Pause, Spending};
use crate::policy::Settings;
use crate::reply::advertised::Unit;

const VERSION: u64 = 1;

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
    budgets: Vec<(String, SavedBudget)>,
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_set: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedPause {
    throttle_until_ms: UnixMillis,
    quota_until_ms: UnixMillis,
    last_contact_ms: UnixMillis,
    /// Required by the format, and not read.
    pausing_replies: u64,
}

#[derive(Default, Serialize, Deserialize)]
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

/// A pause, or what a hold has learned. The first releases put both in one entry.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedScope {
    id: String,
    pause: SavedPause,
    rate: Option<f64>,
    in_flight: Option<u32>,
    learned_at_ms: UnixMillis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    covers: Option<Coverage>,
}

impl Document {
    pub(crate) fn into_json(mut self) -> String {
        // Only a labelled key is ever dropped.
        self.month.is_set = false;
        serde_json::to_string(&self).expect("numbers and text always serialize")
    }

    /// A key's own keys are listed beside it, under the path of their labels, so that the document
    /// is never nested too deeply to be read.
    pub(crate) fn add_key(&mut self, label: u64, mut document: Self) {
        let (label, inner) = (write_hash(label), mem::take(&mut document.keys));
        self.keys.push((label.clone(), document));
        self.keys.extend(inner.into_iter().map(|(path, it)| (format!("{label}/{path}"), it)));
    }

    pub(crate) fn take_keys(&mut self) -> Result<Vec<(Vec<u64>, Self)>, RestoreError> {
        let labels = |path: &str| path.split('/').map(read_hash).collect::<Result<_, _>>();
        mem::take(&mut self.keys).into_iter().map(|(path, it)| Ok((labels(&path)?, it))).collect()
    }
}

impl Key {
    pub(crate) fn save(&mut self, policy: &Settings) -> Document {
        let (now, clocks) = (self.now, Clocks::new(self.now, self.now.unix.into()));
        let is_list_of_sends = |it: &Spending| {
            it.unit == Unit::Requests && !it.is_bucket && it.sends.iter().all(|send| send.1 == 1)
        };
        let (windows, limits): (Vec<_>, _) =
            self.limits.spending(now.tick).into_iter().partition(is_list_of_sends);
        let sends = windows.iter().max_by_key(|window| window.span).map(|window| &window.sends);
        let limit = |Spending { unit, span, is_bucket, sends }| SavedLimit {
            is_bucket,
            counts_cost: unit == Unit::Cost,
            span_ms: span / MILLISECOND,
            spent: sends.iter().map(|&(at, amount)| (clocks.millis(at), amount)).collect(),
        };
        let pauses = self.pauses.iter().filter(|(id, pause)| **id != 0 && pause.until() > now.tick);
        let mut scopes: Vec<_> = pauses
            .map(|(&id, pause)| SavedScope {
                id: write_hash(id),
                pause: SavedPause::new(Some(pause), &clocks, now.tick),
                ..SavedScope::default()
            })
            .collect();
        scopes.extend(self.learned(policy).into_iter().map(|(id, learned)| SavedScope {
            id: write_hash(id),
            pause: SavedPause::default(),
            rate: learned.rate,
            in_flight: learned.cap,
            learned_at_ms: clocks.millis(learned.at),
            covers: Some(learned.coverage).filter(|it| *it != Coverage::default()),
        }));
        let spent = self.origins.0.iter().filter(|(_, origin)| origin.budget.spent() > 0.0);
        let (own, others): (Vec<_>, Vec<_>) = spent
            .map(|(&id, origin)| {
                let refilling_since_ms = clocks.millis(origin.budget.refilling_since);
                (id, SavedBudget { spent: origin.budget.spent(), refilling_since_ms })
            })
            .partition(|(id, _)| *id == 0);
        self.limits.month.turn(now.unix);
        Document {
            version: VERSION,
            saved_at_ms: clocks.millis(now.tick),
            sends_ms: sends.into_iter().flatten().map(|&(at, _)| clocks.millis(at)).collect(),
            month: SavedMonth::new(&self.limits.month),
            pause: SavedPause::new(self.pauses.get(&0), &clocks, now.tick),
            budget: own.into_iter().next().map(|(_, budget)| budget).unwrap_or_default(),
            limits: limits.into_iter().map(limit).collect(),
            scopes,
            budgets: others.into_iter().map(|(id, budget)| (write_hash(id), budget)).collect(),
            keys: Vec::new(),
        }
    }

    /// What the holds have learned, each with its scope.
    fn learned(&mut self, policy: &Settings) -> Vec<(u64, Learned)> {
        let mut all = Vec::new();
        for (id, scope) in self.scopes.iter() {
            scope.advance(policy, self.now.tick);
            all.extend(scope.holds.iter().filter_map(|hold| Some((id, hold.learned()?))));
        }
        all
    }

    pub(crate) fn restore(
        &mut self,
        document: Document,
        policy: &Settings,
    ) -> Result<(), RestoreError> {
        let Document { saved_at_ms, sends_ms, month, pause, budget, limits, .. } = document;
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
        self.limits.set(policy, &spending.collect::<Vec<_>>());
        self.limits.month = month.restore();
        self.pauses.extend(pause.restore(&clocks).map(|pause| (0, pause)));
        for (id, saved) in document.budgets.into_iter().chain([(write_hash(0), budget)]) {
            if saved.spent < 0.0 {
                return Err(damaged("budget.spent is negative"));
            }
            if let Some(budget) = policy.budget.filter(|_| saved.spent > 0.0) {
                let since = clocks.past_tick(saved.refilling_since_ms);
                self.origins.0.entry(read_hash(&id)?).or_default().budget =
                    Budget::restored(saved.spent, since, budget);
            }
        }
        for SavedScope { id, pause, rate, in_flight: cap, learned_at_ms, covers } in document.scopes
        {
            if rate.is_some_and(|rate| rate <= 0.0) {
                return Err(damaged("a scope's rate is not above 0"));
            }
            let (id, at) = (read_hash(&id)?, clocks.past_tick(learned_at_ms));
            self.pauses.extend(pause.restore(&clocks).map(|pause| (id, pause)));
            if policy.learn.is_some() && (rate.is_some() || cap.is_some()) {
                let learned = Learned { coverage: covers.unwrap_or_default(), rate, cap, at };
                self.scopes.get(id).adopt(&learned, self.now.tick);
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
            is_set: month.is_set,
        }
    }

    pub(crate) fn restore(&self) -> Month {
        let unix = |start: UnixMillis| start.saturating_mul(MILLISECOND as i64);
        let mut month = Month::default();
        month.set(self.count, unix(self.starts_ms));
        month.is_set = self.is_set;
        month
            .left_behind
            .extend(self.left_behind.iter().map(|&(start, count)| (unix(start), count)));
        month
    }
}

impl SavedPause {
    fn new(pause: Option<&Pause>, clocks: &Clocks, now: Tick) -> Self {
        let if_ahead = |until: Tick| if until > now { clocks.millis(until) } else { 0 };
        pause.filter(|pause| pause.until() > now).map_or(Self::default(), |pause| Self {
            throttle_until_ms: if_ahead(pause.throttle_until),
            quota_until_ms: if_ahead(pause.quota_until),
            last_contact_ms: clocks.millis(pause.last_contact),
            pausing_replies: 1,
        })
    }

    fn restore(&self, clocks: &Clocks) -> Option<Pause> {
        let until = |millis| if millis == 0 { 0 } else { clocks.tick(millis) };
        let pause = Pause {
            throttle_until: until(self.throttle_until_ms),
            quota_until: until(self.quota_until_ms),
            last_contact: clocks.past_tick(self.last_contact_ms),
            is_probing: false,
        };
        (pause.until() > 0).then_some(pause)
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
