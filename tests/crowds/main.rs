//! Under an untuned policy, crowds meet their targets, and everyday traffic is no worse off than
//! under a plain loop.
#![cfg(feature = "sim")]

mod score;
mod targets;

use score::{Row, UNDESCRIBED, crowd_rows, everyday_rows};

const SEEDS: u64 = 20;

fn check(rows: impl Iterator<Item = Row>) {
    let missed: Vec<_> =
        rows.filter(|row| !row.misses.is_empty()).map(|row| row.to_string()).collect();
    assert!(missed.is_empty(), "\n{}", missed.join("\n"));
}

#[test]
fn crowds_meet_their_targets_described_or_not() {
    check(crowd_rows(SEEDS, &|_| true));
}

#[test]
fn everyday_traffic_is_no_worse_off_than_under_a_plain_loop() {
    check(everyday_rows(SEEDS, &|label| !label.ends_with(UNDESCRIBED)));
}
