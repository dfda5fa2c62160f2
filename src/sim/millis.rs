//! Lengths of time in files, which are milliseconds and may have a fraction.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// About 31 years.
const MAX: f64 = 1e12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Millis(pub Duration);

impl TryFrom<Value> for Millis {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Some(millis @ 0.0..=MAX) = value.as_f64() else {
            return Err(format!("expected milliseconds from 0 to {MAX}, found {value}"));
        };
        let fraction = Duration::from_nanos((millis.fract() * 1e6).round() as u64);
        Ok(Self(Duration::from_millis(millis as u64) + fraction))
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() % 1_000_000 {
            0 => out.serialize_u128(self.0.as_millis()),
            _ => out.serialize_f64(as_millis(self.0)),
        }
    }
}

pub(super) fn as_millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

pub(super) fn serialize<S: Serializer>(duration: &Duration, out: S) -> Result<S::Ok, S::Error> {
    Millis(*duration).serialize(out)
}

pub(super) fn serialize_optional<S: Serializer>(
    duration: &Option<Duration>,
    out: S,
) -> Result<S::Ok, S::Error> {
    duration.map(Millis).serialize(out)
}
