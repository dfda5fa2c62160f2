//! The format of a policy document. Loading, validation and the JSON Schema all come from these
//! types, and the comments on their fields are the schema's descriptions.

use serde::Deserialize;

use super::kind::{
    Count, Flag, Method, Millis, Number, Path, Phrase, Pointer, Status, Test, Text, TextTest, Word,
};
use super::rule::Action;
use super::shape::{Entries, Many, Objects, One};
use crate::reply::hint::Format;
use crate::reply::{Failure, advertised};

const MILLION: u32 = 1_000_000;

/// Gives each struct of the format the same attributes.
macro_rules! objects {
    ($($object:item)*) => {$(
        #[derive(Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        $object
    )*};
}

objects! {
    /// What each reply of an HTTP API means, and how long to wait.
    pub(super) struct Document {
        /// Where an editor finds this schema.
        #[serde(rename = "$schema")]
        _schema: Option<One<Text>>,
        /// Free text.
        #[serde(rename = "description")]
        _description: Option<One<Text>>,
        /// A built-in policy or, for the command, a file. `expand` if absent; null inherits nothing.
        #[serde(rename = "extends")]
        _extends: Option<One<Text>>,
        /// The most sends in one call.
        pub max_attempts: One<Count<1, MILLION>>,
        /// The time allowed for each attempt.
        pub attempt_timeout_ms: One<Millis<1>>,
        /// The silence allowed in a success's body. The attempt's timeout if null.
        pub body_idle_ms: Option<One<Millis<1>>>,
        /// The least of the deadline that must be left after a wait.
        pub min_attempt_ms: One<Millis<0>>,
        /// The time allowed for a whole call, waits included.
        pub deadline_ms: Option<One<Millis<1>>>,
        /// The longest hint or pause that a call waits out.
        pub max_wait_ms: One<Millis<0>>,
        /// The longest that a call waits in the queue, in all. 0 means send now or stop.
        pub max_queue_ms: Option<One<Millis<0>>>,
        /// Whether a hold waits for a server that answers, though it has accepted nothing yet.
        pub patient: Option<One<Flag>>,
        /// How often one call is sent to test a pause that stops the others.
        pub probe_ms: Option<One<Millis<1>>>,
        /// The wait before a retry.
        pub backoff: Option<Backoff>,
        /// The largest share of a hint that is added at random.
        pub hint_spread: One<Number<0, 10>>,
        /// How long the server works on a request.
        pub server_deadline: Option<ServerDeadline>,
        /// A limit on sends or on cost, or a list of limits that all hold.
        pub rate_limit: Option<Objects<RateLimit>>,
        /// The most calls in flight at once.
        pub max_in_flight: Option<One<Count<1, MILLION>>>,
        /// Learns the server's limits from its refusals.
        pub learn: Option<Learn>,
        /// Holds calls while the server is down.
        pub outage: Option<Outage>,
        /// The month's allowance.
        pub quota: Option<Quota>,
        /// Keeps retries from multiplying an outage.
        pub retry_budget: Option<Budget>,
        /// Stops calls after failures in a row.
        pub breaker: Option<Breaker>,
        /// What a refusal or an outage holds. The whole key if null.
        pub scope: Option<Scope>,
        /// How a request's cost is estimated from its JSON body.
        pub cost: Option<Cost>,
        /// The paths on which `scope` and `cost` read a request's body. All if null.
        pub body_paths: Option<Vec<One<Path>>>,
        /// The paths on which every request is idempotent.
        pub idempotent_paths: Option<Vec<One<Path>>>,
        /// The paths on which an idempotency key makes a request idempotent. All if null.
        pub idempotency_key_paths: Option<Vec<One<Path>>>,
        /// Where a body names its error. Of a list, the first that holds a string.
        pub tag: Option<Many<Pointer>>,
        /// Where a response says how long to wait. These replace the inherited ones.
        pub hints: Option<Vec<Hint>>,
        /// Where a response advertises its limits. These come before the inherited ones.
        pub advertised: Option<Vec<advertised::Source>>,
        /// The first that fits a reply decides. These come before the inherited ones.
        pub rules: Option<Vec<Rule>>,
    }

    pub(super) struct Backoff {
        /// The wait before the first retry.
        pub initial_ms: One<Millis<0>>,
        /// What each wait is multiplied by.
        pub factor: One<Number<1, 1000>>,
        /// The most that it grows to. It never cuts a hint short.
        pub max_ms: One<Millis<0>>,
        /// The largest share that is taken off at random.
        pub jitter: One<Number<0, 1>>,
    }

    pub(super) struct ServerDeadline {
        /// How long the server gives the work.
        pub work_ms: One<Millis<1>>,
        /// How much longer it takes to explain a timeout.
        pub classification_ms: One<Millis<0>>,
    }

    pub(super) struct RateLimit {
        /// The most sends in one span.
        pub requests: Option<One<Count<1, MILLION>>>,
        /// In place of `requests`, the most cost in one span.
        pub cost: Option<One<Count<1, { u32::MAX }>>>,
        /// The span.
        pub per_ms: One<Millis<1>>,
        /// Makes the limit a bucket of this size, which refills evenly.
        pub burst: Option<One<Count<1, { u32::MAX }>>>,
        /// The share by which the span is lengthened. If null, the larger of 1% and 100 ms.
        pub margin: Option<One<Number<0, 10>>>,
    }

    pub(super) struct Learn {
        /// How long a key keeps what it has learned while it meets no limit.
        pub forget_ms: One<Millis<1>>,
    }

    pub(super) struct Outage {
        /// The longest that outages hold one call, in all.
        pub hold_ms: One<Millis<0>>,
    }

    pub(super) struct Quota {
        /// The sends allowed in a UTC month.
        pub per_month: One<Count<1, { u32::MAX }>>,
        /// Whether calls stop at that count.
        pub enforce: Option<One<Flag>>,
    }

    pub(super) struct Budget {
        /// The tokens in a full budget. A retry takes one.
        pub retries: One<Count<0, MILLION>>,
        /// The tokens that a success adds.
        pub per_success: One<Number<0, MILLION>>,
        /// The time in which one token comes back by itself.
        pub refill_ms: One<Millis<1>>,
    }

    pub(super) struct Breaker {
        /// The failures in a row that open the breaker.
        pub failures: One<Count<1, MILLION>>,
        /// How long it stays open.
        pub open_ms: One<Millis<1>>,
    }

    pub(super) struct Scope {
        /// Whether each origin is a scope of its own.
        pub origin: Option<One<Flag>>,
        /// Whether a scope's routes may have limits of their own.
        pub routes: Option<One<Flag>>,
        /// Each of these is a scope of its own, and so is each value of a `{name}` in it.
        pub path: Option<Many<Path>>,
        /// Each string at this place in the request's body is a scope of its own.
        pub body: Option<One<Pointer>>,
    }

    pub(super) struct Cost {
        /// How many characters of the body's strings make one unit.
        pub chars_per_unit: One<Number<1, MILLION>>,
        /// Keys whose strings are not text, such as those of images.
        pub skip: Option<Many<Phrase>>,
        /// Numbers in the body that the cost is never under.
        pub at_least: Option<Many<Pointer>>,
        /// Keys that, anywhere in the body, mean that its size does not tell its cost.
        pub unknown_with: Option<Many<Phrase>>,
    }

    /// Where a wait stands, and how it is written.
    pub(super) struct Hint {
        /// A header's name, or `name;parameter`.
        pub header: Option<One<Text>>,
        /// A JSON pointer into the body.
        pub body: Option<One<Pointer>>,
        /// The words that the wait follows. With no header or pointer, anywhere in the body.
        pub after: Option<One<Phrase>>,
        /// How the wait is written.
        pub format: One<Word<Format>>,
        /// The server rounds it down, so one second or millisecond is added.
        pub rounded_down: Option<One<Flag>>,
        /// It counts only where no other source gives a hint.
        pub fallback: Option<One<Flag>>,
    }

    /// Which replies a rule fits, and what they mean.
    pub(super) struct Rule {
        /// Statuses, classes or ranges. With no status or failure: 400 and up, and every failure.
        pub status: Option<Many<Status>>,
        /// Ways in which an attempt brings no response.
        pub failure: Option<Many<Word<Failure>>>,
        /// The request's method.
        pub method: Option<Many<Method>>,
        /// The request's path.
        pub path: Option<Many<Path>>,
        /// Whether the call is idempotent.
        pub idempotent: Option<One<Flag>>,
        /// Whether an earlier attempt of the call may have run.
        pub earlier_may_have_run: Option<One<Flag>>,
        /// A condition on the tag.
        pub tag: Option<Many<TextTest>>,
        /// Header names, or `name;parameter`, each with a condition.
        pub headers: Option<Entries<Many<Test>>>,
        /// JSON pointers into the body, each with a condition. `*` is any element of a list.
        pub body: Option<Entries<Many<Test>>>,
        /// A condition on the whole body, as text.
        pub text: Option<Many<TextTest>>,
        /// What the reply means.
        pub action: One<Word<Action>>,
        /// Whether the request may have run. By default, only under `unsure` and `unknown`.
        pub may_have_run: Option<One<Flag>>,
        /// What the reply says of the whole server. By default `down` for not_sent, 502 to 504 and 529.
        pub strain: Option<One<Word<Strain>>>,
        /// Whether its pause holds every scope. By default, only under `quota`.
        pub whole_key: Option<One<Flag>>,
        /// A limit on cost refused the request, whatever the response says is left of it.
        pub cost_spent: Option<One<Flag>>,
        /// The wait where the response has no hint.
        pub fallback_ms: Option<One<Millis<0>>>,
        /// Hint sources for this rule, beside the policy's.
        pub hints: Option<Vec<Hint>>,
        /// Free text.
        #[serde(rename = "why")]
        _why: Option<One<Text>>,
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Strain {
    None,
    Down,
    Swamped,
}

/// A flag that is false unless it is set.
pub(super) fn is_set(flag: Option<One<Flag>>) -> bool {
    flag.is_some_and(|flag| flag.0)
}

/// The values of a key that may be missing.
pub(super) fn all<K: super::kind::Kind>(values: Option<Many<K>>) -> Vec<K::Output> {
    values.map_or(Vec::new(), |values| values.0)
}
