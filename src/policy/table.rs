//! A policy's rules, and the places in a response that they read.
//!
//! A policy starts from a clone of its parent's table, which shares all the large parts. Fields and
//! routes are only ever added, so inherited rules still find theirs.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::document::Keys;
use super::error::{PolicyError, Read, each};
use super::format::{self, Document, all, is_set};
use super::route::{Route, Routes};
use super::rule::{Action, Rule, header_part};
use crate::reply::advertised::Sources;
use crate::reply::body::{FieldId, Pointers};
use crate::reply::hint::{Place, Source};

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    pub pointers: Arc<Pointers>,
    pub routes: Vec<Arc<Route>>,
    pub tag: Vec<FieldId>,
    pub hints: Arc<Vec<Source>>,
    pub advertised: Arc<Sources>,
    /// Each with the span of its statuses, so that most are passed over without being looked at.
    rules: Vec<(RangeInclusive<u16>, Arc<Rule>)>,
    /// Every status from 200 up to this one, at most 400, is done, unless on a `contested` route.
    done_below: u16,
    contested: Routes,
}

impl Table {
    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.rules.iter().map(|(_, rule)| &**rule)
    }

    pub(super) fn rules_for(&self, status: u16) -> impl Iterator<Item = &Rule> {
        let near = self.rules.iter().filter(move |(span, _)| span.contains(&status));
        near.map(|(_, rule)| &**rule).filter(move |rule| rule.covers(status))
    }

    pub(super) fn is_always_done(&self, status: u16, routes: Routes) -> bool {
        (200..self.done_below).contains(&status) && routes & self.contested == 0
    }

    /// Takes out of the document those of its keys that are the policy's `own`.
    pub(super) fn extended(mut self, document: &mut Document, own: &Keys) -> Read<Self> {
        if own.contains_key("tag") {
            let places = all(document.tag.take());
            self.tag = places.iter().map(|it| self.field("tag", it)).collect::<Read<_>>()?;
        }
        if own.contains_key("hints") {
            let hints = document.hints.take();
            self.hints = each("hints", hints, |hint| self.source(hint))?.into();
        }
        if own.contains_key("advertised") {
            let mut sources = Sources::default();
            each("advertised", document.advertised.take(), |source| {
                (sources.add(&source, &mut |pointer| self.field("", pointer).ok()))
                    .map_err(|problem| PolicyError::new("", crate::Printable(&problem).to_string()))
            })?;
            self.advertised = sources.into();
        }
        if own.get("rules").is_some_and(serde_json::Value::is_null) {
            (self.rules, self.routes) = Default::default();
        }
        let mut rules = each("rules", document.rules.take(), |rule| {
            let rule = Rule::new(rule, &mut self)?;
            let first = rule.statuses.iter().map(|range| *range.start()).min().unwrap_or(0);
            let last = rule.statuses.iter().map(|range| *range.end()).max().unwrap_or(0);
            Ok((first..=last, Arc::new(rule)))
        })?;
        rules.append(&mut self.rules);
        self.rules = rules;

        (self.done_below, self.contested) = (400, 0);
        for (span, rule) in self.rules.iter().filter(|(_, rule)| rule.action != Action::Done) {
            match (*span.start(), rule.route) {
                (first @ 200..400, 0) => self.done_below = self.done_below.min(first),
                (200..400, route) => self.contested |= route,
                _ => {}
            }
        }
        Ok(self)
    }

    pub(super) fn field(&mut self, key: &str, pointer: &str) -> Read<FieldId> {
        (self.pointers.find(pointer).or_else(|| Arc::make_mut(&mut self.pointers).add(pointer)))
            .ok_or_else(|| PolicyError::bad_pointer(key))
    }

    /// The route's bit, or 0 for one that every request fits.
    pub(super) fn route(&mut self, route: Route) -> Read<Routes> {
        if route.methods.is_empty() && route.paths.is_empty() {
            return Ok(0);
        }
        let bit = self.routes.iter().position(|known| **known == route).unwrap_or_else(|| {
            self.routes.push(route.into());
            self.routes.len() - 1
        });
        let problem = "a policy's rules may have at most 64 different pairs of method and path";
        Routes::checked_shl(1, bit as u32).ok_or_else(|| PolicyError::new("path", problem))
    }

    pub(super) fn source(&mut self, hint: format::Hint) -> Read<Source> {
        let place = match (hint.header, hint.body, &hint.after) {
            (Some(name), None, _) => Place::Header(header_part("header", &name.0)?),
            (None, Some(pointer), _) => Place::Field(self.field("body", &pointer.0)?),
            (None, None, Some(_)) => Place::Text,
            _ => return Err(PolicyError::new("", "expected either header or body, or only after")),
        };
        Ok(Source {
            place,
            after: hint.after.map(|words| words.0),
            format: hint.format.0,
            rounded_down: is_set(hint.rounded_down),
            fallback: is_set(hint.fallback),
        })
    }
}
