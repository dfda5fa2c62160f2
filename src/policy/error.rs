//! Why a policy was refused: the key at fault, and what is allowed there.

use std::fmt::Display;

use serde_json::Value;

use crate::base::text::Printable;
use crate::reply::body::Pointers;

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{problem}", Printable(key), if key.is_empty() { "" } else { ": " })]
pub struct PolicyError {
    key: String,
    problem: String,
}

pub(super) type Read<T> = Result<T, PolicyError>;

impl PolicyError {
    pub(super) fn new(key: &str, problem: impl Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    pub(super) fn bad_pointer(key: &str) -> Self {
        Self::new(key, format_args!("expected {}", Pointers::ALLOWED))
    }

    /// The key at fault, such as `rules[2].status`, unless the fault is in the document as a whole.
    pub fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !key.is_empty())
    }

    /// The same error, as the object or list that holds its key at `outer` would report it.
    pub(super) fn inside(mut self, outer: &str) -> Self {
        let joins = !outer.is_empty() && !self.key.is_empty() && !self.key.starts_with('[');
        self.key = [outer, if joins { "." } else { "" }, &self.key].concat();
        self
    }

    /// Serde's errors are text, in which a missing key or a list's index is still to be found.
    pub(super) fn from_serde(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let message = error.inner().to_string();
        let missing = message.strip_prefix("missing field `").and_then(|it| it.split_once('`'));
        let item = message.split_once(": ").filter(|(index, _)| index.starts_with('['));
        let known =
            message.strip_prefix("unknown field `").and_then(|it| it.rsplit_once("`, expected "));
        let inner = match (missing, item, known) {
            (Some((key, allowed)), ..) => Self::new(key, format_args!("missing{allowed}")),
            (_, Some((index, problem)), _) => Self::new(index, problem),
            (.., Some((_, keys))) => {
                let keys = keys.trim_start_matches("one of ").replace('`', "");
                Self::new("", format_args!("unknown key; the keys are {keys}"))
            }
            _ => {
                Self::new("", Printable(&message.replace("expected a sequence", "expected a list")))
            }
        };
        let path = error.path();
        inner.inside(&path.iter().next().map_or(String::new(), |_| path.to_string()))
    }
}

pub(super) fn expected(allowed: &str, found: &Value) -> String {
    format!("expected {allowed}, found {}", Printable(&found.to_string()))
}

/// Converts each item of the list at `key`. An error gains the item's place.
pub(super) fn each<T, U>(
    key: &str,
    items: impl IntoIterator<Item = T>,
    mut convert: impl FnMut(T) -> Read<U>,
) -> Read<Vec<U>> {
    let mut converted = Vec::new();
    for item in items {
        let index = converted.len();
        converted.push(convert(item).map_err(|error| error.inside(&format!("{key}[{index}]")))?);
    }
    Ok(converted)
}
