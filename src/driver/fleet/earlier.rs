//! Version 1 of the store, which is read and never written.

use redis::Value;
use serde::{Deserialize, Serialize};

use super::log::LAST_TIME;
use super::store::{Fault, read};
use crate::base::text::json_text;
use crate::base::time::{MILLISECOND, Nanos, Tick};
use crate::key::report::PauseLeft;
use crate::key::saved::SavedMonth;

/// What version 1's entry says, at the time of reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Earlier {
    /// When it was written, on a clock of its own.
    pub written_us: u64,
    pub month_count: u64,
    pub pausing_replies: u64,
    pub pause: PauseLeft,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
struct State {
    clock_us: u64,
    skew_us: u64,
    month: SavedMonth,
    pause: Pause,
}

#[derive(Deserialize)]
struct Pause {
    throttle_until_ms: u64,
    quota_until_ms: u64,
    pausing_replies: u64,
}

/// The keys of the entry and of the list of sends.
pub(super) fn keys(name: &str) -> [String; 2] {
    ["state", "sends"].map(|part| format!("redial:{name}:{part}"))
}

/// Also returns the present on version 1's clock.
pub(super) fn state(
    reply: Option<Value>,
    store_time: Tick,
) -> Result<Option<(Earlier, Tick)>, Fault> {
    let Some(file) = read::<Option<Vec<u8>>>(reply)? else { return Ok(None) };
    let json = json_text(&file).map_err(Fault::damaged)?;
    let State { clock_us, skew_us, month, pause } =
        match serde_json::from_slice::<Versioned>(json).map_err(Fault::damaged)?.version {
            0 => return Err(Fault::damaged("there is no version 0")),
            1 => serde_json::from_slice(json).map_err(Fault::damaged)?,
            version => return Err(Fault::Newer(version)),
        };
    let now = from_micros(clock_us).max(store_time.saturating_add(from_micros(skew_us)));
    if now > LAST_TIME {
        return Err(Fault::damaged("its clock is past the year 2200"));
    }
    let mut month = month.restore();
    month.turn(store_time as i64);
    let left = |until: u64| until.saturating_mul(MILLISECOND).saturating_sub(now);
    let (throttle_ns, quota_ns) = (left(pause.throttle_until_ms), left(pause.quota_until_ms));
    let earlier = Earlier {
        written_us: clock_us,
        month_count: month.count,
        pausing_replies: pause.pausing_replies,
        pause: PauseLeft { scope: 0, throttle_ns, quota_ns },
    };
    Ok(Some((earlier, now)))
}

/// How long before `now` each send was made.
pub(super) fn ages_of_sends(reply: Option<Value>, now: Tick) -> Result<Vec<Nanos>, Fault> {
    let age = |sent| {
        let sent = read(Some(sent));
        let sent = sent
            .map_err(|_| Fault::damaged("the list of sends holds something that is not a time"))?;
        Ok(now.saturating_sub(from_micros(sent)))
    };
    read::<Vec<Value>>(reply)?.into_iter().map(age).collect()
}

fn from_micros(micros: u64) -> Nanos {
    micros.saturating_mul(1000)
}
