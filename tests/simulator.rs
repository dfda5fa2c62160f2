//! The built-in workloads' outcomes, and the model of the server.
#![cfg(feature = "sim")]

use std::fs;
use std::time::Duration;

use redial::Policy;
use redial::sim::{Report, Workload};
use serde_json::{Value, json};

const SEEDS: u64 = 5;

fn builtin(name: &str) -> Workload {
    Workload::from_json(fs::read(format!("src/sim/workloads/{name}.json")).unwrap()).unwrap()
}

fn baseline(name: &str) -> Policy {
    Policy::from_json(fs::read(format!("src/sim/baselines/{name}.json")).unwrap()).unwrap()
}

fn policy(json: Value) -> Policy {
    Policy::from_json(json.to_string()).unwrap()
}

fn run(workload: &Value, policy: &Policy) -> Report {
    Workload::from_json(workload.to_string()).unwrap().run(policy, 1).unwrap()
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The means of a run's figures over the seeds.
#[derive(Debug, Default)]
struct Means {
    finished: f64,
    sends_per_call: f64,
    rate_limited: f64,
    duplicates: f64,
    seconds: f64,
}

/// Under `expand`, docs and generic.
fn compare(name: &str) -> [Means; 3] {
    let workload = builtin(name);
    [Policy::expand(), baseline("docs"), baseline("generic")].map(|policy| {
        let reports: Vec<_> =
            (1..=SEEDS).map(|seed| workload.run(&policy, seed).unwrap()).collect();
        let mean = |of: fn(&Report) -> f64| reports.iter().map(of).sum::<f64>() / SEEDS as f64;
        Means {
            finished: mean(|report| report.counts.finished as f64),
            sends_per_call: mean(|report| report.counts.sends_per_call()),
            rate_limited: mean(|report| report.counts.rate_limited as f64),
            duplicates: mean(|report| report.counts.duplicate_captures as f64),
            seconds: mean(|report| report.elapsed.as_secs_f64()),
        }
    })
}

#[test]
fn a_burst_finishes_only_under_expand() {
    let [expand, docs, generic] = compare("burst");
    assert_eq!((expand.finished, expand.rate_limited), (1000.0, 0.0));
    assert!(expand.seconds < 980.0, "{expand:?}");
    assert_eq!((docs.finished, docs.rate_limited), (180.0, 2640.0));
    assert_eq!(generic.finished, 60.0);
}

#[test]
fn the_budget_keeps_an_outage_from_being_amplified() {
    let [expand, docs, generic] = compare("outage");
    assert!(expand.sends_per_call <= 1.1, "{expand:?}");
    assert_eq!((docs.sends_per_call, generic.sends_per_call), (1.0, 3.0));
}

#[test]
fn only_generic_repeats_captures_that_timed_out() {
    let [expand, docs, generic] = compare("timeouts");
    assert_eq!((expand.duplicates, docs.duplicates), (0.0, 0.0));
    assert!((280.0..350.0).contains(&generic.duplicates), "{generic:?}");
}

#[test]
fn retries_hide_scattered_failures() {
    let [expand, docs, generic] = compare("scattered").map(|means| means.finished / 1800.0);
    assert!(expand >= 0.999 && generic >= 0.999, "{expand} and {generic}");
    assert!((0.94..0.96).contains(&docs), "{docs}");
}

#[test]
fn under_overload_generic_finishes_more_by_repeating_captures() {
    let [expand, docs, generic] = compare("overload");
    assert!((50.0..58.0).contains(&expand.finished) && expand.duplicates == 0.0, "{expand:?}");
    assert!((21.0..26.0).contains(&docs.finished), "{docs:?}");
    assert!(generic.finished == 60.0 && (8.0..12.0).contains(&generic.duplicates), "{generic:?}");
}

#[test]
fn processes_that_share_only_the_key_still_finish_most_calls() {
    let [expand, docs, generic] = compare("fleet");
    assert!(expand.finished >= 970.0 && expand.rate_limited > 0.0, "{expand:?}");
    assert_eq!((docs.finished, generic.finished), (180.0, 60.0));
}

#[test]
fn a_day_at_the_rate_limit_earns_no_429() {
    let counts = builtin("day").run(&Policy::expand(), 1).unwrap().counts;
    assert_eq!((counts.finished, counts.rate_limited), (86_400, 0));
}

#[test]
fn the_seed_fixes_the_result() {
    let run = |seed| builtin("mixed").run(&Policy::expand(), seed).unwrap();
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn policies_meet_the_same_luck() {
    // They retry at other times, and so in another order, but the same attempts fail.
    let workload = json!({
        "traffic": [{"calls": 500, "spread_ms": 60_000}],
        "server": {"rate_limit": null},
        "incidents": [{"kind": "unavailable", "share": 0.4}],
    });
    let hasty = run(&workload, &baseline("generic"));
    let unhindered =
        json!({"rate_limit": null, "retry_budget": null, "learn": null, "outage": null});
    let patient = run(&workload, &policy(unhindered));
    assert_eq!(hasty.counts, patient.counts);
    assert_eq!(hasty.latency(0.0), patient.latency(0.0));
    assert!(hasty.latency(90.0) < patient.latency(90.0));
}

#[test]
fn the_window_slides_and_does_not_count_refusals() {
    let workload = json!({
        "traffic": [{"calls": 1000, "every_ms": 100}],
        "network_ms": 0,
        "server": {"rate_limit": {"requests": 3, "per_ms": 1000}},
    });
    let counts = run(&workload, &policy(json!({"extends": "http", "max_attempts": 1, "rules": [{"status": 429, "action": "reject"}]}))).counts;
    assert_eq!((counts.finished, counts.rate_limited), (300, 700));
}

#[test]
fn retry_after_is_rounded_up_to_seconds() {
    let workload = json!({
        "traffic": [{"calls": 2}],
        "network_ms": 0,
        "server": {"rate_limit": {"requests": 1, "per_ms": 2001}, "fetch_ms": 0},
    });
    assert_eq!(run(&workload, &baseline("docs")).elapsed, seconds(3));
}

#[test]
fn workers_take_the_queue_in_order() {
    let workload = json!({
        "traffic": [{"calls": 6, "every_ms": 1000}],
        "network_ms": 500,
        "server": {"workers": 2, "fetch_ms": 10_000},
    });
    let report = run(&workload, &Policy::expand());
    let latencies = [0.0, 33.0, 50.0, 67.0, 100.0].map(|percent| report.latency(percent));
    assert_eq!(latencies, [11, 11, 19, 27, 27].map(|latency| Some(seconds(latency))));
    assert_eq!(report.elapsed, seconds(32));
}

#[test]
fn captures_follow_the_timeline() {
    let play = |calls: u32, fetch_ms: u32| {
        let server = json!({"workers": 1, "fetch_ms": fetch_ms});
        let workload = json!({"traffic": [{"calls": calls}], "network_ms": 0, "server": server});
        let Report { counts, elapsed, .. } = run(&workload, &policy(json!({"hint_spread": 0})));
        (counts.finished, counts.sends, elapsed.as_millis())
    };
    assert_eq!(play(1, 155_000), (1, 1, 155_000), "a result wins until 155 s");
    assert_eq!(play(1, 155_001), (0, 1, 155_000), "then it is a 504");
    assert_eq!(play(2, 149_999), (1, 2, 155_000), "a start does not move the epoch");
    assert_eq!(play(2, 150_000), (2, 3, 305_000), "a 529 at 150 s, with Retry-After: 5");
}

#[test]
fn a_capture_that_the_client_abandons_keeps_its_worker() {
    let server = json!({"workers": 1, "fetch_ms": 25_000});
    let workload = json!({"traffic": [{"calls": 1, "idempotent": true}], "server": server});
    let counts = run(&workload, &policy(json!({"attempt_timeout_ms": 20_000}))).counts;
    assert_eq!((counts.finished, counts.sends, counts.duplicate_captures), (0, 3, 2));
}

#[test]
fn each_incident_has_its_effect() {
    let play = |kind: &str, idempotent: bool| {
        let traffic = json!([{"calls": 1, "idempotent": idempotent}]);
        let workload = json!({"traffic": traffic, "incidents": [{"kind": kind}]});
        let Report { counts, stops, .. } = run(&workload, &Policy::expand());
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
    let workload = json!({
        "traffic": [{"calls": 20, "every_ms": 1000}],
        "network_ms": 0,
        "incidents": [{"kind": "unavailable", "at_ms": 5000, "for_ms": 10_000}],
    });
    assert_eq!(run(&workload, &baseline("docs")).counts.stopped, 10);
}

#[test]
fn a_report_adds_up() {
    for policy in [Policy::expand(), Policy::http(), baseline("generic")] {
        let mut ends = 0;
        let report = builtin("mixed").run_observed(&policy, 1, |_| ends += 1).unwrap();
        let Report { counts, stops, elapsed, history, .. } = report;
        assert_eq!([counts.calls, counts.finished + counts.stopped, ends], [800; 3]);
        assert_eq!(stops.values().sum::<u64>(), counts.stopped);
        assert_eq!(history.last(), Some(&(elapsed, counts)));
        assert!((256..=512).contains(&history.len()));
        assert!(history.is_sorted_by(|(a, was), (b, is)| a < b && was.sends <= is.sends));
    }
}

#[test]
fn a_long_queue_takes_few_steps() {
    let report = run(&json!({"traffic": [{"calls": 100_000}]}), &Policy::expand());
    assert_eq!((report.counts.finished, report.counts.rate_limited), (100_000, 0));
}

#[test]
fn a_run_has_a_limit() {
    let workload = Workload::from_json(r#"{"traffic": [{"calls": 1000, "every_ms": 1e12}]}"#);
    let error = workload.unwrap().run(&Policy::expand(), 1).unwrap_err();
    assert_eq!(error.to_string(), "the workload runs past the limit of 200 years");
}

#[test]
fn a_bad_workload_names_the_key_and_what_is_allowed() {
    let with = |rest: &str| format!(r#"{{"traffic": [{{"calls": 1}}], {rest}}}"#);
    let incidents = json!(vec![json!({"kind": "reset"}); 1001]);
    let limit = |rest: &str| with(&format!(r#""server": {{"limits": [{{"amount": 1, {rest}}}]}}"#));
    let bucket = |rest: &str| limit(&format!(r#""kind": "bucket", "per_ms": 1, {rest}"#));
    let limits = |all: Vec<Value>| with(&format!(r#""server": {}"#, json!({"limits": all})));
    let openai = json!({"kind": "fixed", "amount": 1, "per_ms": 1, "advertise": "openai"});
    let change = json!({"at_ms": 5, "amount": 1});
    let streak = json!([{"kind": "reset", "streak": {"calls": 3, "in_each": 2}}]);
    for (json, expected) in [
        (limit(r#""kind": "leaky""#), "limits[0].kind: unknown variant `leaky`, expected one of"),
        (limit(r#""kind": "fixed""#), "server.limits[0].per_ms: expected milliseconds above 0"),
        (limit(r#""kind": "cap", "per_ms": 5"#), "per_ms: a cap has none"),
        (limit(r#""kind": "cap", "burst": 5"#), "burst: only a bucket has one"),
        (limit(r#""kind": "cap", "unit": "cost""#), "unit: a cap counts requests"),
        (limit(r#""kind": "cap", "counts_refusals": true"#), "counts_refusals: a cap can't"),
        (bucket(r#""advertise": "expand""#), "advertise: that form can't state"),
        (bucket(r#""status": 200"#), "status: expected 429 or 503, found 200"),
        (bucket(r#""retry_after": "5s""#), "retry_after: expected true, false or milliseconds"),
        (bucket(&format!(r#""changes": [{change}, {change}]"#)), "changes: expected each to be"),
        (limits(vec![openai.clone(); 2]), "limits[1].advertise: an earlier limit has the same"),
        (limits(vec![openai; 17]), "server.limits: expected at most 16"),
        (with(&format!(r#""incidents": {streak}"#)), "streak.calls: expected at most in_each"),
        (with(r#""policy": "htp""#), "policy: expected one of "),
        (
            r#"{"traffic": [{"calls": 1, "cost": [2, 1]}]}"#.into(),
            "cost: expected a whole number or",
        ),
        (r#"{"traffic": [{"calls": 1, "priority": 0.5}]}"#.into(), "priority: expected a whole"),
        ("{}".into(), "missing field `traffic`"),
        ("".into(), "the workload is not valid JSON"),
        (with("\"processes\": 1") + "{}", "the workload is not valid JSON"),
        (" ".repeat(Workload::MAX_JSON + 1), "over the limit of 16 MiB"),
        (r#"{"traffic": []}"#.into(), "traffic: expected 1 to 1000000 calls in all, found 0"),
        (r#"{"traffic": [{"calls": 1e6}, {"calls": 1}]}"#.into(), "in all, found 1000001"),
        (r#"{"traffic": [{"calls": 1.5}]}"#.into(), "traffic[0].calls: expected a whole number"),
        (r#"{"traffic": [{"calls": 1, "at_ms": "5s"}]}"#.into(), "at_ms: expected milliseconds"),
        (with(r#""processes": 0"#), "processes: expected a whole number from 1 to 1000, found 0"),
        (with(r#""traffic": []"#), "duplicate field `traffic`"),
        (with(r#""network_ms": [3, 2]"#), "network_ms: expected milliseconds or [least, most]"),
        (with(r#""network_ms": -1"#), "network_ms: expected milliseconds from 0 to"),
        (with(&format!(r#""network_ms": {}"#, "[".repeat(100_000))), "recursion limit"),
        (with(r#""server": {"worker": 1}"#), "expected one of `rate_limit`, `workers`"),
        (with(r#""incidents": [{"kind": "\u001b"}]"#), r"`\u{1b}`, expected one of `refused`"),
        (with(r#""incidents": [{"kind": "reset", "share": 5}]"#), "share: expected a number from"),
        (with(&format!(r#""incidents": {incidents}"#)), "incidents: expected at most 1000"),
    ] {
        let error = Workload::from_json(&json).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let json = fs::read_to_string("src/sim/workloads/overload.json").unwrap().replace('\n', "\r\n");
    let run = |workload: Workload| workload.run(&Policy::expand(), 1).unwrap();
    let saved = Workload::from_json(format!("\u{feff}{json}\r\n")).unwrap();
    assert_eq!(run(saved), run(builtin("overload")));
}
