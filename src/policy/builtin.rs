//! The built-in policies, each read once and shared.

use std::sync::OnceLock;

use serde_json::Value;

use super::error::{Read, expected};
use super::{Policy, PolicyError};

/// The first is the default.
const FILES: [(&str, &str); 7] = [
    ("expand", include_str!("../../policies/expand.json")),
    ("http", include_str!("../../policies/http.json")),
    ("openai", include_str!("../../policies/openai.json")),
    ("anthropic", include_str!("../../policies/anthropic.json")),
    ("github", include_str!("../../policies/github.json")),
    ("google", include_str!("../../policies/google.json")),
    ("stripe", include_str!("../../policies/stripe.json")),
];

static LOADED: [OnceLock<Policy>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];

fn find(name: &str) -> Option<Policy> {
    let index = FILES.iter().position(|(builtin, _)| *builtin == name)?;
    let load = || Policy::from_json(FILES[index].1).expect("the built-in policies are valid");
    Some(LOADED[index].get_or_init(load).clone())
}

/// The policy that the value of `key` names.
pub(super) fn named(key: &str, name: &Value) -> Read<Policy> {
    name.as_str().and_then(find).ok_or_else(|| {
        let names = FILES.map(|(name, _)| name).join(", ");
        PolicyError::new(key, expected(&format!("one of {names}"), name))
    })
}

fn known(name: &str) -> Policy {
    find(name).expect("each constructor names a built-in policy")
}

impl Policy {
    /// The Expand API's documented policy.
    pub fn expand() -> Self {
        known("expand")
    }

    /// A cautious policy for any HTTP API.
    pub fn http() -> Self {
        known("http")
    }

    /// For the OpenAI API and those that copy it, such as Azure OpenAI, Groq and OpenRouter.
    pub fn openai() -> Self {
        known("openai")
    }

    /// For the Anthropic API.
    pub fn anthropic() -> Self {
        known("anthropic")
    }

    /// For GitHub's REST and GraphQL APIs.
    pub fn github() -> Self {
        known("github")
    }

    /// For Gemini and Google's other JSON APIs.
    pub fn google() -> Self {
        known("google")
    }

    /// For the Stripe API.
    pub fn stripe() -> Self {
        known("stripe")
    }

    /// The built-in policy of this name.
    ///
    /// # Errors
    /// If the name is not one of [`builtin_names`](Self::builtin_names).
    pub fn builtin(name: &str) -> Result<Self, PolicyError> {
        named("policy name", &name.into())
    }

    /// The names of the built-in policies.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(name, _)| *name)
    }
}
