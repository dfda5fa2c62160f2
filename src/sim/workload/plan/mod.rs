//! A workload file.

mod limit;
mod values;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

pub(super) use limit::{Dialect, Kind, Limit, RetryAfter, Unit};
pub(super) use values::Span;
use values::{Count, ErrorStatus, MILLION, Only};

use super::dice::{Dice, Purpose};
use super::report::Limits;
use crate::Policy;
use crate::sim::json::{Millis, present};

const MAX_INCIDENTS: usize = 1_000;
const MAX_LIMITS: usize = 16;
const MAX_ROUTES: usize = 100;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a workload: an object with traffic")]
pub(super) struct Plan {
    pub description: Option<String>,
    pub policy: Option<String>,
    pub traffic: Vec<Traffic>,
    pub described: Option<bool>,
    #[serde(default)]
    pub processes: Count<1_000>,
    #[serde(default = "usual_network")]
    pub network_ms: Span,
    #[serde(default)]
    pub server: ServerPlan,
    #[serde(default)]
    pub incidents: Vec<Incident>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with calls")]
pub(super) struct Traffic {
    pub calls: Count<MILLION>,
    pub at_ms: Millis,
    pub every_ms: Millis,
    pub spread_ms: Millis,
    pub together: Count<MILLION>,
    #[serde(deserialize_with = "values::routes")]
    pub request: Vec<String>,
    pub troubled: bool,
    pub idempotent: Option<bool>,
    pub pool: Option<Count<MILLION>>,
    pub give_up_ms: Option<Span>,
    #[serde(deserialize_with = "values::costs")]
    pub cost: (u32, u32),
    #[serde(deserialize_with = "values::priority")]
    pub priority: i32,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with limits, workers, fetch_ms")]
pub(super) struct ServerPlan {
    /// Absent, null or a window. [`read`] moves it into `limits`.
    #[serde(deserialize_with = "present")]
    rate_limit: Option<Option<RateLimit>>,
    pub workers: Option<Count<MILLION>>,
    pub fetch_ms: Span,
    pub replicas: Count<100>,
    limits: Option<Vec<Limit>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with requests and per_ms")]
struct RateLimit {
    requests: Count<MILLION>,
    per_ms: Millis,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an incident: an object with kind or status")]
pub(super) struct Incident {
    #[serde(default)]
    pub kind: Fault,
    pub status: Option<ErrorStatus>,
    pub retry_after: Option<Millis>,
    #[serde(default)]
    only: Only,
    #[serde(default)]
    at_ms: Millis,
    for_ms: Option<Millis>,
    #[serde(default = "all")]
    pub share: f64,
    pub streak: Option<Streak>,
}

/// The calls to a route or a site that fails.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with calls and in_each")]
pub(super) struct Streak {
    calls: Count<MILLION>,
    in_each: Count<MILLION>,
}

/// What an incident does to a request. `docs/simulator.md` says how each is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fault {
    /// The incident has a `status` in place of a kind.
    #[default]
    #[serde(skip)]
    Status,
    Refused,
    Unavailable,
    Stuck,
    InternalError,
    Reset,
    Throttled,
}

pub(super) fn read(json: &[u8]) -> Result<Plan, String> {
    let mut json = serde_json::Deserializer::from_slice(json);
    let mut plan: Plan = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        if error.inner().is_data() { error.to_string() } else { not_json(error.inner()) }
    })?;
    json.end().map_err(|error| not_json(&error))?;
    plan.check()?;
    plan.server.gather_limits();
    Ok(plan)
}

fn not_json(error: &serde_json::Error) -> String {
    format!("the workload is not valid JSON: {error}")
}

impl Plan {
    pub(super) fn calls(&self) -> u64 {
        self.traffic.iter().map(|traffic| u64::from(traffic.calls.0)).sum()
    }

    /// The tightest of the server's limits, with cost turned into requests at the calls' mean.
    pub(super) fn limits_at(&self, at: Duration) -> Limits {
        let (caps, rates): (Vec<_>, Vec<_>) =
            self.server.limits().iter().partition(|limit| limit.kind == Kind::Cap);
        let amount = |limit: &Limit| limit.amount(at) * u64::from(self.server.replicas.0);
        let rates = rates.iter().map(|limit| {
            let each = if limit.unit == Unit::Cost { self.mean_cost() } else { 1.0 };
            amount(limit) as f64 / limit.per_ms.0.as_secs_f64() / each
        });
        let workers = self.server.workers.map(|workers| workers.0 as usize);
        Limits {
            rate: rates.filter(|rate| rate.is_finite()).min_by(f64::total_cmp),
            in_flight: caps.iter().map(|cap| amount(cap) as usize).chain(workers).min(),
        }
    }

    fn mean_cost(&self) -> f64 {
        let total = |it: &Traffic| f64::from(it.calls.0) * f64::from(it.cost.0 + it.cost.1) / 2.0;
        self.traffic.iter().map(total).sum::<f64>() / self.calls() as f64
    }

    fn check(&self) -> Result<(), String> {
        let calls = self.calls();
        if !(1..=MILLION.into()).contains(&calls) {
            return Err(format!("traffic: expected 1 to {MILLION} calls in all, found {calls}"));
        }
        let policies: Vec<_> = Policy::builtin_names().collect();
        if let Some(name) = self.policy.as_deref().filter(|name| !policies.contains(name)) {
            return Err(format!("policy: expected one of {}, found {name:?}", policies.join(", ")));
        }
        if self.incidents.len() > MAX_INCIDENTS {
            return Err(format!("incidents: expected at most {MAX_INCIDENTS}"));
        }
        let limits = self.server.limits();
        if limits.len() > MAX_LIMITS {
            return Err(format!("server.limits: expected at most {MAX_LIMITS}"));
        }
        let routes: BTreeSet<_> = self.traffic.iter().flat_map(|it| &it.request).collect();
        if routes.len() > MAX_ROUTES {
            return Err(format!("traffic: expected at most {MAX_ROUTES} different requests"));
        }
        let mut filters = (self.incidents.iter().map(|incident| &incident.only.0))
            .chain(limits.iter().map(|limit| &limit.only.0))
            .flatten();
        if let Some(text) = filters.find(|text| !routes.iter().any(|it| it.contains(*text))) {
            return Err(format!("only: no request of the traffic contains {text:?}"));
        }
        for (index, incident) in self.incidents.iter().enumerate() {
            incident.check().map_err(|mistake| format!("incidents[{index}].{mistake}"))?;
        }
        let mistake =
            (0..limits.len()).find_map(|at| Some((at, limits[at].mistake(&limits[..at])?)));
        mistake.map_or(Ok(()), |(index, mistake)| Err(format!("server.limits[{index}].{mistake}")))
    }
}

impl ServerPlan {
    pub(super) fn limits(&self) -> &[Limit] {
        self.limits.as_deref().unwrap_or_default()
    }

    /// A server that states no limit either way has the Expand API's.
    fn gather_limits(&mut self) {
        let usual = RateLimit { requests: Count(60), per_ms: Millis(Duration::from_secs(60)) };
        let window = self.rate_limit.take().unwrap_or(self.limits.is_none().then_some(usual));
        let window = window.map(|window| Limit::sliding(window.requests.0, window.per_ms));
        self.limits.get_or_insert_default().extend(window);
    }
}

impl Incident {
    pub(super) fn is_on(&self, at: Duration) -> bool {
        at >= self.at_ms.0 && self.end().is_none_or(|end| at < end)
    }

    pub(super) fn end(&self) -> Option<Duration> {
        self.for_ms.map(|Millis(length)| self.at_ms.0 + length)
    }

    /// Whether it strikes every request to a route while it lasts.
    pub(super) fn is_outage(&self, route: &str) -> bool {
        self.share == 1.0 && self.streak.is_none() && self.only.covers(route)
    }

    /// Whether it may strike a call. The seed says where streaks begin.
    pub(super) fn covers(&self, call: u32, route: &str, seed: u64) -> bool {
        self.only.covers(route)
            && self.streak.is_none_or(|Streak { calls, in_each }| {
                let shift = Dice::new(seed, Purpose::Streak, 0, 0).below(in_each.0.into());
                (call + shift as u32) % in_each.0 < calls.0
            })
    }

    fn check(&self) -> Result<(), &'static str> {
        let can_hint = self.kind != Fault::Refused && !self.kind.does_the_work();
        if (self.kind == Fault::Status) != self.status.is_some() {
            Err("kind: expected either kind or status")
        } else if self.retry_after.is_some() && !can_hint {
            Err("retry_after: only a status, unavailable or throttled has one")
        } else if !(0.0..=1.0).contains(&self.share) {
            Err("share: expected a number from 0 to 1")
        } else if self.streak.is_some_and(|streak| streak.calls.0 > streak.in_each.0) {
            Err("streak.calls: expected at most in_each")
        } else {
            Ok(())
        }
    }
}

impl Fault {
    pub(super) fn does_the_work(self) -> bool {
        matches!(self, Self::Stuck | Self::InternalError | Self::Reset)
    }
}

impl Default for ServerPlan {
    fn default() -> Self {
        let fetch_ms = Span(Duration::from_secs(1), Duration::from_secs(5));
        Self { rate_limit: None, workers: None, fetch_ms, replicas: Count(1), limits: None }
    }
}

fn all() -> f64 {
    1.0
}

fn usual_network() -> Span {
    Span(Duration::from_millis(20), Duration::from_millis(300))
}
