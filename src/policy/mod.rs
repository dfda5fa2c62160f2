//! Rules as data: load, validate, and match a reply.

mod builder;
mod condition;
mod document;
mod field;
mod meaning;
mod request;
mod review;
mod rule;
mod settings;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub use builder::{PolicyBuilder, RuleBuilder};
pub use field::PolicyError;
pub(crate) use meaning::{Context, Meaning, Routes};
pub use rule::Action;
pub(crate) use rule::Strain;
pub(crate) use settings::{Backoff, BreakerSettings, BudgetSettings, Quota, RateLimit, Settings};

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
    /// With everything inherited merged in.
    document: Value,
    /// How many of the rules, from the first, are not inherited.
    own_rules: usize,
}

impl Policy {
    /// The size of the largest document that [`from_json`](Self::from_json) reads: 1 MiB.
    pub const MAX_JSON: usize = 1 << 20;

    /// The Expand API's documented policy.
    pub fn expand() -> Self {
        Self::builtin("expand").expect("the built-in policies are valid")
    }

    /// A cautious policy for any HTTP API.
    pub fn http() -> Self {
        Self::builtin("http").expect("the built-in policies are valid")
    }

    /// The built-in policy of this name.
    ///
    /// # Errors
    /// If the name is not one of [`builtin_names`](Self::builtin_names).
    pub fn builtin(name: &str) -> Result<Self, PolicyError> {
        Self::from_document(document::builtin(name)?)
    }

    /// The names of the built-in policies.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        document::BUILTIN.iter().map(|(name, _)| *name)
    }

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
        Self::from_document(document::parse(json.as_ref())?)
    }

    /// Starts a policy that extends `expand`, unless [`PolicyBuilder::extends`] names another.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// The policy as a document that inherits nothing.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.0.document)
    }

    fn from_document(own: Value) -> Result<Self, PolicyError> {
        let own_rules = own["rules"].as_array().map_or(0, Vec::len);
        let document = document::inherit(own)?;
        let settings = Settings::read(&document)?;
        Ok(Self(Arc::new(Loaded { settings, document, own_rules })))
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
        write!(f, "Policy({})", self.0.document)
    }
}
