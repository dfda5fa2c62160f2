//! Which replies a rule fits, and where hints are read.

use redial::{CallOptions, Decision, Failure, Now, Reply, Situation, StopReason, decide};
use serde_json::{Value, json};

use crate::{load, verdict};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// The `retry_in` of a reply that `rule` fits, or `None` if it doesn't.
fn outcome(mut rule: Value, reply: Reply<'_>) -> Option<Option<u128>> {
    // No inherited rule has this action.
    rule["action"] = "quota".into();
    let policy = load(&json!({"extends": "http", "tag": ["/code", "/type"], "rules": [rule]}));
    let situation = Situation::new(1, Now::from_nanos(0, 1_800_000_000_000_000_000), 1);
    match decide(&policy, reply, &situation).unwrap() {
        Decision::Stop(stop) if stop.reason() == StopReason::QuotaExhausted => {
            Some(stop.retry_in().map(|wait| wait.as_millis()))
        }
        _ => None,
    }
}

fn fits(rule: Value, reply: impl Into<Reply<'static>>) -> bool {
    outcome(rule, reply.into()).is_some()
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
    let body =
        br#"{"s": "Per Month", "n": 1.0, "b": false, "z": null, "l": [{"c": 7}], "a/b": {"~": 1}}"#;
    for (conditions, expected) in [
        (json!({"/s": "Per Month"}), true),
        (json!({"/s": "per month"}), false),
        (json!({"/s": {"contains": "R m"}}), true),
        (json!({"/s": ["x", {"contains": "month"}]}), true),
        (json!({"/n": 1, "/b": false, "/z": null}), true),
        (json!({"/n": 1, "/b": true}), false),
        (json!({"/n": "1"}), false),
        (json!({"/n": {"contains": "1"}}), false),
        (json!({"/l/0/c": 7, "/a~1b/~0": 1, "/l": {"present": true}}), true),
        (json!({"/z": {"present": false}, "/missing": {"present": false}}), true),
        (json!({"/missing": null}), false),
    ] {
        let fitted = fits(json!({"body": conditions}), Reply::response(400, &(), body));
        assert_eq!(fitted, expected, "{conditions}");
    }
}

#[test]
fn a_star_is_any_element_of_a_list() {
    let body =
        br#"{"l": [{"c": 1}, {"c": null}, {"c": 3, "m": [[], ["x"]]}], "o": {"k": 1, "*": 2}}"#;
    for (conditions, expected) in [
        (json!({"/l/*/c": 3}), true),
        (json!({"/l/*/c": 2}), false),
        (json!({"/l/*/c": null}), true),
        (json!({"/l/*/m/*/*": "x"}), true),
        (json!({"/l/*/c": 1, "/l/0/c": 1, "/l/2/c": 3}), true),
        (json!({"/l/*/c": 3, "/l/2/m": {"present": true}}), true),
        (json!({"/l/*/c": {"present": false}}), false),
        (json!({"/l/*/d": {"present": false}}), true),
        (json!({"/o/*": 1}), false),
        (json!({"/o/*": 2}), true),
    ] {
        let fitted = fits(json!({"body": conditions}), Reply::response(400, &(), body));
        assert_eq!(fitted, expected, "{conditions}");
    }
    // Here the index is known before the star is.
    let policy =
        load(&json!({"tag": "/l/2/c", "rules": [{"body": {"/l/*/c": 3}, "action": "retry"}]}));
    assert_eq!(verdict(&policy, CallOptions::new(), Reply::response(400, &(), body)), "retry");
}

#[test]
fn of_a_repeated_key_the_first_counts() {
    let reply = Reply::response(400, &(), br#"{"a": 1, "a": 2}"#);
    assert!(fits(json!({"body": {"/a": 1}}), reply) && !fits(json!({"body": {"/a": 2}}), reply));
}

#[test]
fn text_conditions() {
    for (condition, body, expected) in [
        (json!({"contains": "<code>slowdown"}), &b"\xff<Code>SlowDown</Code>"[..], true),
        (json!({"contains": "slow down"}), b"<Code>SlowDown</Code>", false),
        (json!("busy"), b"busy\r\n", true),
        (json!("busy"), b"not busy", false),
        (json!({"present": false}), b" ", true),
    ] {
        let fitted = fits(json!({"text": condition}), Reply::response(400, &(), body));
        assert_eq!(fitted, expected, "{condition}");
    }
}

#[test]
fn header_conditions() {
    let headers = &[
        ("X-Left", " 00 "),
        ("x-retry", "FALSE"),
        ("via", "a, Edge"),
        ("via", "c"),
        ("blank", ""),
        ("quota", r#""min";r=7, "a;r=1";R=0"#),
        ("left", "0;w=21600"),
    ];
    for (conditions, expected) in [
        (json!({"x-left": 0, "X-Retry": false}), true),
        (json!({"x-left": "0"}), false),
        (json!({"via": "edge"}), true),
        (json!({"via": "c"}), true),
        (json!({"quota;r": 0, "left;w": 21600, "left;": 0, "quota;": "min"}), true),
        (json!({"quota;r": 1}), false),
        (json!({"left": 0}), false),
        (json!({"left;r": {"present": false}}), true),
        (json!({"via": "edg"}), false),
        (json!({"via": {"contains": "edg"}}), true),
        (json!({"blank": {"present": true}, "missing": {"present": false}}), true),
        (json!({"blank": {"present": false}}), false),
    ] {
        let fitted = fits(json!({"headers": conditions}), Reply::response(400, headers, b""));
        assert_eq!(fitted, expected, "{conditions}");
    }
}

#[test]
fn the_tag_is_the_first_place_that_holds_a_string() {
    let tagged = |body| fits(json!({"tag": "A"}), Reply::response(400, &(), body));
    assert!(tagged(br#"{"type": "B", "code": "A"}"#));
    assert!(tagged(br#"{"code": 7, "type": "A"}"#));
    assert!(!tagged(br#"{"type": "A", "code": "B"}"#));
}

#[test]
fn each_hint_format_is_read() {
    let hint = |source: Value, headers: Headers<'_>, body: &str| {
        outcome(json!({"hints": [source]}), Reply::response(429, &headers, body.as_bytes()))
            .unwrap()
    };
    for (format, value, millis) in [
        ("seconds", "1.5", Some(1500)),
        ("seconds", "2s", None),
        ("milliseconds", "250", Some(250)),
        ("duration", "1m30s", Some(90_000)),
        ("duration", "4", Some(4000)),
        ("unix_seconds", "1800000010", Some(11_000)),
        ("retry_after", "2027-01-15T08:00:20Z", Some(20_000)),
    ] {
        let found = hint(json!({"header": "X", "format": format}), &[("x", value)], "");
        assert_eq!(found, millis, "{value} as {format}");
    }
    assert_eq!(hint(json!({"body": "/w", "format": "seconds"}), &[], r#"{"w": 3}"#), Some(3000));
    assert_eq!(
        hint(json!({"body": "/w", "format": "duration"}), &[], r#"{"w": "3s"}"#),
        Some(3000)
    );

    let both = &[("retry-after", "2"), ("x", "9")];
    assert_eq!(hint(json!({"header": "x", "format": "seconds"}), both, ""), Some(9000));
    let fallback = json!({"header": "x", "format": "seconds", "fallback": true});
    assert_eq!(hint(fallback.clone(), both, ""), Some(2000));
    assert_eq!(hint(fallback, &both[1..], ""), Some(9000));
}
