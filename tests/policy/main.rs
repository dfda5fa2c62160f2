//! The policy format: loading, building, matching and reviewing.

mod builder;
mod loader;
mod review;
mod rules;

use redial::Policy;
use serde_json::Value;

#[track_caller]
fn load(document: &Value) -> Policy {
    Policy::from_json(document.to_string()).unwrap()
}

/// The policy's document, with all that it inherits.
fn merged(policy: &Policy) -> Value {
    serde_json::from_str(&policy.to_json()).unwrap()
}

#[track_caller]
fn refusal(json: impl AsRef<[u8]>) -> String {
    Policy::from_json(json).unwrap_err().to_string()
}
