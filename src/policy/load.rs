//! A [`Policy`], and the ways to get one: from JSON, or built in.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::document::{self, Keys};
use super::settings::Settings;
use crate::base::node::{self, Invalid, Node};
use crate::base::text::{Printable, json_text};
use crate::reply::Request;

const BUILTINS: [(&str, &str); 7] = [
    ("expand", include_str!("../../policies/expand.json")),
    ("http", include_str!("../../policies/http.json")),
    ("openai", include_str!("../../policies/openai.json")),
    ("anthropic", include_str!("../../policies/anthropic.json")),
    ("github", include_str!("../../policies/github.json")),
    ("google", include_str!("../../policies/google.json")),
    ("stripe", include_str!("../../policies/stripe.json")),
];

/// Each is read once, and shared.
static LOADED: [OnceLock<Policy>; BUILTINS.len()] = [const { OnceLock::new() }; BUILTINS.len()];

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
    own: Value,
    parent: Option<Policy>,
}

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct PolicyError(#[from] Box<Invalid>);

impl PolicyError {
    fn new(key: &str, problem: &str) -> Self {
        Self(Box::new(Invalid { key: key.into(), problem: problem.into() }))
    }

    /// The key at fault, such as `rules[2].status`, unless the fault is in the document as a whole.
    pub fn key(&self) -> Option<&str> {
        Some(self.0.key.as_str()).filter(|key| !key.is_empty())
    }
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
        Self::from_document(parse(json.as_ref())?)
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
        let own = parse(json.as_ref())?;
        match own["extends"].as_str() {
            Some(name) if Self::builtin_names().all(|builtin| builtin != name) => {
                let parent = find(name).map_err(|problem| PolicyError::new("extends", &problem))?;
                Self::extending(own, Some(parent))
            }
            _ => Self::from_document(own),
        }
    }

    /// The Expand API's documented policy.
    pub fn expand() -> Self {
        Self::known("expand")
    }

    /// A cautious policy for any HTTP API.
    pub fn http() -> Self {
        Self::known("http")
    }

    /// For the OpenAI API and those that copy it, such as Azure OpenAI, Groq and OpenRouter.
    pub fn openai() -> Self {
        Self::known("openai")
    }

    /// For the Anthropic API.
    pub fn anthropic() -> Self {
        Self::known("anthropic")
    }

    /// For GitHub's REST and GraphQL APIs.
    pub fn github() -> Self {
        Self::known("github")
    }

    /// For Gemini and Google's other JSON APIs.
    pub fn google() -> Self {
        Self::known("google")
    }

    /// For the Stripe API.
    pub fn stripe() -> Self {
        Self::known("stripe")
    }

    /// The built-in policy of this name.
    ///
    /// # Errors
    /// If the name is not one of [`builtin_names`](Self::builtin_names).
    pub fn builtin(name: &str) -> Result<Self, PolicyError> {
        Self::find(name).ok_or_else(|| {
            let problem = format!("expected {}, found \"{}\"", any_builtin(), Printable(name));
            PolicyError::new("policy name", &problem)
        })
    }

    /// The names of the built-in policies.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        BUILTINS.iter().map(|(name, _)| *name)
    }

    /// The policy as a document that inherits nothing.
    pub fn to_json(&self) -> String {
        format!("{:#}", Value::from(self.merged()))
    }

    /// The JSON Schema of a policy document, for editors.
    ///
    /// It describes a document before inheritance, so it misses a key that nothing supplies.
    ///
    /// ```
    /// assert!(redial::Policy::json_schema().contains("max_attempts"));
    /// ```
    #[cfg(feature = "schema")]
    pub fn json_schema() -> String {
        include_str!("schema.json").trim_end().into()
    }

    /// Whether [`CallOptions::describe`](crate::CallOptions::describe) reads this request's body,
    /// going by its method and URL. If not, a driver need not find the body's bytes.
    ///
    /// ```
    /// use redial::{Policy, Request};
    ///
    /// assert!(Policy::openai().reads_request_body(&Request::new("POST", "/v1/embeddings")));
    /// assert!(!Policy::openai().reads_request_body(&Request::new("POST", "/v1/files")));
    /// ```
    pub fn reads_request_body(&self, request: &Request<'_>) -> bool {
        self.settings().requests.reads_body(request)
    }

    /// Whether [`reads_request_body`](Self::reads_request_body) is true of any request.
    pub fn reads_any_request_body(&self) -> bool {
        self.settings().requests.reads_any_body()
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The document as it was written, with nothing that it inherits.
    pub(super) fn own(&self) -> &Value {
        &self.0.own
    }

    pub(crate) fn from_document(own: Value) -> Result<Self, PolicyError> {
        let root = Node::root(&own);
        if !own.is_object() {
            return Err(root.expected("a policy, which is a JSON object").into());
        }
        let name = root.get("extends");
        let named = |it: &Node<'_>| {
            it.value().as_str().and_then(Self::find).ok_or_else(|| it.expected(&any_builtin()))
        };
        let parent = if name.is_missing() { Some(Self::expand()) } else { name.optional(named)? };
        Self::extending(own, parent)
    }

    fn extending(own: Value, parent: Option<Self>) -> Result<Self, PolicyError> {
        let merged =
            document::inherit(parent.as_ref().map(Self::merged).unwrap_or_default(), &own).into();
        let inherited = parent.as_ref().map(Self::settings);
        let settings = Settings::read(&Node::root(&merged), &Node::root(&own), inherited)?;
        Ok(Self(Arc::new(Loaded { settings, own, parent })))
    }

    fn merged(&self) -> Keys {
        document::inherit(self.0.parent.as_ref().map(Self::merged).unwrap_or_default(), self.own())
    }

    fn find(name: &str) -> Option<Self> {
        let index = Self::builtin_names().position(|builtin| builtin == name)?;
        let load = || Self::from_json(BUILTINS[index].1).expect("the built-in policies are valid");
        Some(LOADED[index].get_or_init(load).clone())
    }

    fn known(name: &str) -> Self {
        Self::find(name).expect("each constructor names a built-in policy")
    }
}

fn parse(file: &[u8]) -> Result<Value, PolicyError> {
    if file.len() > Policy::MAX_JSON {
        return Err(PolicyError::new("", "the policy is over the limit of 1 MiB"));
    }
    node::parse(json_text(file).map_err(|cause| PolicyError::new("", cause))?)
        .map_err(|error| PolicyError::new("", &format!("the policy is not valid JSON: {error}")))
}

fn any_builtin() -> String {
    format!("one of {}", BUILTINS.map(|(name, _)| name).join(", "))
}

impl Default for Policy {
    fn default() -> Self {
        Self::expand()
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy({})", Value::from(self.merged()))
    }
}
