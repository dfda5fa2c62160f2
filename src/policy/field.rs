//! One value of a policy document, read so that an error names its key and what is allowed.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::base::text::Printable;
use crate::base::time::{MILLISECOND, Nanos};

/// About 31 years.
const MAX_MILLIS: f64 = 1e12;

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{problem}", Printable(key), if key.is_empty() { "" } else { ": " })]
pub struct PolicyError {
    key: String,
    problem: String,
}

impl PolicyError {
    pub(super) fn new(key: &str, problem: impl Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    /// The key at fault, such as `rules[2].status`, unless the fault is in the document as a whole.
    pub fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !key.is_empty())
    }
}

pub(super) type Read<T> = Result<T, PolicyError>;

#[derive(Clone)]
pub(super) struct Field<'a> {
    path: String,
    /// `None` if the key is missing.
    pub value: Option<&'a Value>,
}

impl<'a> Field<'a> {
    pub(super) fn new(path: &str, value: &'a Value) -> Self {
        Self { path: path.into(), value: Some(value) }
    }

    pub(super) fn error(&self, problem: impl Display) -> PolicyError {
        PolicyError::new(&self.path, problem)
    }

    pub(super) fn expected(&self, allowed: impl Display) -> PolicyError {
        match self.value.map(Value::to_string) {
            Some(found) => {
                self.error(format_args!("expected {allowed}, found {}", Printable(&found)))
            }
            None => self.error(format_args!("missing; expected {allowed}")),
        }
    }

    pub(super) fn get(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { path, value: self.value.and_then(|object| object.get(key)) }
    }

    /// Reads a value that may be missing or `null`.
    pub(super) fn optional<T>(&self, read: impl FnOnce(&Self) -> Read<T>) -> Read<Option<T>> {
        self.value.filter(|value| !value.is_null()).map(|_| read(self)).transpose()
    }

    /// Checks that this is an object with no keys but `allowed`.
    pub(super) fn check_keys(&self, allowed: &[&str]) -> Read<()> {
        let Some(Value::Object(object)) = self.value else {
            return Err(self.expected(format_args!("an object with {}", allowed.join(", "))));
        };
        match object.keys().find(|key| !allowed.contains(&key.as_str())) {
            Some(key) => Err(self
                .get(key)
                .error(format_args!("unknown key; the keys are {}", allowed.join(", ")))),
            None => Ok(()),
        }
    }

    /// The entries of an object whose keys are the user's to choose. Missing or `null` has none.
    pub(super) fn entries(&self) -> Read<Vec<(&'a str, Self)>> {
        match self.value {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Object(object)) => {
                Ok(object.keys().map(|key| (&**key, self.get(key))).collect())
            }
            Some(_) => Err(self.expected("an object")),
        }
    }

    /// Reads a list. Missing or `null` is an empty one.
    pub(super) fn list<T>(&self, mut read: impl FnMut(&Self) -> Read<T>) -> Read<Vec<T>> {
        match self.value {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Array(items)) => (items.iter().enumerate())
                .map(|(index, item)| read(&Self::new(&format!("{}[{index}]", self.path), item)))
                .collect(),
            Some(_) => Err(self.expected("a list")),
        }
    }

    /// Reads one value, or a list of at least one.
    pub(super) fn one_or_more<T>(&self, mut read: impl FnMut(&Self) -> Read<T>) -> Read<Vec<T>> {
        match self.value {
            Some(Value::Array(items)) if !items.is_empty() => self.list(read),
            _ => Ok(vec![read(self)?]),
        }
    }

    pub(super) fn flag(&self) -> Read<bool> {
        self.value.and_then(Value::as_bool).ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn text(&self) -> Read<&'a str> {
        self.value.and_then(Value::as_str).ok_or_else(|| self.expected("a string"))
    }

    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Read<T> {
        let chosen = choices.iter().find(|(name, _)| self.value.is_some_and(|value| value == name));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.expected(format_args!("one of {}", names.join(", ")))
        })
    }

    pub(super) fn number(&self, range: RangeInclusive<f64>) -> Read<f64> {
        self.in_range("a number", range, |_| true)
    }

    pub(super) fn count(&self, range: RangeInclusive<u32>) -> Read<u32> {
        let range = f64::from(*range.start())..=f64::from(*range.end());
        Ok(self.in_range("a whole number", range, |number| number.fract() == 0.0)? as u32)
    }

    pub(super) fn millis(&self, least: f64) -> Read<Nanos> {
        let millis = self.in_range("milliseconds", least..=MAX_MILLIS, |_| true)?;
        Ok((millis * MILLISECOND as f64).round() as Nanos)
    }

    fn in_range(&self, kind: &str, range: RangeInclusive<f64>, fits: fn(f64) -> bool) -> Read<f64> {
        let number = self.value.and_then(Value::as_f64).filter(|&n| range.contains(&n) && fits(n));
        number.ok_or_else(|| {
            self.expected(format_args!("{kind} from {} to {}", range.start(), range.end()))
        })
    }
}
