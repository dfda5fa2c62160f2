//! The traffic, the clients that make its calls, and the report.

use std::collections::BTreeSet;
use std::time::Duration;

use redial::Policy;
use redial::sim::{Report, TraceEvent, Workload};
use serde_json::{Value, json};

use crate::{against, blind, builtin, load, policy};

fn ideal_ms(workload: &Workload) -> u128 {
    let Report { counts, elapsed, .. } = workload.run_ideal(1).unwrap();
    assert_eq!((counts.finished, counts.rate_limited), (workload.calls(), 0));
    elapsed.as_millis()
}

#[test]
fn expand_keeps_to_its_limit_and_amplifies_nothing() {
    let run = |name| builtin(name).run(&Policy::expand(), 1).unwrap().counts;
    for counts in ["burst", "day"].map(run) {
        assert_eq!((counts.stopped, counts.rate_limited), (0, 0));
    }
    assert!(run("outage").sends_per_call() <= 1.1);
    assert_eq!(["timeouts", "overload"].map(|name| run(name).duplicate_captures), [0, 0]);
    for (name, least) in [("scattered", 1_797), ("overload", 48), ("fleet", 970)] {
        assert!(run(name).finished >= least, "{name}: {:?}", run(name));
    }
}

#[test]
fn a_long_queue_takes_few_steps() {
    let report = load(json!({"traffic": [{"calls": 100_000}]})).run(&Policy::expand(), 1).unwrap();
    assert_eq!((report.counts.finished, report.counts.rate_limited), (100_000, 0));
}

#[test]
fn the_seed_fixes_the_result_and_tracing_changes_nothing() {
    let run = |seed| builtin("cap").run(&Policy::http(), seed);
    assert_eq!(run(7), builtin("cap").run_traced(&Policy::http(), 7, |_| {}));
    assert_ne!(run(7), run(8));
}

#[test]
fn clients_meet_the_same_luck() {
    // They retry at other times, and so in another order, but the same attempts fail.
    let workload = builtin("random-503");
    let alone =
        policy(json!({"extends": "http", "retry_budget": null, "learn": null, "outage": null}));
    let (retriers, plain) = (workload.run(&alone, 1).unwrap(), workload.run_plain(1).unwrap());
    assert_eq!(retriers.counts, plain.counts);
    assert_ne!(retriers.healthy.p95, plain.healthy.p95);
}

#[test]
fn the_plain_loop_tries_three_times_and_obeys_a_hint() {
    let play = |incident: Value| {
        let workload =
            json!({"traffic": [{"calls": 20}], "network_ms": 0, "incidents": [incident]});
        let Report { counts, healthy, .. } = load(workload).run_plain(1).unwrap();
        (counts.sends, healthy.p95.as_millis())
    };
    assert_eq!(play(json!({"status": 404})), (20, 0));
    assert_eq!(play(json!({"status": 529, "retry_after": 10_000})), (60, 20_000));
    assert!(matches!(play(json!({"kind": "refused"})), (60, 1_125..=1_500)));
}

#[test]
fn each_call_has_a_request_from_its_list_and_falls_due_with_its_group() {
    let request = ["GET /a/{n}", "PUT https://{name}.test/"];
    let traffic = json!([{"calls": 60, "together": 20, "spread_ms": 9_000, "request": request}]);
    let (mut requests, mut starts) = (BTreeSet::new(), BTreeSet::new());
    let run = against(traffic, json!([]), 0).run_traced(&blind(), 1, |trace| {
        if let TraceEvent::Response(..) = trace.event {
            requests.insert(trace.request.clone());
            starts.insert(trace.at);
        }
    });
    assert_eq!((run.unwrap().counts.sends, requests.len(), starts.len()), (60, 60, 3));
    let (first, last) = (requests.first().unwrap(), requests.last().unwrap());
    assert!(first.starts_with("GET https://api.example.test/a/"), "{first}");
    assert!(last.starts_with("PUT") && !last.contains(char::is_numeric), "{last}");
}

#[test]
fn a_policy_sees_the_request_only_if_it_is_described() {
    let rules = json!([{"status": 503, "path": "/a", "action": "reject"}]);
    let sends = |described: bool| {
        let traffic = json!([{"calls": 1, "request": "GET /a"}]);
        let workload =
            json!({"described": described, "traffic": traffic, "incidents": [{"status": 503}]});
        load(workload)
            .run(&policy(json!({"extends": "http", "rules": rules})), 1)
            .unwrap()
            .counts
            .sends
    };
    assert_eq!([true, false].map(sends), [1, 3]);
}

#[test]
fn a_pool_starts_a_call_when_one_ends() {
    let report = against(json!([{"calls": 7, "pool": 3}]), json!([]), 1_000).run_plain(1).unwrap();
    assert_eq!((report.counts.finished, report.elapsed.as_millis()), (7, 3_000));
    assert_eq!(report.latency(100.0), Some(Duration::from_secs(1)));
}

#[test]
fn callers_give_up_and_each_entry_has_its_tally() {
    let traffic = json!([{"calls": 2, "give_up_ms": 999, "troubled": true}, {"calls": 3, "give_up_ms": 1000}]);
    let report = against(traffic, json!([]), 1_000).run(&blind(), 1).unwrap();
    assert_eq!((report.stops["cancelled"], report.healthy.finished), (2, 3));
    assert_eq!(report.traffic, [report.troubled, report.healthy]);
}

#[test]
fn a_tally_has_the_mean_wait_and_the_times_to_end() {
    let paced = policy(json!({"rate_limit": {"requests": 1, "per_ms": 1000, "margin": 0}}));
    let tally = against(json!([{"calls": 41}]), json!([]), 0).run(&paced, 1).unwrap().healthy;
    assert_eq!(
        [tally.mean_wait(), tally.p95, tally.slowest],
        [20, 38, 40].map(Duration::from_secs)
    );
}

#[test]
fn a_report_adds_up() {
    let mut ends = 0;
    let report = builtin("mixed").run_observed(&Policy::http(), 1, |_| ends += 1).unwrap();
    let Report { counts, stops, elapsed, history, .. } = report;
    assert_eq!([counts.calls, counts.finished + counts.stopped, ends], [800; 3]);
    assert_eq!(stops.values().sum::<u64>(), counts.stopped);
    assert_eq!(history.last(), Some(&(elapsed, counts)));
    assert!((256..=512).contains(&history.len()));
    assert!(history.is_sorted_by(|(a, was), (b, is)| a < b && was.sends <= is.sends));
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
