//! Which replies a rule fits.

use redial::{CallOptions, Failure, Reply};
use serde_json::{Value, json};

use crate::{cases, load, verdict};

fn fits<'a>(mut rule: Value, reply: impl Into<Reply<'a>>) -> bool {
    // No inherited rule has this action.
    rule["action"] = "quota".into();
    let policy = load(&json!({"extends": "http", "tag": ["/code", "/type"], "rules": [rule]}));
    verdict(&policy, CallOptions::new(), reply.into()).starts_with("quota_exhausted")
}

/// Each case is the value of the rule's `key`, and whether the rule then fits the reply.
#[track_caller]
fn check(key: &str, reply: Reply<'_>, table: &str) {
    for (json, expected) in cases(table) {
        let rule = json!({key: serde_json::from_str::<Value>(json).unwrap()});
        assert_eq!(fits(rule, reply).to_string(), expected, "{json}");
    }
}

#[test]
fn statuses_are_numbers_classes_and_ranges() {
    let fitting = |rule: Value| -> Vec<u16> {
        let all = [200, 399, 400, 429, 499, 500, 504, 505, 999];
        all.into_iter().filter(|&status| fits(rule.clone(), Reply::status(status))).collect()
    };
    assert_eq!(fitting(json!({"status": 200})), [200]);
    assert_eq!(fitting(json!({"status": 429.0})), [429]);
    assert_eq!(fitting(json!({"status": "4xx"})), [400, 429, 499]);
    assert_eq!(fitting(json!({"status": [429, "500-504"]})), [429, 500, 504]);
    assert_eq!(fitting(json!({})), [400, 429, 499, 500, 504, 505, 999]);
    assert!(fitting(json!({"failure": "not_sent"})).is_empty());
}

#[test]
fn a_failure_fits_a_rule_that_names_it_or_names_nothing() {
    assert!(fits(json!({"status": 408, "failure": ["permanent", "timed_out"]}), Failure::TimedOut));
    assert!(fits(json!({}), Failure::Interrupted));
    assert!(!fits(json!({"failure": "timed_out"}), Failure::Interrupted));
    assert!(!fits(json!({"status": "5xx"}), Failure::Interrupted));
    assert!(!fits(json!({"tag": {"present": false}}), Failure::Interrupted));
}

#[test]
fn body_conditions() {
    let body = br#"{"s": "Per Month", "n": 1.0, "n": 2, "b": false, "z": null, "a/b": {"~": 1},
        "l": [{"c": 1}, {"c": null}, {"c": 3, "m": [[], ["x"]]}], "o": {"k": 1, "*": 2}}"#;
    let table = r#"
        {"/s": "Per Month"} => true
        {"/s": "per month"} => false
        {"/s": ["x", {"contains": "R m"}]} => true
        {"/n": 1, "/b": false, "/z": null} => true
        {"/n": 1, "/b": true} => false
        {"/n": ["1", {"contains": "1"}, 2]} => false
        {"/l/0/c": 1, "/a~1b/~0": 1, "/l": {"present": true}} => true
        {"/z": {"present": false}, "/missing": {"present": false}} => true
        {"/missing": null} => false
        // A star is any element of a list.
        {"/l/*/c": 2} => false
        {"/l/*/c": null, "/l/*/m/*/*": "x", "/l/*/d": {"present": false}} => true
        {"/l/*/c": 1, "/l/0/c": 1, "/l/2/c": 3} => true
        {"/l/*/c": 3, "/l/2/m": {"present": true}} => true
        {"/l/*/c": {"present": false}} => false
        {"/o/*": 1} => false
        {"/o/*": 2} => true"#;
    check("body", Reply::response(400, &(), body), table);
    // Here the index is known before the star is.
    let policy =
        load(&json!({"tag": "/l/2/c", "rules": [{"body": {"/l/*/c": 3}, "action": "retry"}]}));
    assert_eq!(verdict(&policy, CallOptions::new(), Reply::response(400, &(), body)), "retry");
}

#[test]
fn text_conditions() {
    let fits = |condition, body| fits(json!({"text": condition}), Reply::response(400, &(), body));
    assert!(fits(json!({"contains": "<code>slowdown"}), b"\xff<Code>SlowDown</Code>"));
    assert!(!fits(json!({"contains": "slow down"}), b"<Code>SlowDown</Code>"));
    assert!(fits(json!("busy"), b"busy\r\n") && !fits(json!("busy"), b"not busy"));
    assert!(fits(json!({"present": false}), b" "));
}

#[test]
fn header_conditions() {
    let headers = [
        ("X-Left", " 00 "),
        ("x-retry", "FALSE"),
        ("via", "a, Edge"),
        ("via", "c"),
        ("blank", ""),
        ("quota", r#""min";r=7, "a;r=1";R=0"#),
        ("left", "0;w=21600"),
    ];
    let table = r#"
        {"x-left": 0, "X-Retry": false, "via": "edge", "Via": "c"} => true
        {"x-left": "0"} => false
        {"quota;r": 0, "left;w": 21600, "left;": 0, "quota;": "min"} => true
        {"quota;r": 1} => false
        {"left": 0} => false
        {"via": "edg"} => false
        {"via": {"contains": "edg"}} => true
        {"blank": {"present": true}, "missing": {"present": false}, "left;r": {"present": false}} => true
        {"blank": {"present": false}} => false"#;
    check("headers", Reply::response(400, &headers, b""), table);
}

#[test]
fn the_tag_is_the_first_place_that_holds_a_string() {
    let tagged = |body| fits(json!({"tag": "A"}), Reply::response(400, &(), body));
    assert!(tagged(br#"{"type": "B", "code": "A"}"#));
    assert!(tagged(br#"{"code": 7, "type": "A"}"#));
    assert!(!tagged(br#"{"type": "A", "code": "B"}"#));
}
