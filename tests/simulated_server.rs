//! The simulator's limits, traffic and ideal client, against figures worked out on paper.
#![cfg(feature = "sim")]

use std::time::Duration;

use redial::Policy;
use redial::sim::{Report, TraceEvent, Workload};
use serde_json::{Value, json};

/// Sends each call once, at once, whatever it hears.
fn blind() -> Policy {
    let policy = json!({
        "extends": null, "max_attempts": 1, "attempt_timeout_ms": 60_000, "min_attempt_ms": 0,
        "max_wait_ms": 0, "hint_spread": 0,
        "rules": [{"status": 200, "action": "done"}, {"action": "reject"}],
    });
    Policy::from_json(policy.to_string()).unwrap()
}

fn load(json: Value) -> Workload {
    Workload::from_json(json.to_string()).unwrap()
}

/// With no network, and work of `fetch_ms`.
fn against(traffic: Value, limits: Value, fetch_ms: u32) -> Workload {
    let server = json!({"limits": limits, "fetch_ms": fetch_ms});
    load(json!({"traffic": traffic, "network_ms": 0, "server": server}))
}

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

fn ideal_ms(workload: &Workload) -> u128 {
    let Report { counts, elapsed, .. } = workload.run_ideal(1).unwrap();
    assert_eq!((counts.finished, counts.rate_limited), (workload.calls(), 0));
    elapsed.as_millis()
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
    assert_eq!(ideal_ms(&workload), 30_000);
    let rates = [9, 10, 20].map(|at| workload.limits_at(Duration::from_secs(at)).rate);
    assert_eq!(rates, [10.0, 1.0, 50.0].map(Some));
}

#[test]
fn a_server_that_states_no_limit_has_expands() {
    let rate = |server: Value| {
        load(json!({"traffic": [{"calls": 1}], "server": server})).limits_at(Duration::ZERO).rate
    };
    assert_eq!(rate(json!({})), Some(1.0));
    assert_eq!(rate(json!({"rate_limit": null})), None);
    assert_eq!(rate(json!({"limits": []})), None);
    assert_eq!(
        rate(json!({"limits": [], "rate_limit": {"requests": 5, "per_ms": 1000}})),
        Some(5.0)
    );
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
fn a_pool_starts_a_call_when_one_ends() {
    let report =
        against(json!([{"calls": 7, "pool": 3}]), json!([]), 1_000).run(&blind(), 1).unwrap();
    assert_eq!((report.counts.finished, report.elapsed.as_millis()), (7, 3_000));
    assert_eq!(report.latency(100.0), Some(Duration::from_secs(1)));
}

#[test]
fn callers_give_up_and_each_entry_has_its_tally() {
    let traffic = json!([{"calls": 2, "give_up_ms": 999}, {"calls": 3, "give_up_ms": 1000}]);
    let report = against(traffic, json!([]), 1_000).run(&blind(), 1).unwrap();
    assert_eq!(report.stops["cancelled"], 2);
    assert_eq!([0, 1].map(|entry| report.traffic[entry].finished), [0, 3]);
}

#[test]
fn the_wait_for_a_first_send_is_a_mean() {
    let limit = json!({"rate_limit": {"requests": 1, "per_ms": 1000, "margin": 0}});
    let policy = Policy::from_json(limit.to_string()).unwrap();
    let report = against(json!([{"calls": 5}]), json!([]), 0).run(&policy, 1).unwrap();
    assert_eq!(report.healthy.mean_wait(), Duration::from_secs(2));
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
fn the_ideal_wastes_no_room() {
    let ideal =
        |traffic: Value, limit: Value| ideal_ms(&against(json!([traffic]), json!([limit]), 1_000));
    let window =
        json!({"kind": "sliding", "amount": 60, "per_ms": 60_000, "counts_refusals": true});
    assert_eq!(ideal(json!({"calls": 121}), window.clone()), 121_000);
    assert_eq!(ideal(json!({"calls": 120, "pool": 20}), window), 63_000);
    let bucket =
        json!({"kind": "bucket", "amount": 20, "per_ms": 1000, "burst": 40, "unit": "cost"});
    assert_eq!(ideal(json!({"calls": 120, "cost": 2}), bucket), 11_000);
    assert_eq!(ideal(json!({"calls": 100}), json!({"kind": "cap", "amount": 10})), 10_000);
}

#[test]
fn the_ideal_waits_for_a_worker_and_through_an_outage_and_retries_bad_luck() {
    let ideal = |incident: Value| {
        let server = json!({"workers": 1, "fetch_ms": 100_000});
        let traffic = json!([{"calls": 20}]);
        load(
            json!({"traffic": traffic, "network_ms": 0, "server": server, "incidents": [incident]}),
        )
    };
    assert_eq!(ideal_ms(&ideal(json!({"kind": "stuck", "for_ms": 7_000}))), 2_007_000);
    let unlucky = ideal(json!({"kind": "unavailable", "share": 0.2}));
    assert_eq!(ideal_ms(&unlucky), 2_000_000);
    assert!(unlucky.run_ideal(1).unwrap().counts.sends > 20);
}

#[test]
fn the_ideal_spends_no_slot_on_a_caller_who_will_have_left() {
    let traffic = json!([{"calls": 3, "give_up_ms": 10_500}, {"calls": 1}]);
    let workload =
        against(traffic, json!([{"kind": "sliding", "amount": 1, "per_ms": 10_000}]), 1_000);
    let Report { counts, elapsed, .. } = workload.run_ideal(1).unwrap();
    assert_eq!((counts.finished, elapsed.as_millis()), (2, 11_000));
}

#[test]
fn tracing_changes_nothing() {
    let workload = Workload::from_json(include_str!("../src/sim/workloads/cap.json")).unwrap();
    assert_eq!(workload.run_traced(&Policy::http(), 1, |_| {}), workload.run(&Policy::http(), 1));
}
