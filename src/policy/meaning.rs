//! What a reply means under a policy.

use std::borrow::Cow;

use super::rule::{Action, Rule, Strain};
use super::settings::Settings;
use crate::base::time::Nanos;
use crate::reply::advertised::Adverts;
use crate::reply::body::{Fields, Scalar};
use crate::reply::hint::Hints;
use crate::reply::{Failure, Headers, Reply, visible};

/// Which of a policy's tests of the method and the path a request passes, a bit for each.
pub(crate) type Routes = u64;

/// What is known of a call, beside its reply.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context {
    pub wall: i64,
    pub routes: Routes,
    pub cost: u64,
    pub idempotent: bool,
    /// An earlier attempt may have run.
    pub may_have_run: bool,
}

#[derive(Debug)]
pub(crate) struct Meaning<'a> {
    pub action: Action,
    pub tag: Option<Cow<'a, str>>,
    pub hint: Option<Nanos>,
    /// The rule's wait where there is no hint.
    pub fallback: Option<Nanos>,
    /// Of this attempt.
    pub may_have_run: bool,
    pub strain: Option<Strain>,
    /// A pause holds every scope.
    pub whole_key: bool,
    pub advertised: Adverts,
}

impl Meaning<'_> {
    fn new(rule: Option<&Rule>, reply: Reply<'_>) -> Self {
        let succeeded = matches!(reply, Reply::Response { status: ..400, .. });
        let default = if succeeded { Action::Done } else { Action::Unsure };
        let action = rule.map_or(default, |rule| rule.action);
        let stated = rule.and_then(|rule| rule.may_have_run);
        let is_down = matches!(action, Action::Retry | Action::Unsure | Action::Unknown)
            && matches!(
                reply,
                Reply::Failure(Failure::NotSent) | Reply::Response { status: 502..=504 | 529, .. }
            );
        Self {
            action,
            tag: None,
            hint: None,
            fallback: rule.and_then(|rule| rule.fallback),
            may_have_run: stated.unwrap_or(matches!(action, Action::Unsure | Action::Unknown))
                || reply.failure().is_some_and(Failure::abandons_work),
            strain: rule.and_then(|rule| rule.strain).or(is_down.then_some(Strain::Down)),
            whole_key: action == Action::Quota || rule.is_some_and(|rule| rule.whole_key),
            advertised: Adverts::new(),
        }
    }
}

impl Settings {
    /// Whether a response is done whatever its headers say: the path that nearly every call takes.
    pub(crate) fn is_plain_success(&self, reply: Reply<'_>, _routes: Routes) -> bool {
        matches!(reply, Reply::Response { status, .. } if (200..self.done_below).contains(&status))
    }

    /// The limits that a plain success advertises.
    pub(crate) fn advertised(&self, _headers: &dyn Headers, _wall: i64) -> Adverts {
        Adverts::new()
    }

    /// The first rule that fits decides. With none, a status under 400 is done and all else unsure.
    pub(crate) fn interpret<'a>(&self, reply: Reply<'a>, context: Context) -> Meaning<'a> {
        let (status, headers, body) = match reply {
            Reply::Response { status, headers, body } => (status, headers, body),
            Reply::Failure(failure) => {
                let rule = self.rules.iter().find(|rule| rule.fits_failure(failure));
                return Meaning::new(rule, reply);
            }
        };
        let mut fields = Fields::default();
        self.pointers.read(visible(status, body), &mut fields);
        let tag = self.tag.iter().find_map(|&id| match fields.get(id) {
            Some(Scalar::Text(tag)) => Some(tag.clone()),
            _ => None,
        });
        let rule = self.rules.iter().find(|rule| {
            rule.covers(status) && rule.conditions_hold(headers, tag.as_deref(), &fields)
        });
        let mut meaning = Meaning { tag, ..Meaning::new(rule, reply) };
        if !matches!(meaning.action, Action::Done | Action::Reject) {
            let sources = self.hints.iter().chain(rule.map_or(&[][..], |rule| &rule.hints));
            meaning.hint = Hints::new(headers, &fields, context.wall).longest(sources);
        }
        meaning
    }
}
