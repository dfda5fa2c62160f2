//! Limits that could be taken for something else, at a great cost in calls or in time.

use redial::sim::Workload;
use serde_json::{Value, json};

use crate::targets::{LOOSE, Score, TIGHT, Target};

/// 600 GETs from a `pool`, to a fast server with one `limit`.
#[track_caller]
fn check(limit: Value, pool: u32, target: Target) {
    let json = json!({
        "policy": "http",
        "traffic": [{"calls": 600, "pool": pool, "idempotent": true}],
        "network_ms": [1, 3],
        "server": {"limits": [limit], "fetch_ms": [1, 10]},
    });
    let score = Score::of(&Workload::from_json(json.to_string()).unwrap(), crate::SEEDS);
    assert!(score.misses(target).is_empty(), "{score}");
}

#[test]
fn a_slow_bucket_after_its_burst_is_no_noise() {
    let limit = json!({"kind": "bucket", "amount": 23, "per_ms": 60_000, "burst": 15});
    check(limit, 600, LOOSE);
}

#[test]
fn a_bucket_that_refuses_nearly_all_with_a_503_is_no_bad_route() {
    let limit = json!({
        "kind": "bucket", "amount": 35, "per_ms": 60_000, "burst": 39, "status": 503, "retry_after": false,
    });
    check(limit, 600, Target { finished: 0.99, refusals: 0.1, ..LOOSE });
}

#[test]
fn a_small_fast_bucket_is_no_window_of_a_second() {
    let limit = json!({
        "kind": "bucket", "amount": 60, "per_ms": 1_000, "burst": 3, "advertise": "x_ratelimit",
    });
    check(limit, 20, Target { time: 2.0, ..TIGHT });
}

#[test]
fn a_bucket_may_hold_far_less_than_its_stated_quota() {
    let limit = json!({
        "kind": "bucket", "amount": 600, "per_ms": 10_000, "burst": 8, "advertise": "ietf",
    });
    check(limit, 600, Target { time: 1.5, ..TIGHT });
}

#[test]
fn a_window_that_the_crowd_spends_at_once_is_no_stale_copy() {
    let limit = json!({
        "kind": "fixed", "amount": 90, "per_ms": 60_000, "counts_refusals": true, "advertise": "x_ratelimit",
    });
    check(limit, 600, TIGHT);
}
