//! Version 1 of the store, which is read when a name has no log yet, and is never written.

use redis::Value;
use serde::Deserialize;

use super::error::Fault;
use super::post::{LAST_TIME, PauseLeft, Version1};
use super::store::read;
use crate::base::text::json_text;
use crate::base::time::{MILLISECOND, Nanos, Tick};
use crate::key::saved::SavedMonth;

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

/// The keys of the state and of the list of sends.
pub(super) fn keys(name: &str) -> [String; 2] {
    ["state", "sends"].map(|part| format!("redial:{name}:{part}"))
}

/// The state as it is at `store_time`, and the age of each send, oldest first.
pub(super) fn parse(
    state: Option<Value>,
    sends: Option<Value>,
    store_time: Tick,
) -> Result<(Version1, Vec<Nanos>), Fault> {
    let (state, now) = match read::<Option<Vec<u8>>>(state)? {
        Some(file) => parse_state(&file, store_time)?,
        None => (Version1::default(), store_time),
    };
    let age = |sent| read(Some(sent)).map(|sent| now.saturating_sub(from_micros(sent)));
    let ages: Result<Vec<_>, _> = read::<Vec<Value>>(sends)?.into_iter().map(age).collect();
    let mut ages = ages.map_err(|_| Fault::damaged("one of the sends is not a time"))?;
    ages.sort_unstable_by(|a, b| b.cmp(a));
    Ok((state, ages))
}

/// Also returns the present on version 1's clock.
fn parse_state(file: &[u8], store_time: Tick) -> Result<(Version1, Tick), Fault> {
    let json = json_text(file).map_err(Fault::damaged)?;
    let State { clock_us, skew_us, month, pause } =
        match serde_json::from_slice::<Versioned>(json).map_err(Fault::damaged)?.version {
            0 => return Err(Fault::damaged("there is no version 0")),
            1 => serde_json::from_slice(json).map_err(Fault::damaged)?,
            version => return Err(Fault::Newer(version.to_string())),
        };
    let now = from_micros(clock_us).max(store_time.saturating_add(from_micros(skew_us)));
    if now > LAST_TIME {
        return Err(Fault::damaged("its clock is past the year 2200"));
    }
    let mut month = month.restore();
    month.turn(store_time as i64);
    let left = |until: u64| until.saturating_mul(MILLISECOND).saturating_sub(now);
    let (throttle_ns, quota_ns) = (left(pause.throttle_until_ms), left(pause.quota_until_ms));
    let state = Version1 {
        month_count: month.count,
        pausing_replies: pause.pausing_replies,
        pause: PauseLeft { scope: 0, throttle_ns, quota_ns },
    };
    Ok((state, now))
}

fn from_micros(micros: u64) -> Nanos {
    micros.saturating_mul(1000)
}
