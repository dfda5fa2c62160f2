//! What scenario and workload files have in common.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// About 31 years.
const MAX_MILLIS: f64 = 1e12;

/// A length of time, written in milliseconds that may have a fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Millis(pub Duration);

impl TryFrom<Value> for Millis {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Some(millis @ 0.0..=MAX_MILLIS) = value.as_f64() else {
            return Err(format!("expected milliseconds from 0 to {MAX_MILLIS}, found {value}"));
        };
        let fraction = Duration::from_nanos((millis.fract() * 1e6).round() as u64);
        Ok(Self(Duration::from_millis(millis as u64) + fraction))
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() % 1_000_000 {
            0 => out.serialize_u64(self.0.as_millis() as u64),
            _ => out.serialize_f64(self.0.as_nanos() as f64 / 1e6),
        }
    }
}

pub(super) fn millis<S: Serializer>(
    time: &(impl Copy + Into<Option<Duration>>),
    out: S,
) -> Result<S::Ok, S::Error> {
    (*time).into().map(Millis).serialize(out)
}

/// Tells `null` from a missing key.
pub(super) fn present<'a, D: Deserializer<'a>, T: Deserialize<'a>>(
    json: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}
