//! What the store holds for one name, and the fleet's clock. `docs/fleet.md` describes the format.

use serde::{Deserialize, Serialize};

use crate::base::time::{Now, SECOND, Tick};
use crate::key::saved::{self, Clocks, RestoreError, SavedMonth, SavedPause};
use crate::limits::{Month, Standing};

const DAY: u64 = 86_400 * SECOND;

/// Microseconds since the Unix epoch.
pub(super) type Micros = u64;

/// The year 2200: no sound entry holds a later time.
const LAST_MICRO: Micros = 7_258_118_400_000_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u64,
    clock_us: Micros,
    skew_us: Micros,
    month: SavedMonth,
    pause: SavedPause,
}

pub(super) struct Entry {
    pub standing: Standing,
    /// The fleet's clock, on which sends and pauses are recorded.
    pub clock: Micros,
    /// How far that is ahead of the store's: the sum of the store's steps back.
    skew: Micros,
    pub needs_writing: bool,
}

impl Entry {
    /// Reads the entry at the store's time. Where there is none, the count starts from `month`.
    pub(super) fn read(
        json: Option<&[u8]>,
        store_time: Micros,
        month: &Month,
    ) -> Result<(Self, Now), RestoreError> {
        let document = json.map(saved::parse::<Document>).transpose()?;
        let (written, skew) =
            document.as_ref().map_or((0, 0), |document| (document.clock_us, document.skew_us));
        let clock = written.max(store_time.saturating_add(skew));
        if clock > LAST_MICRO {
            return Err(saved::damaged("its clock is past the year 2200"));
        }
        let now = Now::from_nanos(clock * 1000, store_time as i64 * 1000);
        let standing = match document {
            Some(document) => clocks(clock, now).restore(&document.month, &document.pause),
            None => Standing { month: month.clone(), ..Standing::default() },
        };
        let needs_writing = json.is_none() || clock - store_time != skew;
        Ok((Self { standing, clock, skew: clock - store_time, needs_writing }, now))
    }

    pub(super) fn to_json(&self, now: Now) -> String {
        let (month, pause) = clocks(self.clock, now).save(&self.standing);
        let document = Document {
            version: saved::VERSION,
            clock_us: self.clock,
            skew_us: self.skew,
            month,
            pause,
        };
        serde_json::to_string(&document).expect("numbers always serialize")
    }

    /// In nanoseconds: a day past the month's end or the pause's, but not for an absurd pause.
    pub(super) fn lifetime(&self, now: Now) -> u64 {
        let paused = self.standing.pause.until().saturating_sub(now.tick).min(366 * DAY);
        self.standing.month.left(now.unix).max(paused) + DAY
    }
}

/// The instant of a send in the log, which can't be later than the present.
pub(super) fn send_tick(sent: Micros, now: Now) -> Tick {
    Now::from_nanos(sent.saturating_mul(1000), 0).tick.min(now.tick)
}

fn clocks(clock: Micros, now: Now) -> Clocks {
    Clocks::new(now, i128::from(clock) * 1000)
}
