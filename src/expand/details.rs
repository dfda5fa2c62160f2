//! The fields of an error that have types of their own.

use std::fmt;

use serde_json::Value;

use super::object::Object;
use crate::Printable;

/// Why the credentials were refused.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum AuthReason {
    /// The API key is invalid.
    InvalidApiKey,
    /// The token is invalid.
    InvalidToken,
    /// The session has expired.
    InvalidSession,
    /// There is no such organization.
    InvalidTenant,
    /// A reason that redial doesn't know.
    #[serde(untagged)]
    Other(String),
}

impl AuthReason {
    pub(super) fn explain(&self) -> Option<&'static str> {
        match self {
            Self::InvalidApiKey => Some("the API key is invalid"),
            Self::InvalidToken => Some("the token is invalid"),
            Self::InvalidSession => Some("the session has expired"),
            Self::InvalidTenant => Some("there is no such organization"),
            Self::Other(_) => None,
        }
    }
}

/// One fault in a request. It prints as `search.query: is empty`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Issue {
    /// The kind of fault, such as `Missing`.
    pub tag: Option<String>,
    /// Where in the request it is: strings, numbers or objects.
    pub path: Vec<Value>,
    /// What is wrong there.
    pub message: Option<String>,
}

impl Issue {
    pub(super) fn list(body: Object<'_>, name: &str) -> Vec<Self> {
        body.get::<Vec<_>>(name).iter().flatten().map(Self::read).collect()
    }

    fn read(issue: &Value) -> Self {
        let text = |name| issue[name].as_str().map(Into::into);
        let path = issue["path"].as_array().cloned().unwrap_or_default();
        Self { tag: text("_tag"), path, message: text("message") }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            let name = |part: &Value| part.as_str().map_or_else(|| part.to_string(), Into::into);
            let path: Vec<_> = self.path.iter().map(name).collect();
            write!(f, "{}: ", Printable(&path.join(".")))?;
        }
        Printable(self.message.as_deref().or(self.tag.as_deref()).unwrap_or("is invalid")).fmt(f)
    }
}
