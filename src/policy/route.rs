//! Tests of a request's method and path.

use std::sync::Arc;

use crate::base::node::{Node, Result};
use crate::reply::Request;

/// What is true of a request: [`SIDE_EFFECTS`], and then a bit for each [`Route`] that it fits.
pub(crate) type Routes = u128;

/// The request has one of the policy's `side_effects`, or its body doesn't show that it has none.
pub(super) const SIDE_EFFECTS: Routes = 1;
/// The first release allowed 64, and the built-in policies need room to gain more.
const MOST_ROUTES: usize = 100;

/// An empty list asks for nothing.
#[derive(Debug, PartialEq)]
pub(super) struct Route {
    methods: Vec<String>,
    paths: Vec<Pattern>,
}

impl Route {
    /// Reads a rule's `method` and `path`, and adds them to the `known` routes if they are new. Gives
    /// their bit, or 0 if every request fits.
    pub(super) fn read(rule: &Node<'_>, known: &mut Vec<Arc<Self>>) -> Result<Routes> {
        let methods = rule.get("method").one_or_list(|method| {
            let is_name =
                |name: &String| name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-');
            let name = method.phrase().ok().filter(is_name);
            name.ok_or_else(|| method.expected("a method, such as POST"))
        })?;
        let route = Self { methods, paths: rule.get("path").one_or_list(Pattern::read)? };
        if route.methods.is_empty() && route.paths.is_empty() {
            return Ok(0);
        }
        let index = known.iter().position(|known| **known == route).unwrap_or(known.len());
        if index == MOST_ROUTES {
            let problem =
                format!("expected at most {MOST_ROUTES} different pairs of method and path");
            return Err(rule.get("path").error(&problem));
        }
        known.extend((index == known.len()).then(|| route.into()));
        Ok(route_bit(index))
    }

    pub(super) fn fits(&self, request: &Request<'_>) -> bool {
        let is_method = |method: &String| method.eq_ignore_ascii_case(request.method);
        (self.methods.is_empty() || self.methods.iter().any(is_method))
            && (self.paths.is_empty() || any_fits(&self.paths, request))
    }
}

pub(super) fn route_bit(index: usize) -> Routes {
    SIDE_EFFECTS << 1 << index
}

pub(super) fn any_fits(patterns: &[Pattern], request: &Request<'_>) -> bool {
    patterns.iter().any(|pattern| pattern.start_in(request).is_some())
}

/// A path in which `*` or `{name}` stands for any part of one segment, and `**` at either end for
/// any number of segments. A closing slash makes no difference.
#[derive(Debug, PartialEq)]
pub(super) struct Pattern {
    any_start: bool,
    any_end: bool,
    head: String,
    wildcards: Vec<Wildcard>,
}

#[derive(Debug, PartialEq)]
struct Wildcard {
    is_named: bool,
    /// Up to the next wildcard.
    then: String,
}

impl Pattern {
    pub(super) fn read(path: &Node<'_>) -> Result<Self> {
        let allowed = "a path such as /v1/*/search or **/models/{name}:*, with ** only at an end and no query";
        path.value().as_str().and_then(Self::new).ok_or_else(|| path.expected(allowed))
    }

    fn new(text: &str) -> Option<Self> {
        let (any_start, text) = text.strip_prefix("**").map_or((false, text), |rest| (true, rest));
        text.starts_with('/').then_some(())?;
        let (any_end, text) = text.strip_suffix("/**").map_or((false, text), |rest| (true, rest));
        let (head, mut rest) = literal(text.strip_suffix('/').unwrap_or(text))?;
        let mut wildcards = Vec::<Wildcard>::new();
        while !rest.is_empty() {
            // Two in a row can't be told apart.
            wildcards.last().is_none_or(|last| !last.then.is_empty()).then_some(())?;
            let is_named = rest.starts_with('{');
            let then;
            (then, rest) = literal(if is_named { rest.split_once('}')?.1 } else { &rest[1..] })?;
            wildcards.push(Wildcard { is_named, then });
        }
        Some(Self { any_start, any_end, head, wildcards })
    }

    /// The request's path from where the pattern starts, if it fits.
    pub(super) fn start_in<'a>(&self, request: &Request<'a>) -> Option<&'a str> {
        let path = request.url.path;
        if path.is_empty() && request.url.authority.is_empty() {
            return None;
        }
        let mut path = path.strip_suffix('/').unwrap_or(path);
        // Most paths that don't fit end otherwise, and need not be tried at each segment.
        if !self.any_end {
            let ending = self.wildcards.last().map_or(&self.head, |last| &last.then);
            let before = path.strip_suffix(ending)?;
            if self.any_start && self.wildcards.is_empty() {
                return Some(&path[before.len()..]);
            }
        }
        while self.capture(path, &mut |_| {}).is_none() {
            self.any_start.then_some(())?;
            path = &path[1 + path.bytes().skip(1).position(|byte| byte == b'/')?..];
        }
        Some(path)
    }

    /// Gives `named` what each `{name}` stands for. `None` if the path doesn't fit from its start.
    pub(super) fn capture(&self, path: &str, named: &mut dyn FnMut(&str)) -> Option<()> {
        let mut path = path.strip_prefix(&self.head)?;
        for (index, Wildcard { is_named, then }) in self.wildcards.iter().enumerate() {
            let (segment, ending) = (first_segment(path), first_segment(then));
            let ends_segment = ending.len() < then.len() || index + 1 == self.wildcards.len();
            let part = match ends_segment {
                true => segment.strip_suffix(ending)?,
                false => segment.split_once(ending)?.0,
            };
            if *is_named {
                named(part);
            }
            path = path[part.len()..].strip_prefix(then)?;
        }
        (path.is_empty() || (self.any_end && path.starts_with('/'))).then_some(())
    }
}

fn first_segment(path: &str) -> &str {
    &path[..path.bytes().position(|byte| byte == b'/').unwrap_or(path.len())]
}

/// Splits before the first wildcard. `None` if no path could have what comes before it.
fn literal(text: &str) -> Option<(String, &str)> {
    let (literal, rest) = text.split_at(text.find(['*', '{']).unwrap_or(text.len()));
    (!literal.contains(['?', '#', '}', ' '])).then(|| (literal.into(), rest))
}
