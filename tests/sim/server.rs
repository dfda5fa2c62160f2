//! The server's limits, workers and incidents.

use std::time::Duration;

use redial::Policy;
use redial::sim::{Report, TraceEvent, Workload};
use serde_json::{Value, json};

use crate::{against, blind, load, policy};

fn at(times_ms: &[u32]) -> Value {
    times_ms.iter().map(|at| json!({"calls": 1, "at_ms": at})).collect()
}

/// Each call's status and headers, as a line.
fn responses(workload: &Workload, seed: u64) -> Vec<String> {
    let mut lines = vec![String::new(); workload.calls() as usize];
    let run = workload.run_traced(&blind(), seed, |trace| {
        if let TraceEvent::Response(status, headers) = trace.event {
            let headers = headers.iter().map(|(name, value)| format!(" {name}: {value}"));
            lines[trace.call as usize] = [status.to_string()].into_iter().chain(headers).collect();
        }
    });
    run.unwrap();
    lines
}

fn meet(times_ms: &[u32], limits: Value) -> Vec<String> {
    responses(&against(at(times_ms), limits, 0), 1)
}

#[test]
fn a_refusal_that_counts_spends_the_slot_that_it_waits_for() {
    let play = |counts: bool| {
        let limit =
            json!({"kind": "sliding", "amount": 1, "per_ms": 10_000, "counts_refusals": counts});
        meet(&[0, 4_000, 10_000, 20_000], json!([limit]))
    };
    assert_eq!(play(false), ["200", "429 retry-after: 6", "200", "200"]);
    assert_eq!(play(true), ["200", "429 retry-after: 10", "429 retry-after: 10", "200"]);
}

#[test]
fn a_fixed_window_reopens_whole_at_a_phase_that_the_seed_sets() {
    let limits = json!([{"kind": "fixed", "amount": 2, "per_ms": 1000}]);
    let workload = against(json!([{"calls": 400, "every_ms": 10}]), limits, 0);
    let phases = [1, 2, 3].map(|seed| {
        let lines = responses(&workload, seed);
        let taken: Vec<_> = (0..400).filter(|&call| lines[call] == "200").collect();
        assert_eq!(taken[2..8], [0, 1, 100, 101, 200, 201].map(|later| taken[2] + later));
        taken[2]
    });
    assert!(phases[0] != phases[1] && phases[1] != phases[2], "{phases:?}");
}

#[test]
fn a_bucket_holds_its_burst_and_refills_evenly() {
    let bucket = json!({
        "kind": "bucket", "amount": 10, "per_ms": 1000, "burst": 2, "status": 503, "retry_after": false,
    });
    let lines = meet(&[0, 0, 99, 100, 100, 9_000, 9_000, 9_000], json!([bucket]));
    assert_eq!(lines, ["200", "200", "503", "200", "503", "200", "200", "503"]);
}

#[test]
fn a_cap_counts_requests_until_their_work_ends() {
    let cap = json!([{"kind": "cap", "amount": 2, "retry_after": 5000}]);
    let lines = responses(&against(at(&[0, 500, 999, 1_000, 1_000]), cap, 1_000), 1);
    assert_eq!(lines, ["200", "200", "429 retry-after: 5", "200", "429 retry-after: 5"]);
}

#[test]
fn the_longest_wait_is_the_hint_and_a_refusal_spends_no_other_limit() {
    let limits = json!([
        {"kind": "sliding", "amount": 1, "per_ms": 2000},
        {"kind": "sliding", "amount": 2, "per_ms": 60_000},
    ]);
    let lines = meet(&[0, 1_000, 2_000, 3_000], limits);
    assert_eq!(lines, ["200", "429 retry-after: 1", "200", "429 retry-after: 57"]);
}

#[test]
fn a_limit_on_cost_waits_for_enough_to_leave() {
    let traffic = [(0, 30), (1_000, 30), (2_000, 30), (3_000, 70), (3_000, 10), (3_000, 101)]
        .map(|(at, cost)| json!({"calls": 1, "at_ms": at, "cost": cost}));
    let limits = json!([{"kind": "sliding", "amount": 100, "per_ms": 10_000, "unit": "cost"}]);
    let lines = responses(&against(json!(traffic), limits, 0), 1);
    assert_eq!(lines, ["200", "200", "200", "429 retry-after: 8", "200", "429"]);
}

#[test]
fn a_limit_changes() {
    let changes = json!([{"at_ms": 10_000, "amount": 1}, {"at_ms": 20_000, "amount": 50}]);
    let limits =
        json!([{"kind": "bucket", "amount": 10, "per_ms": 1000, "burst": 5, "changes": changes}]);
    let workload = against(json!([{"calls": 5 + 100 + 10 + 500}]), limits, 0);
    assert_eq!(workload.run_ideal(1).unwrap().elapsed.as_millis(), 30_000);
    let rates = [9, 10, 20].map(|at| workload.limits_at(Duration::from_secs(at)).rate);
    assert_eq!(rates, [10.0, 1.0, 50.0].map(Some));
}

#[test]
fn a_server_that_states_no_limit_has_expands() {
    let rate = |server: Value| {
        load(json!({"traffic": [{"calls": 1}], "server": server})).limits_at(Duration::ZERO).rate
    };
    assert_eq!(rate(json!({})), Some(1.0));
    assert_eq!([json!({"rate_limit": null}), json!({"limits": []})].map(rate), [None, None]);
    assert_eq!(rate(json!({"rate_limit": {"requests": 5, "per_ms": 1000}})), Some(5.0));
}

#[test]
fn headers_date_from_arrival_in_each_dialect() {
    let play = |dialect: &str, unit: &str, amount: u32| {
        let limit = json!({
            "kind": "bucket", "amount": amount, "per_ms": 145_000, "unit": unit, "advertise": dialect,
        });
        let traffic = json!([{"calls": 1, "cost": 1_400}]);
        let line = responses(&against(traffic, json!([limit]), 5_000), 1).remove(0);
        line.strip_suffix(" date: Sun, 15 Mar 2026 12:00:05 GMT").unwrap().to_owned()
    };
    assert_eq!(
        play("ietf", "requests", 2),
        r#"200 ratelimit-policy: "limit0";q=2;w=145 ratelimit: "limit0";r=1;t=73"#
    );
    assert_eq!(
        play("x_ratelimit", "requests", 2),
        "200 x-ratelimit-limit: 2 x-ratelimit-remaining: 1 x-ratelimit-reset: 1773576073"
    );
    assert_eq!(
        play("openai", "cost", 2_800),
        "200 x-ratelimit-limit-tokens: 2800 x-ratelimit-remaining-tokens: 1400 \
         x-ratelimit-reset-tokens: 1m12.5s"
    );
    assert_eq!(
        play("anthropic", "cost", 2_800),
        "200 anthropic-ratelimit-input-tokens-limit: 2800 \
         anthropic-ratelimit-input-tokens-remaining: 1000 \
         anthropic-ratelimit-input-tokens-reset: 2026-03-15T12:01:12Z"
    );
}

#[test]
fn a_limit_or_an_incident_may_cover_some_routes_only() {
    let traffic = ["GET /a", "GET /a", "GET /b", "GET /b", "GET /c"]
        .map(|it| json!({"calls": 1, "request": it}));
    let workload = load(json!({
        "traffic": traffic,
        "network_ms": 0,
        "server": {"limits": [{"kind": "cap", "amount": 1, "only": "/b"}]},
        "incidents": [{"status": 502, "retry_after": 1500, "only": "/c"}],
    }));
    assert_eq!(
        responses(&workload, 1),
        ["200", "200", "200", "429 retry-after: 1", "502 retry-after: 2"]
    );
}

#[test]
fn each_replica_counts_for_itself() {
    let server = json!({"replicas": 4, "rate_limit": {"requests": 5, "per_ms": 60_000}});
    let workload = load(json!({"traffic": [{"calls": 200}], "server": server}));
    assert_eq!(workload.run(&blind(), 1).unwrap().counts.rate_limited, 180);
}

#[test]
fn a_streak_fails_calls_in_a_row_and_the_rest_are_healthy() {
    let workload = load(json!({
        "traffic": [{"calls": 50}],
        "server": {"limits": []},
        "incidents": [{"kind": "throttled", "streak": {"calls": 3, "in_each": 10}}],
    }));
    let lines = responses(&workload, 1);
    assert_eq!(lines[..40], lines[10..]);
    assert!(lines.windows(3).any(|three| three == ["429"; 3]), "{lines:?}");
    let Report { healthy, counts, .. } = workload.run(&blind(), 1).unwrap();
    assert_eq!((healthy.calls, healthy.finished, counts.stopped), (35, 35, 15));
}

#[test]
fn the_opening_wave_is_what_a_process_sent_before_its_first_reply() {
    let counts = |processes: u32| {
        let workload = load(json!({
            "traffic": at(&[0, 10, 20, 150, 210, 220]),
            "processes": processes,
            "network_ms": 50,
            "server": {"rate_limit": {"requests": 1, "per_ms": 60_000}, "fetch_ms": 0},
        }));
        let counts = workload.run(&blind(), 1).unwrap().counts;
        (counts.rate_limited, counts.rate_limited_after_opening)
    };
    assert_eq!([1, 5].map(counts), [(5, 3), (5, 1)]);
}

#[test]
fn workers_take_the_queue_in_order() {
    let server = json!({"workers": 2, "fetch_ms": 10_000});
    let workload =
        json!({"traffic": [{"calls": 6, "every_ms": 1000}], "network_ms": 500, "server": server});
    let report = load(workload).run(&blind(), 1).unwrap();
    let latencies = [0.0, 33.0, 50.0, 67.0, 100.0].map(|percent| report.latency(percent).unwrap());
    assert_eq!(latencies, [11, 11, 19, 27, 27].map(Duration::from_secs));
}

#[test]
fn captures_follow_the_timeline() {
    let play = |calls: u32, fetch_ms: u32| {
        let server = json!({"workers": 1, "fetch_ms": fetch_ms});
        let workload =
            load(json!({"traffic": [{"calls": calls}], "network_ms": 0, "server": server}));
        let Report { counts, elapsed, .. } =
            workload.run(&policy(json!({"hint_spread": 0})), 1).unwrap();
        (counts.finished, counts.sends, elapsed.as_millis())
    };
    assert_eq!(play(1, 155_000), (1, 1, 155_000), "a result wins until 155 s");
    assert_eq!(play(1, 155_001), (0, 1, 155_000), "then it is a 504");
    assert_eq!(play(2, 149_999), (1, 2, 155_000), "a start does not move the epoch");
    assert_eq!(play(2, 150_000), (2, 3, 305_000), "a 529 at 150 s, with Retry-After: 5");
}

#[test]
fn a_capture_that_the_client_abandons_goes_on() {
    let workload = against(json!([{"calls": 1, "idempotent": true}]), json!([]), 25_000);
    let counts = workload.run(&policy(json!({"attempt_timeout_ms": 20_000})), 1).unwrap().counts;
    assert_eq!((counts.sends, counts.duplicate_captures), (3, 2));
}

#[test]
fn each_incident_has_its_effect() {
    let play = |kind: &str, idempotent: bool| {
        let traffic = json!([{"calls": 1, "idempotent": idempotent}]);
        let workload = load(json!({"traffic": traffic, "incidents": [{"kind": kind}]}));
        let Report { counts, stops, .. } = workload.run(&Policy::expand(), 1).unwrap();
        (counts.sends, counts.duplicate_captures, stops.into_keys().next().unwrap())
    };
    for kind in ["refused", "unavailable"] {
        assert_eq!(play(kind, false), (3, 0, "attempts_exhausted"));
    }
    for kind in ["internal_error", "reset"] {
        assert_eq!(play(kind, false), (1, 0, "outcome_unknown"));
        assert_eq!(play(kind, true), (3, 2, "attempts_exhausted"));
    }
    assert_eq!(play("stuck", true), (1, 0, "outcome_unknown"));
}

#[test]
fn an_incident_strikes_only_while_it_lasts() {
    let incident = json!({"kind": "unavailable", "at_ms": 5, "for_ms": 10});
    let workload =
        json!({"traffic": at(&[4, 5, 14, 15]), "network_ms": 0, "incidents": [incident]});
    assert_eq!(responses(&load(workload), 1), ["200", "503", "503", "200"]);
}
