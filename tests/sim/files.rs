//! Reading workload and scenario files.

use redial::Policy;
use redial::sim::{Scenario, Workload};
use serde_json::{Value, json};

use crate::builtin;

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
        (limit(r#""kind": "leaky""#), "limits[0].kind: expected one of sliding, fixed"),
        (limit(r#""kind": "fixed""#), "server.limits[0].per_ms: expected milliseconds above 0"),
        (limit(r#""kind": "cap", "per_ms": 5"#), "per_ms: a cap has none"),
        (limit(r#""kind": "cap", "burst": 5"#), "burst: only a bucket has one"),
        (limit(r#""kind": "cap", "unit": "cost""#), "unit: a cap counts requests"),
        (limit(r#""kind": "cap", "counts_refusals": true"#), "counts_refusals: a cap can't"),
        (bucket(r#""advertise": "expand""#), "advertise: that form can't state"),
        (bucket(r#""status": 200"#), "status: expected a whole number from 400 to 599"),
        (bucket(r#""retry_after": "5s""#), "retry_after: expected true, false or milliseconds"),
        (bucket(&format!(r#""changes": [{change}, {change}]"#)), "changes: expected each to be"),
        (limits(vec![openai.clone(); 2]), "limits[1].advertise: an earlier limit has the same"),
        (limits(vec![openai; 17]), "server.limits: expected at most 16"),
        (
            with(&format!(r#""incidents": {streak}"#)),
            "streak.calls: expected a whole number from 1 to 2",
        ),
        (bucket(r#""only": "/a""#), r#"only: no request of the traffic contains "/a""#),
        (with(r#""incidents": [{}]"#), "incidents[0].kind: expected either kind or status"),
        (with(r#""incidents": [{"kind": "reset", "retry_after": 1}]"#), "retry_after: only a"),
        (r#"{"traffic": [{"calls": 1, "request": "/a"}]}"#.into(), "request: expected a method"),
        (with(r#""policy": "htp""#), "policy: expected one of "),
        (
            r#"{"traffic": [{"calls": 1, "cost": [2, 1]}]}"#.into(),
            "cost: expected a whole number or",
        ),
        (r#"{"traffic": [{"calls": 1, "priority": 0.5}]}"#.into(), "priority: expected a whole"),
        ("{}".into(), "traffic: expected 1 to 1000000 calls in all"),
        ("".into(), "the workload is not valid JSON"),
        (with("\"processes\": 1") + "{}", "the workload is not valid JSON"),
        (" ".repeat(Workload::MAX_JSON + 1), "over the limit of 16 MiB"),
        (r#"{"traffic": []}"#.into(), "traffic: expected 1 to 1000000 calls in all, found 0"),
        (r#"{"traffic": [{"calls": 1e6}, {"calls": 1}]}"#.into(), "in all, found 1000001"),
        (r#"{"traffic": [{"calls": 1.5}]}"#.into(), "traffic[0].calls: expected a whole number"),
        (r#"{"traffic": [{"calls": 1, "at_ms": "5s"}]}"#.into(), "at_ms: expected milliseconds"),
        (with(r#""processes": 0"#), "processes: expected a whole number from 1 to 1000, found 0"),
        (with(r#""traffic": []"#), "`traffic` is given twice"),
        (with(r#""network_ms": [3, 2]"#), "network_ms: expected milliseconds or [least, most]"),
        (with(r#""network_ms": -1"#), "network_ms: expected milliseconds from 0 to"),
        (with(&format!(r#""network_ms": {}"#, "[".repeat(100_000))), "recursion limit"),
        (
            with(r#""server": {"worker": 1}"#),
            "server.worker: unknown key; the keys are rate_limit, workers",
        ),
        (with(r#""incidents": [{"kind": "\u001b"}]"#), r#"reset, throttled, found "\u001b""#),
        (with(r#""incidents": [{"kind": "reset", "share": 5}]"#), "share: expected a number from"),
        (with(&format!(r#""incidents": {incidents}"#)), "incidents: expected at most 1000"),
    ] {
        let error = Workload::from_json(&json).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let json = Workload::builtin_json("overload").unwrap().replace('\n', "\r\n");
    let run = |workload: Workload| workload.run(&Policy::expand(), 1).unwrap();
    let saved = Workload::from_json(format!("\u{feff}{json}\r\n")).unwrap();
    assert_eq!(run(saved), run(builtin("overload")));
}

#[test]
fn every_builtin_workload_loads_and_the_manuals_runs() {
    assert!(Workload::builtin_names().all(|name| builtin(name).description().is_some()));
    let json = include_str!("../../docs/simulator.md").split("```json").nth(1).unwrap();
    let workload = Workload::from_json(json.split("```").next().unwrap()).unwrap();
    assert!(workload.run(&Policy::http(), 1).unwrap().troubled.finished >= 450);
}

#[test]
fn a_scenario_names_each_unmet_expectation() {
    let expect = json!({"sends": [1, 2], "status": null, "end_ms": [1, 2], "timeouts_ms": [5], "waits_ms": []});
    let file = json!({"name": "x", "calls": [{"replies": [{"status": 200}], "expect": expect}]});
    let unmet = Scenario::read_all(file.to_string()).unwrap()[0].play().unwrap().unmet;
    let expected = [
        "status: expected null, found 200",
        "end_ms: expected [1,2], found 0",
        "timeouts_ms: expected [5], found [180000]",
    ];
    assert_eq!(unmet, expected.map(|line| format!("call 1: {line}")));
}
