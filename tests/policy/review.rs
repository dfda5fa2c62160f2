//! Warnings, and the longest call.

use std::time::Duration;

use redial::{CallOptions, Now, Policy, Reply, Retrier, Step};
use serde_json::{Value, json};

use crate::load;

#[track_caller]
fn assert_warns(mut document: Value, expected: &[&str]) {
    document.as_object_mut().unwrap().entry("extends").or_insert("expand".into());
    let warnings = load(&document).warnings();
    let agree = warnings.iter().zip(expected).all(|(warning, start)| warning.starts_with(start));
    assert!(agree && warnings.len() == expected.len(), "{document}: {warnings:#?}");
}

fn with_rules(mut rules: Value) -> Value {
    rules.as_array_mut().unwrap().iter_mut().for_each(|rule| rule["action"] = "throttle".into());
    json!({"rules": rules})
}

#[test]
fn builtins_and_overrides_draw_no_warning() {
    for name in Policy::builtin_names() {
        assert_eq!(Policy::builtin(name).unwrap().warnings(), [""; 0], "{name}");
        assert_warns(json!({"extends": name, "rules": [{"status": 429, "action": "reject"}]}), &[]);
    }
}

#[test]
fn a_policy_that_names_no_parent() {
    assert!(load(&json!({})).warnings()[0].starts_with("extends: it is missing"));
}

#[test]
fn a_rule_that_swallows_an_inherited_throttle() {
    let all = json!({"status": "4xx", "action": "reject"});
    let heir = |name: &str, rules| json!({"extends": name, "rules": rules});
    assert_warns(heir("http", json!([all])), &["rules[0]: it also takes 429"]);
    assert_warns(
        heir("http", json!([{"method": "POST", "action": "retry"}])),
        &["rules[0]: it also takes 429"],
    );
    assert_warns(heir("http", json!([{"status": "4xx", "text": "no", "action": "reject"}])), &[]);
    let behind = json!([{"status": 429, "action": "throttle"}, all]);
    assert_warns(heir("http", behind.clone()), &[]);
    assert_warns(heir("github", behind), &["rules[1]: it also takes 403"]);
}

#[test]
fn a_timeout_or_deadline_under_the_servers() {
    assert_warns(json!({"attempt_timeout_ms": 155000, "deadline_ms": 155000}), &[]);
    assert_warns(
        json!({"attempt_timeout_ms": 154999, "deadline_ms": 60000}),
        &["attempt_timeout_ms: 2m 34s 999ms is under the 2m 35s", "deadline_ms: 1m is under"],
    );
    assert_warns(json!({"attempt_timeout_ms": 1000, "server_deadline": null}), &[]);
}

#[test]
fn times_that_allow_no_retry() {
    let http = |key: &str, ms: u32| json!({"extends": "http", key: ms});
    assert_warns(http("max_wait_ms", 249), &["max_wait_ms: it is under the first backoff"]);
    assert_warns(http("deadline_ms", 349), &["deadline_ms: it is under the first backoff"]);
    assert_warns(http("max_wait_ms", 250), &[]);
    assert_warns(http("deadline_ms", 350), &[]);
    assert_warns(json!({"max_attempts": 1, "max_wait_ms": 0}), &[]);
}

#[test]
fn a_rule_behind_a_wider_one() {
    for (wide, narrow) in [
        (json!({"status": "5xx"}), json!({"status": 503, "tag": "A"})),
        (json!({}), json!({"status": 408, "failure": "not_sent"})),
        (json!({"tag": {"present": true}}), json!({"tag": ["A", {"contains": "b"}]})),
        (json!({"tag": ["A", "B"]}), json!({"tag": "B"})),
        (
            json!({"body": {"/a": {"contains": "Month"}}}),
            json!({"body": {"/a": {"contains": "per month"}}}),
        ),
        (json!({"body": {"/a": {"contains": "x"}}}), json!({"body": {"/a": "x"}})),
        (json!({"status": 500}), json!({"status": 500, "path": "/a"})),
        (json!({"method": "POST"}), json!({"method": "POST", "idempotent": true})),
        (json!({"text": {"contains": "a"}}), json!({"text": {"contains": "ab"}})),
        (json!({"headers": {"A": 0}}), json!({"headers": {"a": 0, "b": 0}})),
    ] {
        let shadowed = "rules[1]: can never match: its replies all go to rules[0]";
        assert_warns(with_rules(json!([wide, narrow])), &[shadowed]);
        assert_warns(with_rules(json!([narrow, wide])), &[]);
    }
}

#[test]
fn a_rule_behind_several() {
    let rules = json!([{"status": 502}, {"status": 429}, {"status": 503}, {"status": "502-503"}, {"status": "502-504"}]);
    assert_warns(
        with_rules(rules),
        &["rules[3]: can never match: its replies all go to rules[0], rules[2]"],
    );
}

#[test]
fn a_rule_that_asks_for_a_tag_where_there_is_none() {
    let tagless =
        |tag: Value| json!({"extends": "http", "rules": [{"tag": tag, "action": "retry"}]});
    assert_warns(tagless(json!("A")), &["rules[0]: can never match: it tests the tag"]);
    assert_warns(tagless(json!({"present": false})), &[]);
}

#[test]
fn a_star_that_is_no_wildcard() {
    for rule in [
        json!({"tag": "Fetch*"}),
        json!({"headers": {"x-ratelimit-*": 0}}),
        json!({"body": {"/error*/code": 1}}),
        json!({"body": {"/message": {"contains": "rate*limit"}}}),
        json!({"hints": [{"header": "x-*-reset", "format": "seconds"}]}),
    ] {
        assert_warns(with_rules(json!([rule])), &["rules[0]: the * in `"]);
    }
    assert_warns(json!({"tag": "/errors[*]/code"}), &["tag: the * in `/errors[*]/code`"]);
    assert_warns(
        with_rules(json!([{"path": "/a*", "body": {"/errors/*/code": 1}, "why": "*"}])),
        &[],
    );
}

#[test]
fn a_wait_that_is_never_made() {
    let hints = json!([{"header": "x", "format": "seconds"}]);
    for (rule, warning) in [
        (json!({"status": 403, "action": "reject", "hints": hints}), "its hints do nothing"),
        (json!({"status": 202, "action": "done", "hints": hints}), "its hints do nothing"),
        (json!({"failure": "not_sent", "action": "retry", "hints": hints}), "its hints do nothing"),
        (
            json!({"status": 500, "action": "unknown", "fallback_ms": 5}),
            "its fallback_ms does nothing",
        ),
    ] {
        assert_warns(json!({"rules": [rule]}), &[&format!("rules[0]: {warning}")]);
    }
    assert_warns(json!({"rules": [{"status": 500, "action": "unknown", "hints": hints}]}), &[]);
}

#[test]
fn a_rule_that_resends_a_plain_success() {
    for rule in [
        json!({"status": "200-599"}),
        json!({"status": 200, "method": "POST", "path": "/graphql"}),
        json!({"status": "2xx", "body": {"/data": {"present": false}}}),
    ] {
        assert_warns(with_rules(json!([rule])), &["rules[0]: it sends a plain 200 again"]);
    }
    assert_warns(with_rules(json!([{"status": 200, "body": {"/ok": false}}])), &[]);
    assert_warns(with_rules(json!([{"status": 202, "headers": {"x-pending": true}}])), &[]);
    let behind =
        json!([{"status": "2xx", "action": "done"}, {"status": "200-599", "action": "throttle"}]);
    assert_warns(json!({"rules": behind}), &[]);
}

#[test]
fn a_policy_at_the_size_limit_is_reviewed() {
    let mut rules: Vec<_> = (0..28_000).map(|n| json!({"tag": n.to_string()})).collect();
    rules[1] = rules[0].clone();
    assert_warns(with_rules(rules.into()), &["rules[1]: can never match"]);
}

#[test]
fn the_longest_call() {
    assert_eq!(Policy::http().longest_call(), Duration::MAX);
    assert_eq!(load(&json!({"deadline_ms": 9e6})).longest_call().as_secs(), 9000);
    for (mut document, seconds) in [
        (json!({"max_attempts": 1, "max_queue_ms": 7000}), 187),
        (json!({"max_attempts": 1}), 180),
        (json!({"deadline_ms": 200000}), 200),
        (json!({"hints": null, "hint_spread": 1}), 3 * 180 + 2 * 10),
        (
            json!({"hints": null, "rules": null, "max_attempts": 4, "max_wait_ms": 3000}),
            4 * 180 + 1 + 2 + 3,
        ),
        (
            json!({"max_attempts": 1000000, "attempt_timeout_ms": 1e12, "max_wait_ms": 0}),
            10_u64.pow(15),
        ),
    ] {
        document.as_object_mut().unwrap().entry("max_queue_ms").or_insert(0.into());
        assert_eq!(load(&document).longest_call().as_secs(), seconds, "{document}");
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
