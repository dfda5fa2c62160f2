//! Workloads: traffic on one key, and the server that it meets. `docs/simulator.md` has the format.

mod answer;
mod caller;
mod client;
mod dice;
mod plan;
mod report;
mod server;
mod world;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::value::RawValue;

pub use client::retriers::{Trace, TraceEvent};
pub use report::{Counts, Limits, Report, Tally};

use self::client::{Client, ideal::Ideal, plain::PlainLoop, retriers::Retriers};
use self::plan::{Kind, Limit, Plan};
use crate::base::node::{self, Node};
use crate::base::text::json_text;
use crate::{Policy, Printable};

/// Each file is an object of workloads by name.
static BUILTIN: LazyLock<BTreeMap<&str, &RawValue>> = LazyLock::new(|| {
    let files = [
        include_str!("../workloads/crowds.json"),
        include_str!("../workloads/everyday.json"),
        include_str!("../workloads/expand.json"),
    ];
    let read = |file| serde_json::from_str::<BTreeMap<_, _>>(file).expect("a test reads them all");
    files.into_iter().flat_map(read).collect()
});

/// Traffic on one API key, and the simulated server that it meets.
///
/// ```
/// use redial::{Policy, sim::Workload};
///
/// let workload = Workload::from_json(r#"{"traffic": [{"calls": 100}]}"#)?;
/// let report = workload.run(&Policy::expand(), 1)?;
/// assert_eq!((report.counts.finished, report.counts.rate_limited), (100, 0));
/// # Ok::<(), redial::sim::WorkloadError>(())
/// ```
#[derive(Debug)]
pub struct Workload(Plan);

/// Why a workload was refused, or could not be run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Printable(.0))]
pub struct WorkloadError(String);

impl Workload {
    /// The size of the largest document that [`from_json`](Self::from_json) reads: 16 MiB.
    pub const MAX_JSON: usize = 16 << 20;

    /// Reads a workload document.
    ///
    /// # Errors
    /// If it is over [`MAX_JSON`](Self::MAX_JSON), is not JSON, or has an unknown, repeated or
    /// missing key or a value out of range. The error names the key and what is allowed.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, WorkloadError> {
        if json.as_ref().len() > Self::MAX_JSON {
            return Err(WorkloadError("the workload is over the limit of 16 MiB".into()));
        }
        let json = json_text(json.as_ref()).map_err(|cause| WorkloadError(cause.into()))?;
        let json = node::parse(json)
            .map_err(|error| WorkloadError(format!("the workload is not valid JSON: {error}")))?;
        Plan::read(&Node::root(&json)).map(Self).map_err(|error| WorkloadError(error.to_string()))
    }

    /// The names of the built-in workloads.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        BUILTIN.keys().copied()
    }

    /// The document of a built-in workload, for [`from_json`](Self::from_json).
    pub fn builtin_json(name: &str) -> Option<&'static str> {
        BUILTIN.get(name).map(|json| json.get())
    }

    /// What it is meant to show, if it says.
    pub fn description(&self) -> Option<&str> {
        self.0.description.as_deref()
    }

    /// The name of the built-in policy that it is meant for: `expand`, unless it says.
    pub fn policy(&self) -> &str {
        self.0.policy
    }

    /// The tightest of its server's limits at a time, to set beside [`Report::learned`].
    pub fn limits_at(&self, at: Duration) -> Limits {
        let plan = &self.0;
        let (caps, rates): (Vec<_>, Vec<_>) =
            plan.limits.iter().partition(|it| it.kind == Kind::Cap);
        let amount = |limit: &Limit| limit.amount(at) * u64::from(plan.replicas);
        let rates = rates.iter().map(|limit| {
            let each = if limit.counts_cost { plan.mean_cost() } else { 1.0 };
            amount(limit) as f64 / limit.per.as_secs_f64() / each
        });
        let workers = plan.workers.map(|workers| workers as usize);
        Limits {
            rate: rates.filter(|rate| rate.is_finite()).min_by(f64::total_cmp),
            in_flight: caps.iter().map(|cap| amount(cap) as usize).chain(workers).min(),
        }
    }

    /// How many calls it makes.
    pub fn calls(&self) -> u64 {
        self.0.calls()
    }

    /// Makes every call under `policy`, until all have ended.
    ///
    /// The seed fixes the result. Policies that are run with one seed meet the same start times,
    /// network delays, fetch times and incidents.
    ///
    /// # Errors
    /// If it runs past 50 million steps or 200 years. The other ways to run it have the same limits.
    pub fn run(&self, policy: &Policy, seed: u64) -> Result<Report, WorkloadError> {
        self.run_observed(policy, seed, |_| {})
    }

    /// Like [`run`](Self::run), and shows `observe` the counts each time that a call ends.
    pub fn run_observed(
        &self,
        policy: &Policy,
        seed: u64,
        mut observe: impl FnMut(&Counts),
    ) -> Result<Report, WorkloadError> {
        self.play(seed, Retriers::new(&self.0, policy, seed, None), &mut observe)
    }

    /// Like [`run`](Self::run), and shows `trace` every poll and every reply.
    pub fn run_traced(
        &self,
        policy: &Policy,
        seed: u64,
        mut trace: impl FnMut(&Trace<'_>),
    ) -> Result<Report, WorkloadError> {
        self.play(seed, Retriers::new(&self.0, policy, seed, Some(&mut trace)), &mut |_| {})
    }

    /// Makes every call with a client that sees the server's state, and meets the same luck.
    pub fn run_ideal(&self, seed: u64) -> Result<Report, WorkloadError> {
        self.play(seed, Ideal::default(), &mut |_| {})
    }

    /// Makes every call with a plain loop, which meets the same luck: three attempts, obeying
    /// `Retry-After`, else 0.5 s doubling, with nothing shared between calls.
    pub fn run_plain(&self, seed: u64) -> Result<Report, WorkloadError> {
        self.play(seed, PlainLoop, &mut |_| {})
    }

    fn play(
        &self,
        seed: u64,
        client: impl Client,
        observe: &mut dyn FnMut(&Counts),
    ) -> Result<Report, WorkloadError> {
        client::run(&self.0, seed, client, observe)
            .map_err(|overrun| WorkloadError(format!("the workload {overrun}")))
    }
}
