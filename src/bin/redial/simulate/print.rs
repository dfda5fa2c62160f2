//! A comparison as a table, or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;

use indicatif::HumanCount;
use redial::Printable;
use redial::sim::{Counts, Report};
use serde::Serialize;

use super::{Comparison, Run};
use crate::Result;

const PERCENTILES: [(&str, f64); 4] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("max", 100.0)];

impl Comparison {
    pub(super) fn title(&self) -> String {
        Printable(self.workload.description().unwrap_or(&self.name)).to_string()
    }

    pub(super) fn subtitle(&self) -> String {
        let calls = HumanCount(self.workload.calls());
        format!("workload: {}, calls: {calls}, seed: {}", Printable(&self.name), self.seed)
    }
}

pub fn table(comparison: &Comparison, out: &mut impl Write) -> Result<()> {
    let runs = &comparison.runs;
    let names = runs.iter().map(|run| Printable(&run.policy).to_string());
    let mut rows = vec![[String::new()].into_iter().chain(names).collect::<Vec<_>>()];
    let mut row = |label: &str, cell: &dyn Fn(&Report) -> String| {
        let cells = runs.iter().map(|run| cell(&run.report));
        rows.push([label.into()].into_iter().chain(cells).collect());
    };
    let count = |count| HumanCount(count).to_string();

    row("calls finished", &|report| count(report.counts.finished));
    row("  share", &|report| {
        // Rounded down, so that 100% means every call.
        let Counts { finished, calls, .. } = report.counts;
        format!("{:.1}%", (finished * 1000 / calls) as f64 / 10.0)
    });
    row("calls stopped", &|report| count(report.counts.stopped));
    for reason in runs.iter().flat_map(|run| run.report.stops.keys()).collect::<BTreeSet<_>>() {
        row(&format!("  {reason}"), &|report| count(*report.stops.get(reason).unwrap_or(&0)));
    }
    row("sends per call", &|report| format!("{:.2}", report.counts.sends_per_call()));
    row("429s", &|report| count(report.counts.rate_limited));
    row("duplicate captures", &|report| count(report.counts.duplicate_captures));
    for (name, percent) in PERCENTILES {
        row(&format!("latency {name}"), &|report| {
            report.latency(percent).map_or("-".into(), seconds)
        });
    }
    row("time to finish", &|report| seconds(report.elapsed));

    writeln!(out, "{}\n{}\n", comparison.title(), comparison.subtitle())?;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..=runs.len()).filter_map(width).collect();
    for row in &rows {
        write!(out, "{:1$}", row[0], widths[0])?;
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            write!(out, "   {cell:>width$}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

#[derive(Serialize)]
struct Document<'a> {
    workload: &'a str,
    seed: u64,
    results: Vec<Figures<'a>>,
}

#[derive(Serialize)]
struct Figures<'a> {
    policy: &'a str,
    #[serde(flatten)]
    counts: Counts,
    stops: &'a BTreeMap<&'static str, u64>,
    sends_per_call: f64,
    latency_ms: BTreeMap<&'static str, Option<u128>>,
    time_to_finish_ms: u128,
}

pub fn json(comparison: &Comparison, out: &mut impl Write) -> Result<()> {
    let results = comparison.runs.iter().map(|Run { policy, report }| Figures {
        policy,
        counts: report.counts,
        stops: &report.stops,
        sends_per_call: report.counts.sends_per_call(),
        latency_ms: PERCENTILES
            .map(|(name, percent)| (name, report.latency(percent).map(|time| time.as_millis())))
            .into(),
        time_to_finish_ms: report.elapsed.as_millis(),
    });
    let Comparison { name, seed, .. } = comparison;
    let document = Document { workload: name, seed: *seed, results: results.collect() };
    serde_json::to_writer(&mut *out, &document)?;
    Ok(writeln!(out)?)
}
