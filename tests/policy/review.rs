//! Warnings, and the longest call.

use std::time::Duration;

use redial::{CallOptions, Now, Policy, Reply, Retrier, Step};
use serde_json::{Value, json};

use crate::{cases, load};

/// `expected` is `none`, or the start of each warning with ` | ` between.
#[track_caller]
fn assert_warns(mut document: Value, expected: &str) {
    document.as_object_mut().unwrap().entry("extends").or_insert("expand".into());
    for rule in document.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
        rule.as_object_mut().unwrap().entry("action").or_insert("throttle".into());
    }
    let warnings = load(&document).warnings();
    let expected = Vec::from_iter(expected.split(" | ").filter(|&it| it != "none"));
    let agree = warnings.iter().zip(&expected).all(|(warning, start)| warning.starts_with(start));
    assert!(agree && warnings.len() == expected.len(), "{document}: {warnings:#?}");
}

#[test]
fn likely_mistakes_draw_a_warning_and_builtins_and_overrides_none() {
    for (json, expected) in cases(include_str!("warnings.txt")) {
        assert_warns(serde_json::from_str(json).unwrap(), expected);
    }
    assert!(load(&json!({})).warnings()[0].starts_with("extends: it is missing"));
    for name in Policy::builtin_names() {
        assert_eq!(Policy::builtin(name).unwrap().warnings(), [""; 0], "{name}");
        assert_warns(
            json!({"extends": name, "rules": [{"status": 429, "action": "reject"}]}),
            "none",
        );
    }
}

#[test]
fn a_rule_behind_a_wider_one() {
    for (wide, narrow) in [
        (json!({"status": "5xx"}), json!({"status": 503, "tag": "A"})),
        (json!({}), json!({"status": 408, "failure": "not_sent"})),
        (json!({"tag": {"present": true}}), json!({"tag": ["A", {"contains": "b"}]})),
        (json!({"tag": ["A", "B"]}), json!({"tag": "B"})),
        (json!({"tag": {"contains": "Day"}}), json!({"tag": {"contains": "a day"}})),
        (json!({"body": {"/a": {"contains": "x"}}}), json!({"body": {"/a": "x"}})),
        (json!({"status": 500}), json!({"status": 500, "path": "/a"})),
        (json!({"method": "POST"}), json!({"method": "POST", "idempotent": true})),
        (json!({"text": {"contains": "a"}}), json!({"text": {"contains": "ab"}})),
        (json!({"headers": {"A": 0}}), json!({"headers": {"a": 0, "b": 0}})),
    ] {
        let shadowed = "rules[1]: can never match: its replies all go to rules[0]";
        assert_warns(json!({"rules": [wide, narrow]}), shadowed);
        assert_warns(json!({"rules": [narrow, wide]}), "none");
    }
}

#[test]
fn a_policy_at_the_size_limit_is_reviewed() {
    let mut rules: Vec<_> = (0..28_000).map(|n| json!({"tag": n.to_string()})).collect();
    rules[1] = rules[0].clone();
    assert_warns(json!({"rules": rules}), "rules[1]: can never match");
}

#[test]
fn the_longest_call() {
    assert_eq!(Policy::http().longest_call(), Duration::MAX);
    let table = r#"
        {"deadline_ms": 9e6} => 9000
        {"max_queue_ms": 7000, "max_attempts": 1} => 187
        {"max_queue_ms": 0, "deadline_ms": 200000} => 200
        // Three attempts of 180 s, and two waits of twice the longest fallback.
        {"max_queue_ms": 0, "hints": null, "hint_spread": 1} => 560
        // Four attempts, and backoffs of 1, 2 and 3 s.
        {"max_queue_ms": 0, "hints": null, "rules": null, "max_attempts": 4, "max_wait_ms": 3000} => 726
        {"max_queue_ms": 0, "max_attempts": 1000000, "attempt_timeout_ms": 1e12, "max_wait_ms": 0} => 1000000000000000"#;
    for (json, seconds) in cases(table) {
        assert_eq!(Policy::from_json(json).unwrap().longest_call().as_secs().to_string(), seconds);
    }
}

#[test]
fn the_slowest_replies_take_exactly_the_longest_call() {
    let mut now = Now::from_nanos(0, 0);
    let policy = load(&json!({"max_queue_ms": 0}));
    let mut call = Retrier::new(policy.clone(), 1).call(CallOptions::new(), now);
    loop {
        match call.poll(now) {
            Step::Send { attempt, timeout, .. } => {
                now = now + timeout;
                let reply = Reply::response(529, &[("retry-after", "120")], b"");
                call.handle_reply(attempt, reply, now).unwrap();
            }
            Step::Wait { delay, .. } => now = now + delay,
            _ => break,
        }
    }
    assert_eq!(u128::from(now.monotonic_nanos()), policy.longest_call().as_nanos());
}
