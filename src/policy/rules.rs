//! A policy's rules, and the places in a response that they read.

use std::sync::Arc;

use super::route::{Route, Routes, route_bit};
use super::rule::Rule;
use super::sources::{hint_source, limit_sources, pointer};
use crate::base::node::{Node, Result};
use crate::reply::Request;
use crate::reply::advertised::LimitSources;
use crate::reply::body::{FieldId, Pointers};
use crate::reply::hint::HintSource;

#[derive(Debug, Default)]
pub(super) struct Rules {
    pub all: Vec<Arc<Rule>>,
    pub pointers: Arc<Pointers>,
    pub routes: Vec<Arc<Route>>,
    pub tag: Vec<FieldId>,
    pub hints: Vec<HintSource>,
    pub advertised: Arc<LimitSources>,
    /// The rules that cover any status of each [`class`].
    by_class: [Vec<Arc<Rule>>; 5],
    /// Every status from 200 up to this one, at most 400, is plainly done, unless on a `contested` route.
    done_below: u16,
    contested: Routes,
}

impl Rules {
    /// Inherited rules are shared with the `parent`. Its fields and routes are only added to, so that
    /// those rules still find theirs.
    pub(super) fn read(keys: &Node<'_>, own: &Node<'_>, parent: Option<&Self>) -> Result<Self> {
        let mut pointers = parent.map(|parent| parent.pointers.clone()).unwrap_or_default();
        let tag = keys.get("tag").one_or_list(|it| pointer(it, &mut pointers))?;
        let hints = keys.get("hints").list(|it| hint_source(it, &mut pointers))?;
        let advertised = match parent {
            Some(parent) if own.get("advertised").is_missing() => parent.advertised.clone(),
            _ => limit_sources(&keys.get("advertised"), &mut pointers)?.into(),
        };
        let inherited = parent.filter(|_| !keys.get("rules").value().is_null());
        let mut routes = inherited.map(|parent| parent.routes.clone()).unwrap_or_default();
        let mut all =
            own.get("rules").list(|it| Ok(Rule::read(it, &mut pointers, &mut routes)?.into()))?;
        all.extend_from_slice(inherited.map_or(&[], |parent| &parent.all));
        Ok(Self { all, pointers, routes, tag, hints, advertised, ..Self::default() }.indexed())
    }

    fn indexed(mut self) -> Self {
        self.done_below = 400;
        for rule in &self.all {
            for (index, rules) in self.by_class.iter_mut().enumerate() {
                let mut ranges = rule.statuses.iter();
                if ranges.any(|it| (class(*it.start())..=class(*it.end())).contains(&index)) {
                    rules.push(rule.clone());
                }
            }
            match (rule.statuses.iter().map(|range| *range.start()).min(), rule.route) {
                _ if rule.is_plainly_done() => {}
                (Some(first @ ..400), 0) => self.done_below = self.done_below.min(first),
                (Some(..400), route) => self.contested |= route,
                _ => {}
            }
        }
        self
    }

    pub(super) fn for_status(&self, status: u16) -> impl Iterator<Item = &Rule> {
        self.by_class[class(status)]
            .iter()
            .map(|rule| &**rule)
            .filter(move |rule| rule.covers(status))
    }

    #[inline]
    pub(super) fn is_always_done(&self, status: u16, routes: Routes) -> bool {
        (200..self.done_below).contains(&status) && routes & self.contested == 0
    }

    pub(super) fn routes_of(&self, request: &Request<'_>) -> Routes {
        let fitting = self.routes.iter().enumerate().filter(|(_, route)| route.fits(request));
        fitting.fold(0, |routes, (index, _)| routes | route_bit(index))
    }
}

/// 2xx, 3xx, 4xx, 5xx, or above.
fn class(status: u16) -> usize {
    usize::from(status / 100).clamp(2, 6) - 2
}
