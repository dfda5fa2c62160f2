//! Rules as data: load, validate, and match a request or a reply.

mod builder;
mod builtin;
mod condition;
mod document;
mod error;
mod format;
mod kind;
mod meaning;
mod request;
mod review;
mod route;
mod rule;
#[cfg(feature = "schema")]
mod schema;
mod settings;
mod shape;
mod table;
mod tree;

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

pub use builder::{PolicyBuilder, RuleBuilder};
use document::Keys;
pub use error::PolicyError;
use error::Read;
use format::Document;
pub(crate) use meaning::{Context, Meaning};
pub(crate) use route::Routes;
pub use rule::Action;
pub(crate) use rule::Strain;
pub(crate) use settings::{BreakerSettings, BudgetSettings, Quota, RateLimit, Settings};
use tree::Tree;

/// What replies mean and how long to wait, as immutable data. Cloning is cheap.
///
/// The default is [`Policy::expand`]. `docs/policies.md` describes the format.
///
/// ```
/// use redial::Policy;
///
/// let policy = Policy::from_json(
///     r#"{"extends": "http", "max_attempts": 5, "rules": [{"status": 423, "action": "retry"}]}"#,
/// )?;
/// # Ok::<(), redial::PolicyError>(())
/// ```
#[derive(Clone)]
pub struct Policy(Arc<Loaded>);

struct Loaded {
    settings: Settings,
    /// The document as it was written.
    own: Keys,
    parent: Option<Policy>,
}

impl Policy {
    /// The size of the largest document that [`from_json`](Self::from_json) reads: 1 MiB.
    pub const MAX_JSON: usize = 1 << 20;

    /// Reads a policy document.
    ///
    /// # Errors
    /// If it is over [`MAX_JSON`](Self::MAX_JSON), is not JSON, or has an unknown, repeated or
    /// missing key or a senseless value. The error names the key and what is allowed.
    ///
    /// ```
    /// let error = redial::Policy::from_json(r#"{"backoff": {"jitter": 2}}"#).unwrap_err();
    /// assert_eq!(error.to_string(), "backoff.jitter: expected a number from 0 to 1, found 2");
    /// ```
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, PolicyError> {
        Self::from_keys(document::parse(json.as_ref())?)
    }

    /// As [`from_json`](Self::from_json), but where `extends` names no built-in policy, `find` is
    /// asked for the policy of that name. It might read a file, which redial itself never does.
    ///
    /// # Errors
    /// As [`from_json`](Self::from_json), or with what `find` says went wrong.
    ///
    /// ```
    /// use redial::Policy;
    ///
    /// let company = Policy::from_json(r#"{"extends": "http", "max_attempts": 5}"#)?;
    /// let team = Policy::from_json_with(r#"{"extends": "company"}"#, |name| match name {
    ///     "company" => Ok(company),
    ///     _ => Err("no such policy".into()),
    /// })?;
    /// assert!(team.to_json().contains(r#""max_attempts": 5"#));
    /// # Ok::<(), redial::PolicyError>(())
    /// ```
    pub fn from_json_with(
        json: impl AsRef<[u8]>,
        find: impl FnOnce(&str) -> Result<Self, String>,
    ) -> Result<Self, PolicyError> {
        let own = document::parse(json.as_ref())?;
        match own.get("extends").and_then(Value::as_str) {
            Some(name) if Self::builtin_names().all(|builtin| builtin != name) => {
                let parent = find(name).map_err(|problem| PolicyError::new("extends", problem))?;
                Self::extending(own, Some(parent))
            }
            _ => Self::from_keys(own),
        }
    }

    /// Starts a policy that extends `expand`, unless [`PolicyBuilder::extends`] names another.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// The policy as a document that inherits nothing.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.document())
    }

    fn from_keys(own: Keys) -> Read<Self> {
        let parent = match own.get("extends") {
            None => Some(Self::expand()),
            Some(Value::Null) => None,
            Some(name) => Some(builtin::named("extends", name)?),
        };
        Self::extending(own, parent)
    }

    fn extending(own: Keys, parent: Option<Self>) -> Read<Self> {
        let mut keys = Self::inherited(parent.as_ref(), &|key| Settings::rereads(key, &own));
        own.iter().for_each(|(key, value)| document::inherit(&mut keys, key, value.clone()));
        let document = Document::deserialize(Tree(&keys.into()))?;
        let settings = Settings::new(document, &own, parent.as_ref().map(Self::settings))?;
        Ok(Self(Arc::new(Loaded { settings, own, parent })))
    }

    /// Those keys of a policy that are `wanted`, with all that it inherits.
    fn inherited(policy: Option<&Self>, wanted: &dyn Fn(&str) -> bool) -> Keys {
        let Some(Self(loaded)) = policy else { return Keys::new() };
        let is_inherited = |key: &str| key != "description" && wanted(key);
        let mut keys = Self::inherited(loaded.parent.as_ref(), &is_inherited);
        for (key, value) in loaded.own.iter().filter(|(key, _)| wanted(key)) {
            document::inherit(&mut keys, key, value.clone());
        }
        keys
    }

    fn document(&self) -> Value {
        let mut keys = Self::inherited(Some(self), &|_| true);
        keys.insert("extends".into(), Value::Null);
        keys.into()
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::expand()
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy({})", self.document())
    }
}
