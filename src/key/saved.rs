//! A retrier's state as a versioned document in wall-clock time. `docs/state.md` describes it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::text::{Printable, json_text};
use crate::base::time::{MILLISECOND, Now, Tick};
use crate::key::Key;
use crate::limits::{Pause, Standing};

pub(crate) const VERSION: u64 = 1;
/// Twice what a million sends take.
const MAX_SIZE: usize = 32 << 20;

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

/// Milliseconds since the Unix epoch, which any JSON tool can hold exactly.
pub(crate) type UnixMillis = i64;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u64,
    saved_at_ms: UnixMillis,
    sends_ms: Vec<UnixMillis>,
    month: SavedMonth,
    pause: SavedPause,
    budget: SavedBudget,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedMonth {
    starts_ms: UnixMillis,
    count: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedPause {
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

pub(crate) fn save(key: &mut Key, now: Now) -> String {
    let now = now.advance(&mut key.clock);
    let clocks = Clocks::new(now, now.unix.into());
    key.standing.month.turn(now.unix);
    let (month, pause) = clocks.save(&key.standing);
    let budget = key.budget.as_ref().filter(|budget| !budget.is_full());
    let document = Document {
        version: VERSION,
        saved_at_ms: clocks.millis(now.tick),
        sends_ms: key
            .window
            .iter()
            .flat_map(|window| window.sends())
            .map(|sent| clocks.millis(sent))
            .collect(),
        month,
        pause,
        budget: SavedBudget {
            spent: budget.map_or(0.0, |budget| budget.spent_tokens()),
            refilling_since_ms: budget.map_or(0, |budget| clocks.millis(budget.refilling_since)),
        },
    };
    serde_json::to_string(&document).expect("numbers always serialize")
}

pub(crate) fn restore(key: &mut Key, file: &[u8], now: Now) -> Result<(), RestoreError> {
    let mut document: Document = parse(file)?;
    if document.budget.spent < 0.0 {
        return Err(damaged("budget.spent is negative"));
    }
    let clocks = Clocks::since(document.saved_at_ms, now);
    key.clock = now.tick;
    key.standing = clocks.restore(&document.month, &document.pause);
    if let Some(window) = &mut key.window {
        document.sends_ms.sort_unstable();
        document.sends_ms.iter().for_each(|&sent| window.send(clocks.past_tick(sent)));
    }
    if let Some(budget) = &mut key.budget {
        budget.set_spent_tokens(document.budget.spent);
        budget.refilling_since = clocks.past_tick(document.budget.refilling_since_ms);
    }
    Ok(())
}

/// Reads the version first, so that a newer document is not mistaken for a damaged one.
pub(crate) fn parse<T: DeserializeOwned>(file: &[u8]) -> Result<T, RestoreError> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a version")]
    struct Versioned {
        version: u64,
    }

    if file.len() > MAX_SIZE {
        return Err(damaged("it is over the limit of 32 MiB"));
    }
    let json = json_text(file).map_err(damaged)?;
    match serde_json::from_slice::<Versioned>(json).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(json).map_err(damaged),
        0 => Err(damaged("there is no version 0")),
        version => Err(RestoreError::Newer { version }),
    }
}

pub(crate) fn damaged(cause: impl ToString) -> RestoreError {
    RestoreError::Damaged { cause: cause.to_string() }
}

/// Translates between the monotonic clock and a document's wall clock.
pub(crate) struct Clocks {
    now: Now,
    /// What the document's clock reads at `now`, in nanoseconds.
    wall: i128,
}

impl Clocks {
    pub(crate) fn new(now: Now, wall: i128) -> Self {
        Self { now, wall }
    }

    /// For a document written at `saved_at`. If the wall clock has moved back, no time has passed.
    fn since(saved_at: UnixMillis, now: Now) -> Self {
        // `saved_at` was rounded up, so the true instant may be nearly a millisecond earlier.
        let earliest = wide(saved_at) - i128::from(MILLISECOND) + 1;
        Self { now, wall: earliest.max(now.unix.into()) }
    }

    /// Rounded up, which never frees a slot or ends a pause early.
    fn millis(&self, tick: Tick) -> UnixMillis {
        let unix = self.wall + i128::from(tick) - i128::from(self.now.tick);
        (unix + i128::from(MILLISECOND) - 1).div_euclid(MILLISECOND.into()) as UnixMillis
    }

    fn tick(&self, millis: UnixMillis) -> Tick {
        (wide(millis) - self.wall + i128::from(self.now.tick)).clamp(0, Tick::MAX.into()) as Tick
    }

    fn past_tick(&self, millis: UnixMillis) -> Tick {
        self.tick(millis).min(self.now.tick)
    }

    pub(crate) fn save(&self, standing: &Standing) -> (SavedMonth, SavedPause) {
        let Standing { month, pause } = standing;
        let if_ahead = |until: Tick| if until > self.now.tick { self.millis(until) } else { 0 };
        let pause = SavedPause {
            throttle_until_ms: if_ahead(pause.throttle_until),
            quota_until_ms: if_ahead(pause.quota_until),
            last_contact_ms: if pause.until() > self.now.tick {
                self.millis(pause.last_contact)
            } else {
                0
            },
            pausing_replies: pause.pausing_replies,
        };
        (SavedMonth { starts_ms: month.span.start / MILLISECOND as i64, count: month.count }, pause)
    }

    pub(crate) fn restore(&self, month: &SavedMonth, pause: &SavedPause) -> Standing {
        let until = |millis| if millis == 0 { 0 } else { self.tick(millis) };
        let pause = Pause {
            throttle_until: until(pause.throttle_until_ms),
            quota_until: until(pause.quota_until_ms),
            last_contact: self.past_tick(pause.last_contact_ms),
            pausing_replies: pause.pausing_replies,
        };
        let mut standing = Standing { pause, ..Standing::default() };
        standing.month.set(month.count, month.starts_ms.saturating_mul(MILLISECOND as i64));
        standing
    }
}

fn wide(millis: UnixMillis) -> i128 {
    i128::from(millis) * i128::from(MILLISECOND)
}
