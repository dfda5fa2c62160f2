//! A workload file.

mod limit;

use std::collections::BTreeSet;
use std::time::Duration;

use limit::BILLION;
pub(super) use limit::{Dialect, Kind, Limit, RetryAfter};

use super::dice::{Dice, Purpose, Span};
use crate::Policy;
use crate::base::node::{MILLION, Node, Result};

const MAX_INCIDENTS: usize = 1_000;
const MAX_LIMITS: usize = 16;
const MAX_ROUTES: usize = 100;
const LONGEST_ROUTE: usize = 1_000;
/// Of a route that is only a path.
const ORIGIN: &str = "https://api.example.test";

const USUAL_NETWORK: Span = (Duration::from_millis(20), Duration::from_millis(300));
const USUAL_FETCH: Span = (Duration::from_secs(1), Duration::from_secs(5));

#[derive(Debug)]
pub(super) struct Plan {
    pub description: Option<String>,
    pub policy: &'static str,
    pub traffic: Vec<Traffic>,
    pub described: bool,
    pub processes: u32,
    pub network: Span,
    pub limits: Vec<Limit>,
    pub workers: Option<u32>,
    pub fetch: Span,
    pub replicas: u32,
    pub incidents: Vec<Incident>,
}

#[derive(Debug)]
pub(super) struct Traffic {
    pub calls: u32,
    pub at: Duration,
    pub every: Duration,
    pub spread: Duration,
    pub together: u32,
    /// Each is a method, a space and an absolute URL, in which `{n}` and `{name}` may stand.
    pub routes: Vec<String>,
    pub troubled: bool,
    pub idempotent: Option<bool>,
    pub pool: u32,
    pub give_up: Option<Span>,
    pub cost: (u32, u32),
    pub priority: i32,
}

#[derive(Debug)]
pub(super) struct Incident {
    pub fault: Fault,
    pub retry_after: Option<Duration>,
    /// Text that a route must contain.
    only: String,
    start: Duration,
    pub end: Option<Duration>,
    pub share: f64,
    /// It strikes so many calls in a row, in each so many.
    pub streak: Option<(u32, u32)>,
}

/// What an incident does to a request. `docs/simulator.md` says how each is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Refused,
    /// This status and body, at once.
    Response(u16, &'static str),
    Stuck,
    InternalError,
    Reset,
}

const FAULTS: [(&str, Fault); 6] = [
    ("refused", Fault::Refused),
    ("unavailable", Fault::Response(503, r#"{"_tag":"ServiceUnavailable"}"#)),
    ("stuck", Fault::Stuck),
    ("internal_error", Fault::InternalError),
    ("reset", Fault::Reset),
    ("throttled", Fault::Response(429, "")),
];

impl Plan {
    pub(super) fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys(
            "description policy traffic described processes network_ms server incidents",
        )?;
        let (traffic, server, incidents) =
            (keys.get("traffic"), keys.get("server"), keys.get("incidents"));
        server.optional(|it| it.allow_keys("rate_limit workers fetch_ms replicas limits"))?;
        at_most(MAX_INCIDENTS, &incidents)?;
        let policies = Vec::from_iter(Policy::builtin_names().map(|name| (name, name)));
        let plan = Self {
            description: keys.get("description").optional(Node::text)?.map(String::from),
            policy: keys.get("policy").optional(|it| it.word(&policies))?.unwrap_or("expand"),
            traffic: traffic.list(Traffic::read)?,
            described: keys.get("described").flag()?.unwrap_or(true),
            processes: keys.get("processes").count_or_one(1_000)?,
            network: keys.get("network_ms").optional(span)?.unwrap_or(USUAL_NETWORK),
            limits: limits(&server)?,
            workers: server.get("workers").optional(|it| it.count(1, MILLION))?,
            fetch: server.get("fetch_ms").optional(span)?.unwrap_or(USUAL_FETCH),
            replicas: server.get("replicas").count_or_one(100)?,
            incidents: incidents.list(Incident::read)?,
        };
        let calls = plan.calls();
        if !(1..=MILLION.into()).contains(&calls) {
            return Err(
                traffic.error(&format!("expected 1 to {MILLION} calls in all, found {calls}"))
            );
        }
        let routes: BTreeSet<_> = plan.traffic.iter().flat_map(|it| &it.routes).collect();
        if routes.len() > MAX_ROUTES {
            return Err(traffic.error(&format!("expected at most {MAX_ROUTES} different requests")));
        }
        let is_idle =
            |only: &&String| !only.is_empty() && !routes.iter().any(|it| it.contains(*only));
        let filters = plan.incidents.iter().map(|it| &it.only);
        if let Some(text) = filters.chain(plan.limits.iter().map(|it| &it.only)).find(is_idle) {
            return Err(keys.error(&format!("only: no request of the traffic contains {text:?}")));
        }
        Ok(plan)
    }

    pub(super) fn calls(&self) -> u64 {
        self.traffic.iter().map(|traffic| u64::from(traffic.calls)).sum()
    }

    pub(super) fn mean_cost(&self) -> f64 {
        let total = |it: &Traffic| f64::from(it.calls) * f64::from(it.cost.0 + it.cost.1) / 2.0;
        self.traffic.iter().map(total).sum::<f64>() / self.calls() as f64
    }
}

impl Traffic {
    fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys(
            "calls at_ms every_ms spread_ms together request troubled idempotent pool give_up_ms cost priority",
        )?;
        let calls = keys.get("calls").count_or_one(MILLION)?;
        let request = keys.get("request");
        let costs = |it: &Node<'_>| range(it, "a whole number", |end| end.count(0, BILLION));
        Ok(Self {
            calls,
            at: keys.get("at_ms").duration_or_zero()?,
            every: keys.get("every_ms").duration_or_zero()?,
            spread: keys.get("spread_ms").duration_or_zero()?,
            together: keys.get("together").count_or_one(MILLION)?,
            routes: if request.value().is_string() {
                vec![route(&request)?]
            } else {
                request.list(route)?
            },
            troubled: keys.get("troubled").is_set()?,
            idempotent: keys.get("idempotent").flag()?,
            pool: keys.get("pool").optional(|it| it.count(1, MILLION))?.unwrap_or(calls),
            give_up: keys.get("give_up_ms").optional(span)?,
            cost: keys.get("cost").optional(costs)?.unwrap_or_default(),
            priority: keys.get("priority").priority()?,
        })
    }
}

impl Incident {
    fn read(keys: &Node<'_>) -> Result<Self> {
        keys.allow_keys("kind status retry_after only at_ms for_ms share streak")?;
        let kind = keys.get("kind").optional(|it| it.word(&FAULTS))?;
        let fault = match (kind, keys.get("status").optional(|it| it.count(400, 599))?) {
            (Some(fault), None) => fault,
            (None, Some(status)) => Fault::Response(status as u16, ""),
            _ => return Err(keys.get("kind").error("expected either kind or status")),
        };
        let start = keys.get("at_ms").duration_or_zero()?;
        Ok(Self {
            fault,
            retry_after: keys.get("retry_after").optional(|it| match fault {
                Fault::Response(..) => it.duration(),
                _ => Err(it.error("only a status, unavailable or throttled has one")),
            })?,
            only: keys.get("only").optional(Node::text)?.unwrap_or_default().into(),
            start,
            end: keys.get("for_ms").optional(Node::duration)?.map(|length| start + length),
            share: keys.get("share").optional(|it| it.number(0, 1))?.unwrap_or(1.0),
            streak: keys.get("streak").optional(|it| {
                it.allow_keys("calls in_each")?;
                let in_each = it.get("in_each").count(1, MILLION)?;
                Ok((it.get("calls").count(1, in_each)?, in_each))
            })?,
        })
    }

    pub(super) fn is_on(&self, at: Duration) -> bool {
        at >= self.start && self.end.is_none_or(|end| at < end)
    }

    /// Whether it strikes every request to a route while it lasts.
    pub(super) fn is_outage(&self, route: &str) -> bool {
        self.share == 1.0 && self.streak.is_none() && route.contains(&self.only)
    }

    /// Whether it may strike a call. The seed says where streaks begin.
    pub(super) fn covers(&self, call: u32, route: &str, seed: u64) -> bool {
        route.contains(&self.only)
            && self.streak.is_none_or(|(calls, in_each)| {
                let shift = Dice::new(seed, Purpose::Streak, 0, 0).below(in_each.into());
                (call + shift as u32) % in_each < calls
            })
    }
}

/// A server that states no limit either way has the Expand API's.
fn limits(server: &Node<'_>) -> Result<Vec<Limit>> {
    let (listed, window, mut all) = (server.get("limits"), server.get("rate_limit"), Vec::new());
    if listed.value().is_null() && window.is_missing() {
        return Ok(vec![Limit::sliding(60, Duration::from_secs(60))]);
    }
    at_most(MAX_LIMITS, &listed)?;
    listed.list(|keys| Limit::read(keys, &all).map(|limit| all.push(limit)))?;
    all.extend(window.optional(|it| {
        it.allow_keys("requests per_ms")?;
        Ok(Limit::sliding(it.get("requests").count(1, MILLION)?, it.get("per_ms").duration()?))
    })?);
    Ok(all)
}

fn at_most(most: usize, list: &Node<'_>) -> Result<()> {
    list.value().get(most).map_or(Ok(()), |_| Err(list.error(&format!("expected at most {most}"))))
}

fn route(request: &Node<'_>) -> Result<String> {
    let is_short = |(method, url): &(&str, &str)| method.len() + url.len() <= LONGEST_ROUTE;
    match request.text()?.split_once(' ').filter(is_short) {
        Some((method, path)) if path.starts_with('/') => Ok(format!("{method} {ORIGIN}{path}")),
        Some((method, url)) if url.contains("://") => Ok(format!("{method} {url}")),
        _ => Err(request.expected("a method and a path or URL, in up to 1000 bytes")),
    }
}

fn span(times: &Node<'_>) -> Result<Span> {
    range(times, "milliseconds", |end| end.duration())
}

/// `[least, most]`, or one value for both.
fn range<T: Copy + Ord>(
    ends: &Node<'_>,
    kind: &str,
    read: fn(&Node<'_>) -> Result<T>,
) -> Result<(T, T)> {
    match ends.one_or_list(read)?[..] {
        [both] => Ok((both, both)),
        [least, most] if least <= most => Ok((least, most)),
        _ => Err(ends.expected(&format!("{kind} or [least, most]"))),
    }
}
