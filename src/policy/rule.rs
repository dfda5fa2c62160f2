//! One rule: which replies it fits, and what they mean.

use std::ops::RangeInclusive;
use std::sync::Arc;

use memchr::memmem::Finder;
use serde_json::Value;

use super::condition::Condition;
use super::route::{Route, Routes};
use super::sources::{field, header, hint_source};
use crate::base::node::{Node, Result};
use crate::base::time::Nanos;
use crate::reply::body::{FieldId, Pointers};
use crate::reply::hint::HintSource;
use crate::reply::{Failure, HeaderPart, Headers};

const KEYS: &str = "status failure method path idempotent earlier_may_have_run tag headers body \
    text action may_have_run strain whole_key cost_spent ignore_advertised fallback_ms hints why";

const STRAINS: [(&str, Option<Strain>); 3] =
    [("none", None), ("down", Some(Strain::Down)), ("swamped", Some(Strain::Swamped))];

/// What a rule makes of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// The response is the answer.
    Done,
    /// Send the request again after a wait. Unless the rule says otherwise, it did not run.
    Retry,
    /// A retry that also pauses the call's scope, and costs no budget.
    Throttle,
    /// The request may have run. It is a retry if the call is idempotent, and else unknown.
    Unsure,
    /// The request may have run, and only a person or the application may send it again.
    Unknown,
    /// The same request would fail again.
    Reject,
    /// The month's or the account's allowance is spent.
    Quota,
}

impl Action {
    /// In the order of their declaration.
    const NAMES: [(&str, Self); 7] = [
        ("done", Self::Done),
        ("retry", Self::Retry),
        ("throttle", Self::Throttle),
        ("unsure", Self::Unsure),
        ("unknown", Self::Unknown),
        ("reject", Self::Reject),
        ("quota", Self::Quota),
    ];

    /// The name in a policy, such as `throttle`.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// What a reply says of the whole server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strain {
    Down,
    /// As `Down`; and beside successes, it means too many calls at once.
    Swamped,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub statuses: Vec<RangeInclusive<u16>>,
    pub failures: Vec<Failure>,
    /// The bit of its route, or 0 if it has none.
    pub route: Routes,
    pub idempotent: Option<bool>,
    pub earlier_may_have_run: Option<bool>,
    pub tag: Option<Condition>,
    pub headers: Vec<(HeaderPart, Condition)>,
    pub body: Vec<(FieldId, Condition)>,
    /// A key, in quotes, that a body must have to fit. Looking for it spares a success the parser.
    pub required_key: Option<Box<Finder<'static>>>,
    pub text: Option<Condition>,
    pub action: Action,
    pub may_have_run: bool,
    /// `None` leaves it to the status.
    pub strain: Option<Option<Strain>>,
    pub whole_key: bool,
    pub cost_spent: bool,
    pub ignore_advertised: bool,
    pub fallback: Option<Nanos>,
    pub hints: Vec<HintSource>,
}

impl Rule {
    pub(super) fn covers(&self, status: u16) -> bool {
        self.statuses.iter().any(|range| range.contains(&status))
    }

    pub(super) fn fits_routes(&self, routes: Routes) -> bool {
        routes & self.route == self.route
    }

    pub(super) fn fits_headers(&self, headers: &dyn Headers) -> bool {
        self.headers.iter().all(|(part, condition)| condition.passes_header(headers, part))
    }

    pub(super) fn reads_json(&self) -> bool {
        self.tag.is_some() || !self.body.is_empty()
    }

    /// Whether a success that fits it needs no more than one that fits no rule.
    pub(super) fn is_plainly_done(&self) -> bool {
        self.action == Action::Done && !self.ignore_advertised
    }

    /// Whether it has a condition that only a response can meet.
    pub(super) fn reads_response(&self) -> bool {
        self.reads_json() || self.text.is_some() || !self.headers.is_empty()
    }

    /// Adds the fields and the route that the rule asks about to those that are known.
    pub(super) fn read(
        keys: &Node<'_>,
        pointers: &mut Arc<Pointers>,
        routes: &mut Vec<Arc<Route>>,
    ) -> Result<Self> {
        keys.allow_keys(KEYS)?;
        keys.get("why").optional(Node::text)?;
        let action = keys.get("action").word(&Action::NAMES)?;
        let is_in_doubt = matches!(action, Action::Unsure | Action::Unknown);
        let mut required_key = None;
        let mut rule = Self {
            statuses: keys.get("status").one_or_list(statuses)?,
            failures: keys.get("failure").one_or_list(|it| it.word(&Failure::NAMES))?,
            route: Route::read(keys, routes)?,
            idempotent: keys.get("idempotent").flag()?,
            earlier_may_have_run: keys.get("earlier_may_have_run").flag()?,
            tag: keys.get("tag").optional(Condition::read_on_text)?,
            headers: keys
                .get("headers")
                .entries(|name, it| Ok((header(name, it)?, Condition::read(it)?)))?,
            body: keys.get("body").entries(|pointer, it| {
                let condition = Condition::read(it)?;
                if required_key.is_none() && !condition.passes(None) {
                    required_key = plain_key(pointer).map(|key| format!("\"{key}\""));
                }
                Ok((field(pointer, it, pointers)?, condition))
            })?,
            required_key: required_key.map(|key| Finder::new(&key).into_owned().into()),
            text: keys.get("text").optional(Condition::read_on_text)?,
            action,
            may_have_run: keys.get("may_have_run").flag()?.unwrap_or(is_in_doubt),
            strain: keys.get("strain").optional(|it| it.word(&STRAINS))?,
            whole_key: keys.get("whole_key").flag()?.unwrap_or(action == Action::Quota),
            cost_spent: keys.get("cost_spent").is_set()?,
            ignore_advertised: keys.get("ignore_advertised").is_set()?,
            fallback: keys.get("fallback_ms").optional(|it| it.millis(0))?,
            hints: keys.get("hints").list(|it| hint_source(it, pointers))?,
        };
        if is_in_doubt && !rule.may_have_run {
            let problem =
                "the actions unsure and unknown mean that it may have; use retry or reject";
            return Err(keys.get("may_have_run").error(problem));
        }
        let needs_response = rule.reads_response() || action == Action::Done;
        if needs_response && !rule.failures.is_empty() {
            let problem = "a failure brings no response, so its rule can't have tag, headers, body, text or the action done";
            return Err(keys.get("failure").error(problem));
        }
        // Only a rule that names a status under 400 can send a success again.
        if rule.statuses.is_empty() && rule.failures.is_empty() {
            rule.statuses.push(400..=u16::MAX);
            if !needs_response {
                rule.failures.extend(Failure::NAMES.map(|(_, failure)| failure));
            }
        }
        Ok(rule)
    }
}

fn statuses(status: &Node<'_>) -> Result<RangeInclusive<u16>> {
    match status_bounds(status.value()) {
        Some((first @ 200.., last @ ..=999)) if first <= last => Ok(first..=last),
        _ => Err(status.expected(r#"a status from 200 to 999, such as 429, "5xx" or "500-504""#)),
    }
}

fn status_bounds(value: &Value) -> Option<(u16, u16)> {
    let Some(text) = value.as_str() else {
        let status = value.as_f64().filter(|number| number.fract() == 0.0)? as u16;
        return Some((status, status));
    };
    if let Some(class) = text.strip_suffix("xx") {
        let first = u16::from(class.parse::<u8>().ok()?) * 100;
        return Some((first, first + 99));
    }
    let (first, last) = text.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}

/// The first key of a pointer that is no index, and that JSON writes with no escape.
fn plain_key(pointer: &str) -> Option<&str> {
    let is_plain = |key: &&str| key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    pointer.split('/').filter(is_plain).find(|key| !key.is_empty())
}
