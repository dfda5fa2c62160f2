//! Policy files of the first release still load, and decide as they did.

use redial::{CallOptions, Decision, Failure, Policy, Reply};
use serde_json::{Value, json};

use crate::{decided, described, load, verdict};

fn released(name: &str) -> Policy {
    Policy::from_json(std::fs::read(format!("tests/fixtures/policies-v1/{name}.json")).unwrap())
        .unwrap()
}

/// Each line has a reply, and what the first release decided on it under each policy. A policy that
/// extends a built-in one is there as that release's `policy show --json` wrote it.
#[test]
fn a_policy_that_inherits_nothing_decides_as_it_did() {
    let lines = include_str!("../fixtures/decisions-v1.jsonl").lines();
    let names = ["expand", "http", "openai-whole", "anthropic-whole", "github-whole", "every-key"];
    let policies = names.map(released);
    assert!(lines.clone().count() > 100);
    for line in lines {
        let case: Value = serde_json::from_str(line).unwrap();
        let headers: Vec<(String, String)> =
            serde_json::from_value(case["headers"].clone()).unwrap();
        let reply = match case["reply"].as_u64() {
            Some(status) => {
                Reply::response(status as u16, &headers, case["body"].as_str().unwrap().as_bytes())
            }
            None => serde_json::from_value::<Failure>(case["reply"].clone()).unwrap().into(),
        };
        let options = CallOptions::new().idempotent(case["idempotent"] == true);
        let found = policies.each_ref().map(|policy| {
            let wait = match decided(policy, options, reply) {
                Decision::Done => None,
                Decision::Retry(retry) => Some(retry.delay()),
                Decision::Stop(stop) => stop.retry_in(),
            };
            let wait = wait.map_or(String::new(), |wait| format!(" {}", wait.as_millis()));
            verdict(policy, options, reply) + &wait
        });
        assert_eq!(Value::from(found.to_vec()), case["decided"], "{line}");
    }
}

#[test]
fn a_policy_that_extends_another_keeps_its_own_rules() {
    for name in ["openai", "anthropic"] {
        assert_eq!(verdict(&released(name), CallOptions::new(), Reply::status(500)), "retry");
    }
    let limited = Reply::response(403, &[("x-ratelimit-remaining", "0")], b"");
    assert_eq!(verdict(&released("github"), CallOptions::new(), limited), "throttle");
}

#[test]
fn a_policy_with_all_the_routes_that_were_allowed_keeps_them() {
    let rules = (0..64).map(|n| json!({"path": format!("/{n}"), "action": "retry"}));
    for name in Policy::builtin_names() {
        let policy = load(&json!({"extends": name, "rules": Vec::from_iter(rules.clone())}));
        let judge = |path| verdict(&policy, described(&policy, "POST", path), Reply::status(400));
        assert_eq!(["/0", "/63", "/64"].map(judge), ["retry", "retry", "rejected"], "{name}");
    }
}
