//! The numbers and ranges in a workload file, each of which says what is allowed.

use std::ops::RangeInclusive;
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

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug)]
pub struct Count<const MAX: u32>(pub u32);

/// The least and the most of a uniform draw of time.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(pub Duration, pub Duration);

/// The least and the most of a uniform draw of cost.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Costs(pub u32, pub u32);

/// Each is a method, a space and an absolute URL, in which `{n}` and `{name}` may stand.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Routes(pub Vec<String>);

/// Text that a route must contain, for a limit or an incident to apply to it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Only(pub Option<String>);

/// The status of an error.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Status(pub u16);

impl Only {
    pub fn covers(&self, route: &str) -> bool {
        self.0.as_ref().is_none_or(|text| route.contains(text))
    }
}

impl TryFrom<Value> for Routes {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let read = |route: &Value| match route
            .as_str()
            .filter(|it| it.len() <= MAX_ROUTE)?
            .split_once(' ')?
        {
            (method, path) if path.starts_with('/') => Some(format!("{method} {ORIGIN}{path}")),
            (method, url) => url.contains("://").then(|| format!("{method} {url}")),
        };
        let all = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        all.iter().map(read).collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!(r#"expected a method and a path or URL, such as "GET /items/{{n}}", in up to {MAX_ROUTE} bytes, or a list of them"#)
        })
    }
}

impl Default for Status {
    fn default() -> Self {
        Self(429)
    }
}

impl TryFrom<Value> for Status {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        whole(&value, 400.0..=599.0).map(|status| Self(status as u16))
    }
}

impl<const MAX: u32> Default for Count<MAX> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'a, const MAX: u32> Deserialize<'a> for Count<MAX> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        let count = whole(&Value::deserialize(json)?, 1.0..=MAX.into());
        count.map(|count| Self(count as u32)).map_err(Error::custom)
    }
}

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let read = |value: &Value| Millis::try_from(value.clone()).map(|Millis(time)| time);
        range(&value, "milliseconds", read).map(|(least, most)| Self(least, most))
    }
}

impl TryFrom<Value> for Costs {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let read = |value: &Value| whole(value, 0.0..=BILLION.into()).map(|cost| cost as u32);
        range(&value, "a whole number", read).map(|(least, most)| Self(least, most))
    }
}

pub fn share<'a, D: Deserializer<'a>>(json: D) -> Result<f64, D::Error> {
    number(&Value::deserialize(json)?, "a number", 0.0..=1.0, |_| true).map_err(Error::custom)
}

pub fn priority<'a, D: Deserializer<'a>>(json: D) -> Result<i32, D::Error> {
    let priority = whole(&Value::deserialize(json)?, i32::MIN.into()..=i32::MAX.into());
    priority.map(|priority| priority as i32).map_err(Error::custom)
}

fn range<T: Ord>(
    value: &Value,
    kind: &str,
    read: fn(&Value) -> Result<T, String>,
) -> Result<(T, T), String> {
    let ends = match value.as_array().map(Vec::as_slice) {
        None => Some((read(value)?, read(value)?)),
        Some([least, most]) => Some((read(least)?, read(most)?)),
        Some(_) => None,
    };
    ends.filter(|(least, most)| least <= most)
        .ok_or_else(|| format!("expected {kind} or [least, most], found {value}"))
}

fn whole(value: &Value, range: RangeInclusive<f64>) -> Result<f64, String> {
    number(value, "a whole number", range, |number| number.fract() == 0.0)
}

fn number(
    value: &Value,
    kind: &str,
    range: RangeInclusive<f64>,
    fits: fn(f64) -> bool,
) -> Result<f64, String> {
    value.as_f64().filter(|&number| range.contains(&number) && fits(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        format!("expected {kind} from {least} to {most}, found {value}")
    })
}
