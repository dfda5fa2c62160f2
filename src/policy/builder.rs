//! Writes a policy document from code.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::document;
use super::load::{Policy, PolicyError};
use super::rule::Action;
use crate::reply::Failure;

/// Writes each `name(arguments) => method(key, value)` as a public method.
macro_rules! methods {
    ($($(#[$doc:meta])+ $name:ident($($arg:ident: $type:ty),+) => $method:ident $values:tt;)+) => {
        $($(#[$doc])+ pub fn $name(self, $($arg: $type),+) -> Self { self.$method $values })+
    };
}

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

impl Policy {
    /// Starts a policy that extends `expand`, unless [`PolicyBuilder::extends`] names another.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }
}

impl PolicyBuilder {
    methods! {
        /// The built-in policy to inherit from.
        extends(name: &str) => set("extends", name);
        /// The most sends in one call.
        max_attempts(max_attempts: u32) => set("max_attempts", max_attempts);
        /// The time allowed for each attempt.
        attempt_timeout(timeout: Duration) => set("attempt_timeout_ms", millis(timeout));
        /// The time allowed for a whole call.
        deadline(deadline: Duration) => set("deadline_ms", millis(deadline));
        /// The longest hint or pause that a call waits out.
        max_wait(max_wait: Duration) => set("max_wait_ms", millis(max_wait));
        /// The wait before the first retry, and the most that it grows to.
        backoff(initial: Duration, max: Duration)
            => set("backoff", json!({"initial_ms": millis(initial), "max_ms": millis(max)}));
        /// At most `requests` sends in any span of `per`.
        rate_limit(requests: u32, per: Duration)
            => set("rate_limit", json!({"requests": requests, "per_ms": millis(per)}));
        /// Adds a limit to those set so far, such as `json!({"cost": 30000, "per_ms": 60000})` or
        /// `json!({"requests": 2, "per_ms": 1000, "burst": 40})`. They replace the inherited ones.
        add_rate_limit(limit: Value) => push("rate_limit", limit);
        /// The most calls in flight at once.
        max_in_flight(calls: u32) => set("max_in_flight", calls);
        /// The silence allowed in a success's body.
        body_idle(silence: Duration) => set("body_idle_ms", millis(silence));
        /// How long an idle key keeps what it has learned. `None` turns learning off.
        learn(forget: Option<Duration>)
            => set("learn", forget.map(|forget| json!({"forget_ms": millis(forget)})));
        /// How long one outage holds calls, from its start. `None` holds none.
        outage(hold: Option<Duration>)
            => set("outage", hold.map(|hold| json!({"hold_ms": millis(hold)})));
        /// Adds a place where limits are advertised, such as `json!({"headers": {"x-left": "remaining"}})`.
        advertised(source: Value) => push("advertised", source);
        /// The month's allowance, and whether calls stop once it is counted out.
        quota(per_month: u32, enforce: bool)
            => set("quota", json!({"per_month": per_month, "enforce": enforce}));
        /// Stops calls for `open` after so many `failures` in a row.
        breaker(failures: u32, open: Duration)
            => set("breaker", json!({"failures": failures, "open_ms": millis(open)}));
        /// Adds a rule, to be tried after those added so far and before the inherited ones.
        rule(rule: RuleBuilder) => push("rules", rule.0);
    }

    /// Sets any key, such as `retry_budget.retries`. The value `()` is `null`, which turns a part off.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        let (key, value) = match key.split_once('.') {
            Some((outer, inner)) => (outer, json!({inner: value.into()})),
            None => (key, value.into()),
        };
        document::merge(&mut self.document, key, value);
        self
    }

    /// Validates the policy.
    ///
    /// # Errors
    /// As [`Policy::from_json`].
    pub fn build(self) -> Result<Policy, PolicyError> {
        Policy::from_document(self.document.into())
    }

    fn push(mut self, key: &str, item: Value) -> Self {
        push(self.document.entry(key).or_insert(Value::Null), item);
        self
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

    methods! {
        /// Adds a status.
        status(status: u16) => push("status", status);
        /// Adds a range of statuses.
        statuses(range: RangeInclusive<u16>)
            => push("status", format!("{}-{}", range.start(), range.end()));
        /// Adds a failure.
        failure(failure: Failure) => push("failure", failure.as_str());
        /// Adds a method.
        method(method: &str) => push("method", method);
        /// Adds a pattern for the path, such as `/v1/*/search`.
        path(pattern: &str) => push("path", pattern);
        /// Sets the condition on the whole body, as text.
        text(condition: impl Into<Value>) => set("text", condition);
        /// Says whether the request may have run, whatever the action.
        may_have_run(may_have_run: bool) => set("may_have_run", may_have_run);
        /// Says whether the rule's pause holds every scope.
        whole_key(whole_key: bool) => set("whole_key", whole_key);
        /// Sets the condition on the tag.
        tag(condition: impl Into<Value>) => set("tag", condition);
        /// Sets the condition on a header.
        header(name: &str, condition: impl Into<Value>)
            => set_inside("headers", name, condition.into());
        /// Sets the condition on the body's field at a JSON pointer.
        body(pointer: &str, condition: impl Into<Value>)
            => set_inside("body", pointer, condition.into());
        /// Adds a hint source, such as `json!({"header": "x-reset", "format": "seconds"})`.
        hint(source: Value) => push("hints", source);
        /// The wait where the response has no hint.
        fallback(wait: Duration) => set("fallback_ms", millis(wait));
    }

    /// Sets any key of the rule, such as `strain`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    fn push(mut self, key: &str, item: impl Into<Value>) -> Self {
        push(&mut self.0[key], item.into());
        self
    }

    /// What `set` has made no object stays as it is, for `build` to refuse.
    fn set_inside(mut self, outer: &str, key: &str, value: Value) -> Self {
        if self.0[outer].is_null() || self.0[outer].is_object() {
            self.0[outer][key] = value;
        }
        self
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        Value::Null => *list = json!([item]),
        one => *one = json!([one.take(), item]),
    }
}

fn millis(duration: Duration) -> Value {
    match u64::try_from(duration.as_millis()) {
        Ok(whole) if Duration::from_millis(whole) == duration => whole.into(),
        _ => (duration.as_secs_f64() * 1e3).into(),
    }
}
