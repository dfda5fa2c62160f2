//! What a reply means under a policy.

use std::borrow::Cow;

use super::route::{Routes, SIDE_EFFECTS};
use super::rule::{Action, Rule, Strain};
use super::settings::Settings;
use crate::base::time::Nanos;
use crate::reply::advertised::{self, Adverts, Blame};
use crate::reply::body::{Fields, Scalar};
use crate::reply::hint::Hints;
use crate::reply::{Failure, Headers, MAX_BODY, Reply, success};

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

impl Rule {
    fn fits_call(&self, context: &Context) -> bool {
        self.fits_routes(context.routes)
            && self.idempotent.is_none_or(|wanted| wanted == context.idempotent)
            && self.earlier_may_have_run.is_none_or(|wanted| wanted == context.may_have_run)
    }

    /// `text` is `None` for a success whose body is unread, or too long. No condition on it then holds.
    fn fits_body(
        &self,
        text: Option<&[u8]>,
        fields: &Fields<'_>,
        tag: Option<&Scalar<'_>>,
    ) -> bool {
        self.body.iter().all(|(id, wanted)| wanted.passes_field(fields, *id))
            && self.tag.as_ref().is_none_or(|wanted| wanted.passes(tag))
            && self.text.as_ref().is_none_or(|wanted| text.is_some_and(|it| wanted.passes_text(it)))
    }

    fn blame(&self) -> Blame {
        match self.action {
            Action::Throttle if self.cost_spent => Blame::Cost,
            Action::Throttle => Blame::Any,
            _ => Blame::None,
        }
    }
}

impl Meaning<'_> {
    #[inline]
    fn new(rule: Option<&Rule>, reply: Reply<'_>, routes: Routes) -> Self {
        let succeeded = matches!(reply, Reply::Response { status: ..400, .. });
        let default = if succeeded { Action::Done } else { Action::Unsure };
        let action = rule.map_or(default, |rule| match rule.action {
            // Such a rule counts on a second run doing no harm.
            Action::Retry if rule.may_have_run && routes & SIDE_EFFECTS != 0 => Action::Unsure,
            action => action,
        });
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
            may_have_run: rule.map_or(!succeeded, |rule| rule.may_have_run)
                || reply.failure().is_some_and(Failure::abandons_work),
            strain: rule.and_then(|rule| rule.strain).unwrap_or(is_down.then_some(Strain::Down)),
            whole_key: rule.is_some_and(|rule| rule.whole_key),
            advertised: Adverts::new(),
        }
    }
}

impl Settings {
    /// Whether a response is done with no need to parse it: the path of nearly every call.
    #[inline]
    pub(crate) fn is_plain_success(&self, reply: Reply<'_>, routes: Routes) -> bool {
        let Reply::Response { status: status @ ..400, body, .. } = reply else { return false };
        self.rules.is_always_done(status, routes) || !self.is_contested(status, routes, body)
    }

    /// Whether a rule that is not plainly done may fit a success.
    fn is_contested(&self, status: u16, routes: Routes, body: &[u8]) -> bool {
        let rules = self.rules.for_status(status);
        any_may_fit(rules.filter(|rule| !rule.is_plainly_done() && rule.fits_routes(routes)), body)
    }

    /// The limits that a plain success advertises.
    #[inline]
    pub(crate) fn advertised(&self, headers: &dyn Headers, wall: i64) -> Adverts {
        let (sources, none) = (&self.rules.advertised, &Fields::default());
        if sources.may_be_in(none) {
            sources.read(headers, none, wall, true)
        } else {
            Adverts::new()
        }
    }

    /// Whether the decision needs more of a response's body than has come.
    pub(crate) fn needs_body(
        &self,
        routes: Routes,
        status: u16,
        headers: &dyn Headers,
        body: &[u8],
    ) -> bool {
        if status >= 400 {
            return body.len() < MAX_BODY;
        }
        if self.rules.is_always_done(status, routes) {
            return false;
        }
        let mut readers = self.success_readers(routes, status, headers);
        readers.next().is_some_and(|first| {
            let as_text = first.text.is_some() || readers.any(|rule| rule.text.is_some());
            success::needs_more(headers, body, as_text)
        })
    }

    /// The rules that ask for the body of a response under 400.
    fn success_readers(
        &self,
        routes: Routes,
        status: u16,
        headers: &dyn Headers,
    ) -> impl Iterator<Item = &Rule> {
        self.rules.for_status(status).filter(move |rule| {
            (rule.reads_json() || rule.text.is_some())
                && rule.fits_routes(routes)
                && rule.fits_headers(headers)
        })
    }

    /// The first rule that fits decides. With none, a status under 400 is done and all else unsure.
    pub(crate) fn interpret<'a>(&self, reply: Reply<'a>, context: Context) -> Meaning<'a> {
        let (status, headers, body) = match reply {
            Reply::Response { status, headers, body } => (status, headers, body),
            Reply::Failure(failure) => {
                let mut rules = self.rules.all.iter().map(|rule| &**rule);
                let rule =
                    rules.find(|it| it.failures.contains(&failure) && it.fits_call(&context));
                return Meaning::new(rule, reply, context.routes);
            }
        };
        let text = if status >= 400 {
            Some(body[..body.len().min(MAX_BODY)].into())
        } else if !self.rules.is_always_done(status, context.routes)
            && any_may_fit(self.success_readers(context.routes, status, headers), body)
        {
            success::content(headers, body)
        } else {
            None
        };
        match text {
            None => self.interpret_response(status, headers, None, &context),
            Some(Cow::Borrowed(text)) => {
                self.interpret_response(status, headers, Some(text), &context)
            }
            Some(Cow::Owned(text)) => {
                let meaning = self.interpret_response(status, headers, Some(&text), &context);
                Meaning { tag: meaning.tag.map(|tag| tag.into_owned().into()), ..meaning }
            }
        }
    }

    /// `text` is as much of the body as rules may see.
    fn interpret_response<'a>(
        &self,
        status: u16,
        headers: &dyn Headers,
        text: Option<&'a [u8]>,
        context: &Context,
    ) -> Meaning<'a> {
        let (rules, mut fields) = (&self.rules, Fields::default());
        let is_whole = text.is_some_and(|text| rules.pointers.read(text, &mut fields));
        let mut tags = rules.tag.iter().filter_map(|&id| fields.get(id));
        let tag = tags.find(|tag| matches!(tag, Scalar::Text(_)));
        // Where a success's JSON is not whole, the answer may be in the part that is lost.
        let has_fields = is_whole || status >= 400;
        let rule = rules.for_status(status).find(|rule| {
            rule.fits_call(context)
                && (has_fields || !rule.reads_json())
                && rule.fits_body(text, &fields, tag)
                && rule.fits_headers(headers)
        });

        let mut meaning = Meaning::new(rule, Reply::status(status), context.routes);
        let is_success = status < 400 && meaning.action == Action::Done;
        if rules.advertised.may_be_in(&fields) && !rule.is_some_and(|it| it.ignore_advertised) {
            meaning.advertised = rules.advertised.read(headers, &fields, context.wall, is_success);
        }
        if !matches!(meaning.action, Action::Done | Action::Reject) {
            let sources = rules.hints.iter().chain(rule.map_or(&[][..], |rule| &rule.hints));
            let hints = Hints::new(headers, context.wall);
            meaning.hint = hints.longest(sources, &fields, text.unwrap_or_default());
            // A limit's reset says nothing of when a spent account comes back.
            if meaning.action != Action::Quota {
                let blame = rule.map_or(Blame::None, Rule::blame);
                meaning.hint =
                    advertised::hint(&mut meaning.advertised, meaning.hint, context.cost, blame);
            }
        }
        if let (Some(Scalar::Text(tag)), false) = (tag, is_success) {
            meaning.tag = Some(tag.clone());
        }
        meaning
    }
}

/// Whether the body has the required key of any of these rules. Neighbours often require the same one.
fn any_may_fit<'r>(mut rules: impl Iterator<Item = &'r Rule>, body: &[u8]) -> bool {
    let (body, mut last) = (&body[..body.len().min(MAX_BODY)], None);
    rules.any(|rule| {
        let Some(key) = &rule.required_key else { return true };
        last.replace(key.needle()) != Some(key.needle()) && key.find(body).is_some()
    })
}
