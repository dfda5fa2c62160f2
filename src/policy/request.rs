//! What a policy makes of a request: its idempotence, its scope and its cost.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::Policy;
use super::error::{PolicyError, Read};
use super::format::{self, Document, all, is_set};
use super::kind::Path;
use super::route::{Pattern, Routes, any_fits};
use super::settings::Settings;
use super::shape::One;
use crate::reply::Request;
use crate::reply::body::{FieldId, Fields, Pointers, Scalar};
use crate::reply::strings::strings;

/// How much of a body is read for its cost: 4 MiB, or about a million tokens of text.
const MAX_ESTIMATED: usize = 4 << 20;

/// The keys of a policy that are about requests.
#[derive(Debug, Default)]
pub(super) struct RequestReader {
    pub by_route: bool,
    pointers: Pointers,
    scope: Scope,
    cost: Option<Cost>,
    body_paths: Option<Vec<Pattern>>,
    idempotent_paths: Vec<Pattern>,
    idempotency_key_paths: Option<Vec<Pattern>>,
}

#[derive(Debug, Default)]
struct Scope {
    origin: bool,
    paths: Vec<Pattern>,
    body: Option<FieldId>,
}

#[derive(Debug)]
struct Cost {
    chars_per_unit: f64,
    skip: Vec<String>,
    at_least: Vec<FieldId>,
    unknown_with: Vec<String>,
}

/// A request, with none of its text.
pub(crate) struct Digest {
    pub routes: Routes,
    /// 0 if it has none.
    pub scope: u64,
    pub cost: Option<u64>,
}

impl Policy {
    /// Whether [`CallOptions::describe`](crate::CallOptions::describe) reads this request's body,
    /// going by its method and URL. If not, a driver need not find the body's bytes.
    ///
    /// ```
    /// use redial::{Policy, Request};
    ///
    /// assert!(Policy::openai().reads_request_body(&Request::new("POST", "/v1/embeddings")));
    /// assert!(!Policy::openai().reads_request_body(&Request::new("POST", "/v1/files")));
    /// ```
    pub fn reads_request_body(&self, request: &Request<'_>) -> bool {
        self.settings().requests.reads_body(request)
    }

    /// Whether [`reads_request_body`](Self::reads_request_body) is true of any request.
    pub fn reads_any_request_body(&self) -> bool {
        self.settings().requests.reads_any_body()
    }
}

impl Settings {
    pub(crate) fn is_idempotent(&self, request: &Request<'_>) -> bool {
        let RequestReader { idempotent_paths, idempotency_key_paths, .. } = &*self.requests;
        request.has_idempotent_method()
            || any_fits(idempotent_paths, request)
            || (idempotency_key_paths.as_ref().is_none_or(|paths| any_fits(paths, request))
                && request.has_idempotency_key())
    }

    pub(crate) fn digest(&self, request: &Request<'_>) -> Digest {
        let reader = &self.requests;
        let body = if reader.reads_body(request) { request.body } else { &[] };
        let mut fields = Fields::default();
        let start = &body[..body.len().min(MAX_ESTIMATED)];
        reader.pointers.read(start, &mut fields);
        let is_cut = start.len() < body.len();
        if is_cut && reader.scope.body.is_some_and(|id| fields.get(id).is_none()) {
            reader.pointers.read(body, &mut fields);
        }
        let fitting = self.table.routes.iter().enumerate().filter(|(_, route)| route.fits(request));
        Digest {
            routes: fitting.fold(0, |routes, (bit, _)| routes | 1 << bit),
            scope: reader.scope.of(request, &fields),
            cost: reader.cost.as_ref().and_then(|cost| cost.of(start, is_cut, &fields)),
        }
    }
}

impl RequestReader {
    pub(super) const KEYS: &[&str] =
        &["scope", "cost", "body_paths", "idempotent_paths", "idempotency_key_paths"];

    /// Takes its keys out of the document.
    pub(super) fn new(document: &mut Document) -> Read<Self> {
        let mut pointers = Pointers::default();
        let mut field = |key: &str, pointer: &str| {
            pointers.add(pointer).ok_or_else(|| PolicyError::bad_pointer(key))
        };
        let by_route = is_set(document.scope.as_mut().and_then(|scope| scope.routes.take()));
        let scope = match document.scope.take() {
            Some(format::Scope { origin, path, body, .. }) => Scope {
                origin: is_set(origin),
                paths: all(path),
                body: body.map(|body| field("scope.body", &body.0)).transpose()?,
            },
            None => Scope::default(),
        };
        let cost = match document.cost.take() {
            Some(cost) => Some(Cost {
                chars_per_unit: cost.chars_per_unit.0,
                skip: all(cost.skip),
                at_least: (all(cost.at_least).iter().map(|it| field("cost.at_least", it)))
                    .collect::<Read<_>>()?,
                unknown_with: all(cost.unknown_with),
            }),
            None => None,
        };
        let patterns = |paths: Vec<One<Path>>| paths.into_iter().map(|path| path.0).collect();
        Ok(Self {
            by_route,
            pointers,
            scope,
            cost,
            body_paths: document.body_paths.take().map(patterns),
            idempotent_paths: document.idempotent_paths.take().map_or(Vec::new(), patterns),
            idempotency_key_paths: document.idempotency_key_paths.take().map(patterns),
        })
    }

    fn reads_any_body(&self) -> bool {
        self.scope.body.is_some() || self.cost.is_some()
    }

    fn reads_body(&self, request: &Request<'_>) -> bool {
        self.reads_any_body()
            && !matches!(request.method, "GET" | "HEAD")
            && self.body_paths.as_ref().is_none_or(|paths| any_fits(paths, request))
    }
}

impl Scope {
    /// The same in every release and on every machine, since it is saved and shared.
    fn of(&self, request: &Request<'_>, fields: &Fields<'_>) -> u64 {
        let mut hasher = None;
        let mut add = |part: &[u8]| hasher.get_or_insert_with(SipHasher13::new).write(part);
        if self.origin
            && let Some(origin) = request.url.origin()
        {
            for chunk in origin.host.as_bytes().chunks(32) {
                let lower = &mut [0; 32][..chunk.len()];
                lower.copy_from_slice(chunk);
                lower.make_ascii_lowercase();
                add(lower);
            }
            let [high, low] = origin.port.to_be_bytes();
            add(&[b':', high, low, origin.is_secure.into()]);
        }
        let mut paths = (0_u32..).zip(&self.paths);
        if let Some((index, pattern, path)) =
            paths.find_map(|(index, it)| Some((index, it, it.start_in(request)?)))
        {
            add(&index.to_be_bytes());
            pattern.read(path, &mut |name| [b"/", name.as_bytes()].into_iter().for_each(&mut add));
        }
        if let Some(Scalar::Text(name)) = self.body.and_then(|id| fields.get(id)) {
            [b"?", name.as_bytes()].into_iter().for_each(&mut add);
        }
        hasher.map_or(0, |hasher| hasher.finish().max(1))
    }
}

impl Cost {
    /// It errs low, since a call that seems unable to fit a limit is never sent.
    fn of(&self, body: &[u8], is_cut: bool, fields: &Fields<'_>) -> Option<u64> {
        (!is_cut || self.unknown_with.is_empty()).then_some(())?;
        body.trim_ascii_start().starts_with(b"{").then_some(())?;
        let is_among = |keys: &[String], key| keys.iter().any(|it| it.as_bytes() == key);
        let (mut chars, mut is_text) = (0, true);
        for string in strings(body) {
            if string.is_key {
                (!is_among(&self.unknown_with, string.raw)).then_some(())?;
                is_text = !is_among(&self.skip, string.raw);
            } else if is_text {
                chars += string.chars();
            }
        }
        let floors = self.at_least.iter().filter_map(|&id| match fields.get(id) {
            Some(&Scalar::Number(floor)) => Some(floor as u64),
            _ => None,
        });
        floors.chain([(chars as f64 / self.chars_per_unit) as u64, 1]).max()
    }
}
