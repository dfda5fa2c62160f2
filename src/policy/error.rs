//! Why a policy was refused: the key at fault, and what is allowed there.

use std::fmt::Display;

use serde::de::{Expected, Unexpected};
use serde_json::Value;

use crate::base::text::Printable;
use crate::reply::body::Pointers;

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{}", Printable(&.0.key), if .0.key.is_empty() { "" } else { ": " }, .0.problem)]
pub struct PolicyError(Box<Fault>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    key: String,
    problem: String,
}

pub(super) type Read<T> = Result<T, PolicyError>;

impl PolicyError {
    pub(super) fn new(key: &str, problem: impl Into<String>) -> Self {
        Self(Box::new(Fault { key: key.into(), problem: problem.into() }))
    }

    pub(super) fn bad_pointer(key: &str) -> Self {
        Self::new(key, format!("expected {}", Pointers::ALLOWED))
    }

    /// The key at fault, such as `rules[2].status`, unless the fault is in the document as a whole.
    pub fn key(&self) -> Option<&str> {
        Some(self.0.key.as_str()).filter(|key| !key.is_empty())
    }

    /// The same error, as the object that holds its value under `key` reports it.
    pub(super) fn inside(mut self, key: &str) -> Self {
        let joins = self.key().is_some_and(|inner| !inner.starts_with('['));
        self.0.key = [key, if joins { "." } else { "" }, &self.0.key].concat();
        self
    }

    /// The same error, as the list that holds its value reports it.
    pub(super) fn at(self, index: usize) -> Self {
        self.inside(&format!("[{index}]"))
    }

    fn parse(message: &str) -> Self {
        let keyed = message.split_once(": ").filter(|(key, _)| !key.contains(' '));
        let (key, problem) = keyed.unwrap_or(("", message));
        Self::new(key, problem)
    }
}

impl serde::de::Error for PolicyError {
    /// A type that is read can only pass text, which may start with a key as an error prints it.
    fn custom<T: Display>(message: T) -> Self {
        Self::parse(&message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, allowed: &dyn Expected) -> Self {
        Self::new("", format!("expected {allowed}, found {}", Printable(&found.to_string())))
    }

    fn unknown_field(key: &str, keys: &'static [&'static str]) -> Self {
        Self::new(key, format!("unknown key; the keys are {}", keys.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(key, "missing")
    }
}

pub(super) fn expected(allowed: &str, found: &Value) -> String {
    format!("expected {allowed}, found {}", Printable(&found.to_string()))
}

/// Converts each item of the list at `key`. An error gains the item's place.
pub(super) fn each<T, U>(
    key: &str,
    items: Option<Vec<T>>,
    mut convert: impl FnMut(T) -> Read<U>,
) -> Read<Vec<U>> {
    let mut converted = Vec::new();
    for item in items.unwrap_or_default() {
        converted.push(convert(item).map_err(|error| error.at(converted.len()).inside(key))?);
    }
    Ok(converted)
}
