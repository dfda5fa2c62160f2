//! Writes a policy document from code.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{Action, Policy, PolicyError, document};
use crate::reply::Failure;

/// Makes the same policy that its JSON would. Each method sets the key of its name.
///
/// ```
/// use redial::{Action, Policy, RuleBuilder};
/// use std::time::Duration;
///
/// let policy = Policy::builder()
///     .extends("http")
///     .max_attempts(5)
///     .rate_limit(10, Duration::from_secs(1))
///     .rule(RuleBuilder::new(Action::Retry).status(423).fallback(Duration::from_secs(2)))
///     .set("backoff.jitter", 1.0)
///     .build()?;
/// # Ok::<(), redial::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PolicyBuilder {
    document: Map<String, Value>,
}

impl PolicyBuilder {
    /// The built-in policy to inherit from.
    pub fn extends(self, name: &str) -> Self {
        self.set("extends", name)
    }

    /// The most sends in one call.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        self.set("max_attempts", max_attempts)
    }

    /// The time allowed for each attempt.
    pub fn attempt_timeout(self, timeout: Duration) -> Self {
        self.set("attempt_timeout_ms", millis(timeout))
    }

    /// The time allowed for a whole call.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.set("deadline_ms", millis(deadline))
    }

    /// The longest hint or pause that a call waits out.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        self.set("max_wait_ms", millis(max_wait))
    }

    /// The wait before the first retry, and the most that it grows to.
    pub fn backoff(self, initial: Duration, max: Duration) -> Self {
        self.set("backoff", json!({"initial_ms": millis(initial), "max_ms": millis(max)}))
    }

    /// At most `requests` sends in any span of `per`.
    pub fn rate_limit(self, requests: u32, per: Duration) -> Self {
        self.set("rate_limit", json!({"requests": requests, "per_ms": millis(per)}))
    }

    /// The month's allowance, and whether calls stop once it is counted out.
    pub fn quota(self, per_month: u32, enforce: bool) -> Self {
        self.set("quota", json!({"per_month": per_month, "enforce": enforce}))
    }

    /// Stops calls for `open` after so many `failures` in a row.
    pub fn breaker(self, failures: u32, open: Duration) -> Self {
        self.set("breaker", json!({"failures": failures, "open_ms": millis(open)}))
    }

    /// Adds a rule, to be tried after those added so far and before the inherited ones.
    pub fn rule(mut self, rule: RuleBuilder) -> Self {
        push(self.document.entry("rules").or_insert(Value::Null), rule.0);
        self
    }

    /// Sets any key, such as `retry_budget.retries`. The value `()` is `null`, which turns a part off.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        let (key, value) = match key.split_once('.') {
            Some((outer, inner)) => (outer, json!({inner: value.into()})),
            None => (key, value.into()),
        };
        document::merge(&mut self.document, Map::from_iter([(key.into(), value)]));
        self
    }

    /// Validates the policy.
    ///
    /// # Errors
    /// As [`Policy::from_json`].
    pub fn build(self) -> Result<Policy, PolicyError> {
        Policy::from_document(self.document.into())
    }
}

/// A rule for [`PolicyBuilder::rule`].
///
/// A reply must have one of the rule's statuses or failures, and meet its other conditions. A
/// condition is a value to equal, or JSON such as `json!({"contains": "per month"})`.
#[derive(Clone, Debug)]
#[must_use]
pub struct RuleBuilder(Value);

impl RuleBuilder {
    /// A rule that, until it is narrowed, fits every reply but a response under 400.
    pub fn new(action: Action) -> Self {
        Self(json!({"action": action.as_str()}))
    }

    /// Adds a status.
    pub fn status(mut self, status: u16) -> Self {
        push(&mut self.0["status"], status.into());
        self
    }

    /// Adds a range of statuses.
    pub fn statuses(mut self, range: RangeInclusive<u16>) -> Self {
        push(&mut self.0["status"], format!("{}-{}", range.start(), range.end()).into());
        self
    }

    /// Adds a failure.
    pub fn failure(mut self, failure: Failure) -> Self {
        push(&mut self.0["failure"], failure.as_str().into());
        self
    }

    /// Sets the condition on the tag.
    pub fn tag(mut self, condition: impl Into<Value>) -> Self {
        self.0["tag"] = condition.into();
        self
    }

    /// Sets the condition on a header.
    pub fn header(mut self, name: &str, condition: impl Into<Value>) -> Self {
        self.0["headers"][name] = condition.into();
        self
    }

    /// Sets the condition on the body's field at a JSON pointer.
    pub fn body(mut self, pointer: &str, condition: impl Into<Value>) -> Self {
        self.0["body"][pointer] = condition.into();
        self
    }

    /// Adds a hint source, such as `json!({"header": "x-reset", "format": "seconds"})`.
    pub fn hint(mut self, source: Value) -> Self {
        push(&mut self.0["hints"], source);
        self
    }

    /// The wait where the response has no hint.
    pub fn fallback(mut self, wait: Duration) -> Self {
        self.0["fallback_ms"] = millis(wait);
        self
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn millis(duration: Duration) -> Value {
    match u64::try_from(duration.as_millis()) {
        Ok(whole) if Duration::from_millis(whole) == duration => whole.into(),
        _ => (duration.as_secs_f64() * 1e3).into(),
    }
}
