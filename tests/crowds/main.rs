//! Crowds of calls, under an untuned policy, meet limits that they were not told of, and outages.
#![cfg(feature = "sim")]

mod lookalikes;
mod targets;

use std::fs;

use redial::sim::Workload;
use targets::{Rows, Score};

const SEEDS: u64 = 20;

fn check(rows: Rows) {
    let failures = rows.iter().filter_map(|&(name, target)| {
        let json = fs::read(format!("src/sim/workloads/{name}.json")).unwrap();
        let score = Score::of(&Workload::from_json(json).unwrap(), SEEDS);
        let misses = score.misses(target).join(", ");
        (!misses.is_empty()).then(|| format!("\n{name:16} {score}  {misses}"))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_crowd_finds_a_window() {
    check(targets::WINDOWS);
}

#[test]
fn a_crowd_finds_a_bucket() {
    check(targets::BUCKETS);
}

#[test]
fn a_crowd_keeps_to_advertised_limits() {
    check(targets::ADVERTISED);
}

#[test]
fn a_crowd_finds_a_cap() {
    check(targets::CAPS);
}

#[test]
fn a_crowd_rides_out_an_outage() {
    check(targets::OUTAGES);
}

#[test]
fn other_calls_failures_do_not_slow_the_healthy() {
    check(targets::NO_LIMIT);
}
