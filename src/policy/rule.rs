//! One line of a policy's table: which replies it fits, and what they mean.

use std::ops::RangeInclusive;

use memchr::memmem::Finder;

use super::condition::Condition;
use super::error::{PolicyError, Read, each};
use super::format::{self, all, is_set};
use super::route::{Route, Routes};
use super::table::Table;
use crate::base::time::Nanos;
use crate::reply::body::FieldId;
use crate::reply::hint::Source;
use crate::reply::{Failure, HeaderPart, Headers};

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
    /// The name in a policy, such as `throttle`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Retry => "retry",
            Self::Throttle => "throttle",
            Self::Unsure => "unsure",
            Self::Unknown => "unknown",
            Self::Reject => "reject",
            Self::Quota => "quota",
        }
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
    pub telltale: Option<Box<Finder<'static>>>,
    pub text: Option<Condition>,
    pub action: Action,
    pub may_have_run: bool,
    /// `None` leaves it to the status.
    pub strain: Option<Option<Strain>>,
    pub whole_key: bool,
    pub cost_spent: bool,
    pub fallback: Option<Nanos>,
    pub hints: Vec<Source>,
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

    /// Enters in the table the fields and the route that the rule asks about.
    pub(super) fn new(rule: format::Rule, table: &mut Table) -> Read<Self> {
        let action = rule.action.0;
        let is_in_doubt = matches!(action, Action::Unsure | Action::Unknown);
        let may_have_run = rule.may_have_run.map_or(is_in_doubt, |stated| stated.0);
        if is_in_doubt && !may_have_run {
            let problem =
                "the actions unsure and unknown mean that it may have; use retry or reject";
            return Err(PolicyError::new("may_have_run", problem));
        }
        let (mut headers, mut body, mut telltale) = (Vec::new(), Vec::new(), None);
        for (name, tests) in rule.headers.map_or(Vec::new(), |entries| entries.0) {
            headers.push((header_part(&format!("headers.{name}"), &name)?, Condition(tests.0)));
        }
        for (pointer, tests) in rule.body.map_or(Vec::new(), |entries| entries.0) {
            let condition = Condition(tests.0);
            if !condition.passes(None) {
                telltale = telltale.or(plain_key(&pointer).map(|key| format!("\"{key}\"")));
            }
            body.push((table.field(&format!("body.{pointer}"), &pointer)?, condition));
        }
        Self {
            statuses: all(rule.status),
            failures: all(rule.failure),
            route: table.route(Route { methods: all(rule.method), paths: all(rule.path) })?,
            idempotent: rule.idempotent.map(|it| it.0),
            earlier_may_have_run: rule.earlier_may_have_run.map(|it| it.0),
            tag: rule.tag.map(|tests| Condition(tests.0)),
            headers,
            body,
            telltale: telltale.map(|key| Finder::new(&key).into_owned().into()),
            text: rule.text.map(|tests| Condition(tests.0)),
            action,
            may_have_run,
            strain: rule.strain.map(|strain| match strain.0 {
                format::Strain::None => None,
                format::Strain::Down => Some(Strain::Down),
                format::Strain::Swamped => Some(Strain::Swamped),
            }),
            whole_key: rule.whole_key.map_or(action == Action::Quota, |stated| stated.0),
            cost_spent: is_set(rule.cost_spent),
            fallback: rule.fallback_ms.map(|it| it.0),
            hints: each("hints", rule.hints, |hint| table.source(hint))?,
        }
        .with_its_replies()
    }

    /// Fills in the replies of a rule that names none.
    fn with_its_replies(mut self) -> Read<Self> {
        let needs_response = self.reads_json()
            || self.text.is_some()
            || !self.headers.is_empty()
            || self.action == Action::Done;
        if needs_response && !self.failures.is_empty() {
            let problem = "a failure brings no response, so its rule can't have tag, headers, body, text or the action done";
            return Err(PolicyError::new("failure", problem));
        }
        // Only a rule that names a status under 400 can send a success again.
        if self.statuses.is_empty() && self.failures.is_empty() {
            self.statuses.push(400..=u16::MAX);
            if !needs_response {
                self.failures.extend(Failure::ALL);
            }
        }
        Ok(self)
    }
}

/// The first key of a pointer that is no index, and that JSON writes with no escape.
fn plain_key(pointer: &str) -> Option<&str> {
    let is_plain = |key: &&str| key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    pointer.split('/').filter(is_plain).find(|key| !key.is_empty())
}

pub(super) fn header_part(key: &str, name: &str) -> Read<HeaderPart> {
    let problem =
        "expected a header name, such as retry-after or ratelimit;t, with no blank or colon";
    HeaderPart::new(name).ok_or_else(|| PolicyError::new(key, problem))
}
