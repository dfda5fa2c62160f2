//! Why a policy was refused: the key at fault, and what is allowed there.

use crate::base::text::Printable;

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{}", Printable(&.0.key), if .0.key.is_empty() { "" } else { ": " }, .0.problem)]
pub struct PolicyError(Box<Fault>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    key: String,
    problem: String,
}

pub(super) type Result<T> = std::result::Result<T, PolicyError>;

impl PolicyError {
    pub(super) fn new(key: &str, problem: &str) -> Self {
        Self(Box::new(Fault { key: key.into(), problem: problem.into() }))
    }

    /// The key at fault, such as `rules[2].status`, unless the fault is in the document as a whole.
    pub fn key(&self) -> Option<&str> {
        Some(self.0.key.as_str()).filter(|key| !key.is_empty())
    }
}
