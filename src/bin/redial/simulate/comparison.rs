//! A comparison of policies, as a table, or as JSON.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use indicatif::HumanCount;
use redial::Printable;
use redial::sim::{Counts, Report, Tally, Workload};
use serde_json::{Value, json};

use crate::output::Result;

const PERCENTILES: [(&str, f64); 4] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("max", 100.0)];

/// Traffic with more entries has no rows for each in the table.
const MAX_ENTRIES: usize = 8;

/// One workload under several policies.
pub struct Comparison {
    pub name: String,
    pub workload: Workload,
    pub seed: u64,
    pub runs: Vec<Run>,
    pub ideal: Option<Report>,
}

pub struct Run {
    pub policy: String,
    pub report: Report,
}

impl Comparison {
    pub(super) fn title(&self) -> String {
        Printable(self.workload.description().unwrap_or(&self.name)).to_string()
    }

    pub(super) fn subtitle(&self) -> String {
        let calls = HumanCount(self.workload.calls());
        let ideal = self.ideal.as_ref().map_or("out of reach".into(), |ideal| {
            format!("{} finished in {}", HumanCount(ideal.counts.finished), seconds(ideal.elapsed))
        });
        let (name, seed) = (Printable(&self.name), self.seed);
        format!("workload: {name}, calls: {calls}, seed: {seed}, ideal: {ideal}")
    }

    /// A run's time over the ideal. It means nothing for a run that finished far fewer calls.
    fn over_ideal(&self, report: &Report) -> Option<f64> {
        let ideal = self.ideal.as_ref().filter(|ideal| !ideal.elapsed.is_zero())?;
        (report.counts.finished * 4 >= ideal.counts.finished * 3)
            .then(|| report.elapsed.div_duration_f64(ideal.elapsed))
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
    row("  per call, after opening", &|report| {
        format!("{:.1}%", report.counts.refusals_per_call() * 100.0)
    });
    row("duplicate captures", &|report| count(report.counts.duplicate_captures));
    let mut group = |name: &str, tally: &dyn Fn(&Report) -> Tally| {
        if tally(&runs[0].report).calls > 0 {
            row(&format!("{name} finished"), &|report| count(tally(report).finished));
            row("  mean wait to be sent", &|it| {
                format!("{:.3} s", tally(it).mean_wait().as_secs_f64())
            });
            row("  19 in 20 end within", &|report| seconds(tally(report).p95));
        }
    };
    group("healthy calls", &|report| report.healthy);
    group("troubled calls", &|report| report.troubled);
    if let entries @ 2..=MAX_ENTRIES = runs[0].report.traffic.len() {
        (0..entries).for_each(|entry| group(&format!("traffic[{entry}]"), &|it| it.traffic[entry]));
    }
    for (name, percent) in PERCENTILES {
        row(&format!("latency {name}"), &|report| {
            report.latency(percent).map_or("-".into(), seconds)
        });
    }
    row("time to finish", &|report| seconds(report.elapsed));
    row("  over the ideal", &|report| {
        comparison.over_ideal(report).map_or("-".into(), |ratio| format!("{ratio:.2}"))
    });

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

pub fn json(comparison: &Comparison, out: &mut impl Write) -> Result<()> {
    let Comparison { name, seed, ideal, runs, .. } = comparison;
    let ideal = ideal.as_ref().map(|ideal| {
        json!({"finished": ideal.counts.finished, "time_to_finish_ms": millis(ideal.elapsed)})
    });
    let results: Vec<_> = runs.iter().map(figures).collect();
    let document = json!({"workload": name, "seed": seed, "ideal": ideal, "results": results});
    Ok(writeln!(out, "{document}")?)
}

fn figures(Run { policy, report }: &Run) -> Value {
    let group = |tally: &Tally| {
        let (wait, p95) = (millis(tally.mean_wait()), millis(tally.p95));
        json!({"calls": tally.calls, "finished": tally.finished, "mean_wait_ms": wait, "p95_ms": p95})
    };
    let latencies = PERCENTILES.map(|(name, percent)| (name, report.latency(percent).map(millis)));
    let mut figures = json!(report.counts);
    figures["policy"] = json!(policy);
    figures["stops"] = json!(report.stops);
    figures["sends_per_call"] = report.counts.sends_per_call().into();
    figures["healthy"] = group(&report.healthy);
    figures["troubled"] = group(&report.troubled);
    figures["traffic"] = report.traffic.iter().map(group).collect();
    figures["latency_ms"] = latencies.into_iter().collect();
    figures["time_to_finish_ms"] = millis(report.elapsed).into();
    figures
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}
