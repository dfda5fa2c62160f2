//! What an untuned policy must achieve on each built-in crowd. The survey prints the same rows.

use std::fmt;

use redial::Policy;
use redial::sim::Workload;

/// Bounds on the means over seeds.
#[derive(Clone, Copy)]
pub struct Target {
    /// The least share of the healthy calls that finish.
    pub finished: f64,
    /// The most time, over the ideal.
    pub time: f64,
    pub seconds: f64,
    /// The most refusals for each call, after the opening wave.
    pub refusals: f64,
    /// The most seconds that a healthy call waits for its first send.
    pub wait: f64,
}

const ANY: f64 = f64::INFINITY;
const FINISH: Target =
    Target { finished: 0.999, time: ANY, seconds: ANY, refusals: ANY, wait: ANY };
const PROMPT: Target = Target { time: 1.15, ..FINISH };
/// Where the server is some help.
pub const TIGHT: Target = Target { refusals: 0.02, ..PROMPT };
/// Where it is none.
pub const LOOSE: Target = Target { time: 1.35, refusals: 0.04, ..FINISH };
const UNHARMED: Target = Target { wait: 0.05, ..FINISH };

pub type Rows = &'static [(&'static str, Target)];

pub const WINDOWS: Rows = &[
    ("window", TIGHT),
    ("window-pool", TIGHT),
    ("window-silent", LOOSE),
    ("strict", LOOSE),
    ("lower", TIGHT),
    ("shared", LOOSE),
];
pub const BUCKETS: Rows = &[
    ("bucket", TIGHT),
    ("bucket-silent", TIGHT),
    ("bucket-tight", LOOSE),
    ("bucket-503", LOOSE),
    ("changing", LOOSE),
];
pub const ADVERTISED: Rows =
    &[("advertised", TIGHT), ("llm", TIGHT), ("tokens", TIGHT), ("tokens-anthropic", TIGHT)];
pub const CAPS: Rows =
    &[("cap", LOOSE), ("cap-told", TIGHT), ("swamped", Target { finished: 0.95, ..PROMPT })];
pub const OUTAGES: Rows = &[
    ("blip", Target { seconds: 1.6, ..FINISH }),
    ("restart", PROMPT),
    ("outage-backlog", PROMPT),
    ("stuck-backlog", Target { finished: 0.8, ..PROMPT }),
];
pub const NO_LIMIT: Rows = &[
    ("healthy", UNHARMED),
    ("flaky", UNHARMED),
    ("bad-route", UNHARMED),
    ("stray-429", UNHARMED),
    ("bad-route-503", Target { wait: 1.0, ..FINISH }),
    ("bad-site", Target { wait: 30.0, ..FINISH }),
];

/// The means over seeds of the figures that a [`Target`] bounds.
#[derive(Default)]
pub struct Score {
    pub finished: f64,
    pub time: f64,
    pub seconds: f64,
    pub refusals: f64,
    pub wait: f64,
}

impl Score {
    /// Under the workload's own policy, with seeds from 1.
    pub fn of(workload: &Workload, seeds: u64) -> Self {
        let policy = Policy::builtin(workload.policy()).unwrap();
        let mut score = Self::default();
        for seed in 1..=seeds {
            let report = workload.run(&policy, seed).unwrap();
            let ideal = workload.run_ideal(seed).unwrap();
            let add = |mean: &mut f64, figure: f64| *mean += figure / seeds as f64;
            add(&mut score.finished, report.healthy.finished as f64 / report.healthy.calls as f64);
            add(&mut score.time, report.elapsed.div_duration_f64(ideal.elapsed));
            add(&mut score.seconds, report.elapsed.as_secs_f64());
            add(&mut score.refusals, report.counts.refusals_per_call());
            add(&mut score.wait, report.healthy.mean_wait().as_secs_f64());
        }
        score
    }

    pub fn misses(&self, target: Target) -> Vec<String> {
        [
            (self.finished < target.finished, format!("finished < {}%", target.finished * 100.0)),
            (self.time > target.time, format!("time > {}", target.time)),
            (self.seconds > target.seconds, format!("over {} s", target.seconds)),
            (self.refusals > target.refusals, format!("429s > {}%", target.refusals * 100.0)),
            (self.wait > target.wait, format!("wait > {} s", target.wait)),
        ]
        .into_iter()
        .filter_map(|(is_missed, miss)| is_missed.then_some(miss))
        .collect()
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, seconds, wait, .. } = self;
        let [finished, refusals] = [self.finished, self.refusals].map(|share| share * 100.0);
        write!(f, "finished {finished:6.2}%  time {time:5.2} ({seconds:7.1} s)")?;
        write!(f, "  429s {refusals:5.1}%  wait {wait:8.3} s")
    }
}
