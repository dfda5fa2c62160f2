//! Under an untuned policy, crowds meet their targets, and everyday traffic is no worse off than
//! under a plain loop.
#![cfg(feature = "sim")]

mod score;
mod targets;

use score::{Score, builtin, load};
use serde_json::{Value, json};
use targets::{CROWDS, EVERYDAY, LOOSE, TIGHT, Target};

const SEEDS: u64 = 20;

/// A line if the crowd misses its target, and otherwise nothing.
fn miss(name: &str, json: &Value, target: Target) -> String {
    let workload = load(json);
    let (score, ideal) = (Score::of(&workload, SEEDS), Score::ideal(&workload, SEEDS).seconds);
    match score.misses(target, ideal).join(", ") {
        none if none.is_empty() => none,
        misses => format!("\n{name:16} {}  {misses}", score.beside_ideal(ideal)),
    }
}

fn check_crowds(is_described: bool) {
    let misses: String = (CROWDS.iter())
        .map(|&(name, target)| miss(name, &builtin(name, is_described).unwrap(), target))
        .collect();
    assert!(misses.is_empty(), "{misses}");
}

#[test]
fn described_crowds_meet_their_targets() {
    check_crowds(true);
}

#[test]
fn undescribed_crowds_meet_their_targets() {
    check_crowds(false);
}

#[test]
fn everyday_traffic_is_no_worse_off_than_under_a_plain_loop() {
    let mut lines = String::new();
    for &(name, target) in EVERYDAY {
        let workload = load(&builtin(name, true).unwrap());
        let (score, plain) = (Score::of(&workload, SEEDS), Score::plain(&workload, SEEDS));
        let misses = [score.worse_than(&plain, 0.0), score.misses(target, plain.seconds)].concat();
        if !misses.is_empty() {
            lines += &format!("\n{name:20} {}  {}", score.beside_plain(&plain), misses.join(", "));
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

/// Each of these limits could be taken for something else, at a great cost in calls or in time.
#[test]
fn a_limit_is_not_taken_for_its_lookalike() {
    let check = |lookalike: &str, pool: u32, limit: Value, target: Target| {
        let json = json!({
            "policy": "http",
            "traffic": [{"calls": 600, "pool": pool, "idempotent": true}],
            "network_ms": [1, 3],
            "server": {"limits": [limit], "fetch_ms": [1, 10]},
        });
        miss(lookalike, &json, target)
    };
    let misses = [
        check(
            "noise",
            600,
            json!({"kind": "bucket", "amount": 23, "per_ms": 60_000, "burst": 15}),
            LOOSE,
        ),
        check(
            "a bad route",
            600,
            json!({"kind": "bucket", "amount": 35, "per_ms": 60_000, "burst": 39, "status": 503, "retry_after": false}),
            Target { finished: 0.99, refusals: 0.1, ..LOOSE },
        ),
        check(
            "a window of 1 s",
            20,
            json!({"kind": "bucket", "amount": 60, "per_ms": 1_000, "burst": 3, "advertise": "x_ratelimit"}),
            Target { time: 2.0, ..TIGHT },
        ),
        check(
            "its whole quota",
            600,
            json!({"kind": "bucket", "amount": 600, "per_ms": 10_000, "burst": 8, "advertise": "ietf"}),
            Target { time: 1.5, ..TIGHT },
        ),
        check(
            "a stale copy",
            600,
            json!({"kind": "fixed", "amount": 90, "per_ms": 60_000, "counts_refusals": true, "advertise": "x_ratelimit"}),
            TIGHT,
        ),
    ];
    assert!(misses.concat().is_empty(), "{}", misses.concat());
}
