//! What a reply means under a policy.

use std::borrow::Cow;

use super::route::Routes;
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

/// What could be read of a response's body.
#[derive(Default)]
struct Content<'a> {
    /// `None` for a success whose body is unread, or too long. No condition on it then holds.
    text: Option<Cow<'a, [u8]>>,
    /// False for a success whose JSON is not whole, since the answer may be in the part that is lost.
    has_fields: bool,
    fields: Fields<'a>,
    tag: Option<Cow<'a, str>>,
}

impl Rule {
    fn fits_call(&self, context: &Context) -> bool {
        self.fits_routes(context.routes)
            && self.idempotent.is_none_or(|wanted| wanted == context.idempotent)
            && self.earlier_may_have_run.is_none_or(|wanted| wanted == context.may_have_run)
    }

    fn fits_content(&self, content: &Content<'_>) -> bool {
        let tag = || content.tag.as_deref().map(|tag| Scalar::Text(tag.into()));
        (content.has_fields || !self.reads_json())
            && self.body.iter().all(|(id, wanted)| wanted.passes_field(&content.fields, *id))
            && self.tag.as_ref().is_none_or(|wanted| wanted.passes(tag().as_ref()))
            && (self.text.as_ref())
                .is_none_or(|wanted| content.text.as_ref().is_some_and(|it| wanted.passes_text(it)))
    }

    fn may_fit(&self, body: &[u8]) -> bool {
        self.telltale
            .as_ref()
            .is_none_or(|key| key.find(&body[..body.len().min(MAX_BODY)]).is_some())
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
    fn new(rule: Option<&Rule>, reply: Reply<'_>) -> Self {
        let succeeded = matches!(reply, Reply::Response { status: ..400, .. });
        let default = if succeeded { Action::Done } else { Action::Unsure };
        let action = rule.map_or(default, |rule| rule.action);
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
    pub(crate) fn is_plain_success(&self, reply: Reply<'_>, routes: Routes) -> bool {
        let Reply::Response { status: status @ ..400, body, .. } = reply else { return false };
        let objects = |rule: &Rule| {
            rule.action != Action::Done && rule.fits_routes(routes) && rule.may_fit(body)
        };
        self.table.is_always_done(status, routes) || !self.table.rules_for(status).any(objects)
    }

    /// The limits that a plain success advertises.
    pub(crate) fn advertised(&self, headers: &dyn Headers, wall: i64) -> Adverts {
        self.table.advertised.read(headers, &Fields::default(), wall, true)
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
        let mut askers = self.success_readers(routes, status, headers);
        askers.next().is_some_and(|first| {
            let as_text = first.text.is_some() || askers.any(|rule| rule.text.is_some());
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
        let is_contested = !self.table.is_always_done(status, routes);
        is_contested.then(|| self.table.rules_for(status)).into_iter().flatten().filter(
            move |rule| {
                (rule.reads_json() || rule.text.is_some())
                    && rule.fits_routes(routes)
                    && rule.fits_headers(headers)
            },
        )
    }

    /// The first rule that fits decides. With none, a status under 400 is done and all else unsure.
    pub(crate) fn interpret<'a>(&self, reply: Reply<'a>, context: Context) -> Meaning<'a> {
        let table = &self.table;
        let (status, headers, body) = match reply {
            Reply::Response { status, headers, body } => (status, headers, body),
            Reply::Failure(failure) => {
                let fits =
                    |rule: &&Rule| rule.failures.contains(&failure) && rule.fits_call(&context);
                return Meaning::new(table.rules().find(fits), reply);
            }
        };
        let mut content = Content::default();
        if status >= 400 {
            self.read_error(body, &mut content);
        } else if self.success_readers(context.routes, status, headers).any(|it| it.may_fit(body)) {
            self.read_success(headers, body, &mut content);
        }
        content.tag = table.tag.iter().find_map(|&id| match content.fields.get(id) {
            Some(Scalar::Text(tag)) => Some(tag.clone()),
            _ => None,
        });
        let rule = table.rules_for(status).find(|rule| {
            rule.fits_call(&context) && rule.fits_content(&content) && rule.fits_headers(headers)
        });

        let mut meaning = Meaning::new(rule, reply);
        let is_success = status < 400 && meaning.action == Action::Done;
        meaning.advertised =
            table.advertised.read(headers, &content.fields, context.wall, is_success);
        if !matches!(meaning.action, Action::Done | Action::Reject) {
            let sources = table.hints.iter().chain(rule.map_or(&[][..], |rule| &rule.hints));
            let text = content.text.as_deref().unwrap_or_default();
            meaning.hint =
                Hints::new(headers, &content.fields, context.wall).longest(sources, text);
            // A limit's reset says nothing of when a spent account comes back.
            if meaning.action != Action::Quota {
                let blame = rule.map_or(Blame::None, Rule::blame);
                meaning.hint =
                    advertised::hint(&mut meaning.advertised, meaning.hint, context.cost, blame);
            }
        }
        meaning.tag = content.tag.filter(|_| status >= 400 || meaning.action != Action::Done);
        meaning
    }

    fn read_error<'a>(&self, body: &'a [u8], content: &mut Content<'a>) {
        let body = &body[..body.len().min(MAX_BODY)];
        self.table.pointers.read(body, &mut content.fields);
        (content.text, content.has_fields) = (Some(body.into()), true);
    }

    fn read_success<'a>(&self, headers: &dyn Headers, body: &'a [u8], content: &mut Content<'a>) {
        content.text = success::content(headers, body);
        content.has_fields = match &content.text {
            Some(Cow::Borrowed(text)) => self.table.pointers.read(text, &mut content.fields),
            Some(Cow::Owned(text)) => {
                let mut fields = Fields::default();
                let is_whole = self.table.pointers.read(text, &mut fields);
                content.fields = fields.into_owned();
                is_whole
            }
            None => false,
        };
    }
}
