//! What a policy makes of a request: its idempotence, its scope, its cost and its side effects.

use std::sync::Arc;

use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::condition::Condition;
use super::cost::{Cost, Estimate};
use super::route::{Pattern, Routes, SIDE_EFFECTS, any_fits};
use super::sources::{field, pointer};
use crate::base::node::{Node, Result};
use crate::base::strings::strings;
use crate::reply::Request;
use crate::reply::body::{FieldId, Fields, Pointers, Scalar};

/// The keys of a policy that are about requests.
#[derive(Debug)]
pub(crate) struct RequestReader {
    scope_origin: bool,
    scope_paths: Vec<Pattern>,
    scope_fields: Vec<FieldId>,
    cost: Option<Cost>,
    side_effects: Vec<(FieldId, Condition)>,
    pointers: Arc<Pointers>,
    body_paths: Option<Vec<Pattern>>,
    idempotent_paths: Vec<Pattern>,
    idempotency_key_paths: Option<Vec<Pattern>>,
}

/// A request, with none of its text.
pub(crate) struct Digest {
    pub routes: Routes,
    /// 0 if it has none.
    pub scope: u64,
    pub cost: Option<u64>,
}

impl RequestReader {
    pub(super) const KEYS: [&str; 6] = [
        "scope",
        "cost",
        "side_effects",
        "body_paths",
        "idempotent_paths",
        "idempotency_key_paths",
    ];

    pub(super) fn read(keys: &Node<'_>) -> Result<Self> {
        let (scope, mut pointers) = (keys.get("scope"), Arc::default());
        scope.optional(|it| it.allow_keys("origin routes path body"))?;
        let paths = |it: &Node<'_>| it.list(Pattern::read);
        Ok(Self {
            scope_origin: scope.get("origin").is_set()?,
            scope_paths: scope.get("path").one_or_list(Pattern::read)?,
            scope_fields: scope.get("body").one_or_list(|it| pointer(it, &mut pointers))?,
            cost: keys.get("cost").optional(|it| Cost::read(it, &mut pointers))?,
            side_effects: keys.get("side_effects").entries(|pointer, it| {
                Ok((field(pointer, it, &mut pointers)?, Condition::read(it)?))
            })?,
            pointers,
            body_paths: keys.get("body_paths").optional(paths)?,
            idempotent_paths: paths(&keys.get("idempotent_paths"))?,
            idempotency_key_paths: keys.get("idempotency_key_paths").optional(paths)?,
        })
    }

    pub(super) fn reads_any_body(&self) -> bool {
        self.cost.is_some() || !self.scope_fields.is_empty() || !self.side_effects.is_empty()
    }

    pub(super) fn reads_body(&self, request: &Request<'_>) -> bool {
        self.reads_any_body()
            && !matches!(request.method, "GET" | "HEAD")
            && self.body_paths.as_ref().is_none_or(|paths| any_fits(paths, request))
    }

    pub(crate) fn is_idempotent(&self, request: &Request<'_>) -> bool {
        request.has_idempotent_method()
            || any_fits(&self.idempotent_paths, request)
            || (self.idempotency_key_paths.as_ref().is_none_or(|paths| any_fits(paths, request))
                && request.has_idempotency_key())
    }

    /// Its routes are only [`SIDE_EFFECTS`], or none.
    pub(super) fn digest(&self, request: &Request<'_>) -> Digest {
        let (mut fields, mut cost, mut has_side_effects) = (Fields::default(), None, false);
        if self.reads_body(request) {
            let is_whole = match request.body.trim_ascii() {
                object @ [b'{', ..] => {
                    cost = self.read_object(object, &mut fields);
                    object.ends_with(b"}")
                }
                other => self.pointers.read(other, &mut fields),
            };
            // A body that is streamed, compressed or cut short may hide any sign.
            has_side_effects = (self.side_effects.iter())
                .any(|(id, condition)| !is_whole || condition.passes_field(&fields, *id));
        }
        let routes = if has_side_effects { SIDE_EFFECTS } else { 0 };
        Digest { routes, scope: self.scope(request, &fields), cost }
    }

    /// Finds the fields and the cost in one pass. Only the members that hold a field are parsed.
    fn read_object<'a>(&self, body: &'a [u8], fields: &mut Fields<'a>) -> Option<u64> {
        let mut estimate = self.cost.as_ref().map(Estimate::new);
        for string in strings(body) {
            if let (Some(value), 1) = (string.value, string.depth) {
                self.pointers.read_member(string.raw, value, fields);
            }
            if let Some(estimate) = &mut estimate {
                estimate.add(&string);
            }
        }
        estimate?.total(fields)
    }

    /// The same in every release and on every machine, since it is saved and shared.
    fn scope(&self, request: &Request<'_>, fields: &Fields<'_>) -> u64 {
        let mut name = SmallVec::<[u8; 128]>::new();
        if self.scope_origin
            && let Some(origin) = request.url.origin()
        {
            name.extend_from_slice(origin.host.as_bytes());
            name.make_ascii_lowercase();
            let [high, low] = origin.port.to_be_bytes();
            name.extend_from_slice(&[b':', high, low, origin.is_secure.into()]);
        }
        for (index, pattern) in (0_u32..).zip(&self.scope_paths) {
            if let Some(path) = pattern.start_in(request) {
                name.extend_from_slice(&index.to_be_bytes());
                pattern.capture(path, &mut |part| {
                    name.push(b'/');
                    name.extend_from_slice(part.as_bytes());
                });
                break;
            }
        }
        for &id in &self.scope_fields {
            if let Some(Scalar::Text(part)) = fields.get(id) {
                name.push(b'?');
                name.extend_from_slice(part.as_bytes());
            }
        }
        if name.is_empty() { 0 } else { SipHasher13::new().hash(&name).max(1) }
    }
}
