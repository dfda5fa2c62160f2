//! Runs a workload over several seeds, and judges it against a target or the plain loop.

use std::fmt;

use redial::Policy;
use redial::sim::{Report, Tally, Workload, WorkloadError};
use serde_json::Value;

use crate::targets::{CROWDS, EVERYDAY, Target};

/// Follows a workload's name in a label, if its calls are not described to the policy.
pub const UNDESCRIBED: &str = ":undescribed";

pub struct Row {
    pub label: String,
    figures: String,
    pub misses: Vec<String>,
}

/// The means over seeds of the figures that are judged.
pub struct Score {
    pub healthy: Group,
    pub troubled: Group,
    pub seconds: f64,
    pub refusals: f64,
}

/// A group with no calls has finished them all, in no time.
pub struct Group {
    pub calls: f64,
    pub finished: f64,
    pub p95: f64,
    pub slowest: f64,
    pub wait: f64,
}

/// A built-in workload. Traffic that names no request goes to `/items/N`.
pub fn builtin(label: &str) -> Option<Value> {
    let name = label.trim_end_matches(UNDESCRIBED);
    let mut json: Value = serde_json::from_str(Workload::builtin_json(name)?).unwrap();
    for traffic in json["traffic"].as_array_mut().unwrap() {
        if traffic["request"].is_null() {
            let method = if traffic["idempotent"] == true { "GET" } else { "POST" };
            traffic["request"] = format!("{method} /items/{{n}}").into();
        }
    }
    json["described"] = (name == label).into();
    Some(json)
}

pub fn load(json: &Value) -> Workload {
    Workload::from_json(json.to_string()).unwrap()
}

type Filter<'a> = &'a dyn Fn(&str) -> bool;

fn runs(name: &str, keep: Filter<'_>) -> Vec<(String, Workload)> {
    let labels = [name.to_owned(), name.to_owned() + UNDESCRIBED].into_iter().filter(|it| keep(it));
    labels.map(|label| (label.clone(), load(&builtin(&label).unwrap()))).collect()
}

pub fn crowd_rows(seeds: u64, keep: Filter<'_>) -> impl Iterator<Item = Row> {
    CROWDS.iter().flat_map(move |&(name, target)| {
        let mut ideal = None;
        runs(name, keep).into_iter().map(move |(label, workload)| {
            let ideal = *ideal.get_or_insert_with(|| Score::ideal(&workload, seeds).seconds);
            let score = Score::of(&workload, seeds);
            Row { label, figures: score.beside_ideal(ideal), misses: score.misses(target, ideal) }
        })
    })
}

pub fn everyday_rows(seeds: u64, keep: Filter<'_>) -> impl Iterator<Item = Row> {
    EVERYDAY.iter().flat_map(move |&(name, target)| {
        runs(name, keep).into_iter().map(move |(label, workload)| {
            let (score, plain) = (Score::of(&workload, seeds), Score::plain(&workload, seeds));
            let misses = [score.misses(target, plain.seconds), score.worse_than(&plain, 0.0)];
            Row { label, figures: score.beside_plain(&plain), misses: misses.concat() }
        })
    })
}

fn mean(reports: &[Report], figure: impl Fn(&Report) -> f64) -> f64 {
    reports.iter().map(figure).sum::<f64>() / reports.len() as f64
}

fn missed<const N: usize>(checks: [(bool, String); N]) -> Vec<String> {
    checks.into_iter().filter_map(|(is_missed, miss)| is_missed.then_some(miss)).collect()
}

/// The longest that may stand beside the plain loop's `seconds`.
pub fn about_as_long(seconds: f64) -> f64 {
    1.25 * seconds + 0.5
}

impl Score {
    /// Under the workload's own policy.
    pub fn of(workload: &Workload, seeds: u64) -> Self {
        let policy = Policy::builtin(workload.policy()).unwrap();
        Self::over(seeds, |seed| workload.run(&policy, seed))
    }

    pub fn plain(workload: &Workload, seeds: u64) -> Self {
        Self::over(seeds, |seed| workload.run_plain(seed))
    }

    pub fn ideal(workload: &Workload, seeds: u64) -> Self {
        Self::over(seeds, |seed| workload.run_ideal(seed))
    }

    fn over(seeds: u64, run: impl Fn(u64) -> Result<Report, WorkloadError>) -> Self {
        let reports: Vec<_> = (1..=seeds).map(|seed| run(seed).unwrap()).collect();
        Self {
            healthy: Group::of(&reports, |report| report.healthy),
            troubled: Group::of(&reports, |report| report.troubled),
            seconds: mean(&reports, |report| report.elapsed.as_secs_f64()),
            refusals: mean(&reports, |report| report.counts.refusals_per_call()),
        }
    }

    pub fn misses(&self, target: Target, ideal_seconds: f64) -> Vec<String> {
        let Self { healthy, troubled, seconds, refusals } = self;
        let Target { finished, troubled_finished, troubled_seconds, time, wait, .. } = target;
        missed([
            (healthy.finished < finished, format!("finished < {finished}")),
            (
                troubled.finished < troubled_finished,
                format!("troubled finished < {troubled_finished}"),
            ),
            (
                troubled.slowest > troubled_seconds,
                format!("a troubled call > {troubled_seconds} s"),
            ),
            (seconds / ideal_seconds > time, format!("time > {time}")),
            (*seconds > target.seconds, format!("over {} s", target.seconds)),
            (*refusals > target.refusals, format!("429s > {}", target.refusals)),
            (healthy.wait > wait, format!("wait > {wait} s")),
        ])
    }

    /// The ways in which it is worse than the plain loop. Troubled calls may finish `slack` less often.
    pub fn worse_than(&self, plain: &Self, slack: f64) -> Vec<String> {
        let Self { healthy, troubled, .. } = self;
        let (prompt, hopeless) = (about_as_long(plain.healthy.p95), 2.5 * plain.troubled.p95 + 5.0);
        let is_hopeless = troubled.finished == 0.0 && plain.troubled.finished == 0.0;
        missed([
            (healthy.finished < plain.healthy.finished - 0.01, "bystanders lost".into()),
            (healthy.p95 > prompt, format!("bystanders > {prompt:.2} s")),
            (troubled.finished < plain.troubled.finished - slack, "troubled lost".into()),
            (is_hopeless && troubled.p95 > hopeless, format!("hopeless > {hopeless:.1} s")),
        ])
    }

    pub fn beside_ideal(&self, ideal_seconds: f64) -> String {
        let Self { healthy, seconds, .. } = self;
        let [finished, refusals] = [healthy.finished, self.refusals].map(|share| share * 100.0);
        let (time, wait) = (seconds / ideal_seconds, healthy.wait);
        format!(
            "finished {finished:6.2}%  time {time:5.2} ({seconds:7.1} s)  429s {refusals:5.1}%  wait {wait:8.3} s"
        )
    }

    pub fn beside_plain(&self, plain: &Self) -> String {
        let Self { healthy, troubled, .. } = self;
        format!(
            "bystanders {healthy} (plain {})  troubled {troubled} (plain {})",
            plain.healthy, plain.troubled
        )
    }
}

impl Group {
    fn of(reports: &[Report], tally: fn(&Report) -> Tally) -> Self {
        let mean = |figure: fn(Tally) -> f64| mean(reports, |report| figure(tally(report)));
        Self {
            calls: mean(|it| it.calls as f64),
            finished: 1.0 - mean(|it| (it.calls - it.finished) as f64 / it.calls.max(1) as f64),
            p95: mean(|it| it.p95.as_secs_f64()),
            slowest: mean(|it| it.slowest.as_secs_f64()),
            wait: mean(|it| it.mean_wait().as_secs_f64()),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.misses.is_empty() { "pass" } else { "MISS " };
        write!(f, "{:31} {}  {verdict}{}", self.label, self.figures, self.misses.join(", "))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.calls == 0.0 {
            return write!(f, "{:>15}", "-");
        }
        write!(f, "{:5.1}% {:6.1} s", self.finished * 100.0, self.p95)
    }
}
