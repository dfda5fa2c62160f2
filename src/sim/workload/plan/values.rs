//! The values in a workload file, each of which says what is allowed.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value;

use crate::sim::json::Millis;

pub const MILLION: u32 = 1_000_000;
pub const BILLION: u32 = 1_000_000_000;
const MAX_ROUTE: usize = 1_000;
/// Of a route that is only a path.
const ORIGIN: &str = "https://api.example.test";

/// A whole number from 1 to `MAX`, or from `MIN`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Count<const MAX: u32, const MIN: u32 = 1>(pub u32);

pub type ErrorStatus = Count<599, 400>;

/// The least and the most of a uniform draw of time.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(pub Duration, pub Duration);

/// Text that a route must contain, for a limit or an incident to apply to it.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Only(pub Option<String>);

impl Only {
    pub fn covers(&self, route: &str) -> bool {
        self.0.as_ref().is_none_or(|text| route.contains(text))
    }
}

impl<const MAX: u32, const MIN: u32> Default for Count<MAX, MIN> {
    fn default() -> Self {
        Self(MIN)
    }
}

impl<const MAX: u32, const MIN: u32> TryFrom<Value> for Count<MAX, MIN> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        whole(&value, MIN.into(), MAX.into()).map(|count| Self(count as u32))
    }
}

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let read = |value: &Value| Millis::try_from(value.clone()).map(|Millis(time)| time);
        range(&value, "milliseconds", read).map(|(least, most)| Self(least, most))
    }
}

pub fn costs<'a, D: Deserializer<'a>>(json: D) -> Result<(u32, u32), D::Error> {
    let read = |value: &Value| whole(value, 0.0, BILLION.into()).map(|cost| cost as u32);
    range(&Value::deserialize(json)?, "a whole number", read).map_err(Error::custom)
}

pub fn priority<'a, D: Deserializer<'a>>(json: D) -> Result<i32, D::Error> {
    let priority = whole(&Value::deserialize(json)?, i32::MIN.into(), i32::MAX.into());
    priority.map(|priority| priority as i32).map_err(Error::custom)
}

/// Each is a method, a space and an absolute URL, in which `{n}` and `{name}` may stand.
pub fn routes<'a, D: Deserializer<'a>>(json: D) -> Result<Vec<String>, D::Error> {
    let read = |route: &Value| match route.as_str()?.split_once(' ')? {
        (method, url) if method.len() + url.len() > MAX_ROUTE => None,
        (method, path) if path.starts_with('/') => Some(format!("{method} {ORIGIN}{path}")),
        (method, url) => url.contains("://").then(|| format!("{method} {url}")),
    };
    let value = Value::deserialize(json)?;
    let all = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    let mistake = "expected a method and a path or URL, in up to 1000 bytes, or a list of them";
    all.iter().map(read).collect::<Option<_>>().ok_or_else(|| Error::custom(mistake))
}

type Read<T> = fn(&Value) -> Result<T, String>;

fn range<T: Ord>(value: &Value, kind: &str, read: Read<T>) -> Result<(T, T), String> {
    let ends = match value.as_array().map(Vec::as_slice) {
        None => Some((read(value)?, read(value)?)),
        Some([least, most]) => Some((read(least)?, read(most)?)),
        Some(_) => None,
    };
    ends.filter(|(least, most)| least <= most)
        .ok_or_else(|| format!("expected {kind} or [least, most], found {value}"))
}

fn whole(value: &Value, least: f64, most: f64) -> Result<f64, String> {
    let number = value.as_f64().filter(|it| (least..=most).contains(it) && it.fract() == 0.0);
    number.ok_or_else(|| format!("expected a whole number from {least} to {most}, found {value}"))
}
