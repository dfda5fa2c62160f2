//! The JSON Schema says what the loader does.

use redial::Policy;
use serde_json::{Value, json};

use crate::merged;

fn schema() -> Value {
    serde_json::from_str(&Policy::json_schema()).unwrap()
}

fn allows(document: &Value) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:policy", schema()).unwrap();
    let compiled = compiler.compile("urn:policy", &mut schemas).unwrap();
    schemas.validate(document, compiled).is_ok()
}

#[test]
fn every_policy_in_the_repository_meets_it() {
    for folder in ["policies", "examples/policies", "tests/fixtures/policies-v1"] {
        for path in std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
            let json = std::fs::read(&path).unwrap();
            assert!(allows(&serde_json::from_slice(&json).unwrap()), "{path:?}");
            assert!(allows(&merged(&Policy::from_json(json).unwrap())), "{path:?}, merged");
        }
    }
}

#[test]
fn it_agrees_with_the_loader() {
    let rule = |key: &str, value| json!({"rules": [{"action": "retry", key: value}]});
    for (document, is_valid) in [
        (json!({}), true),
        (json!({"backoff": {"jitter": 1}, "rules": null, "tag": null, "learn": null}), true),
        (json!({"rate_limit": [{"cost": 5, "per_ms": 1.5, "burst": 9}]}), true),
        (rule("status", json!([429, "5xx", "500-504"])), true),
        (rule("body", json!({"/a": [null, 1, {"present": true}]})), true),
        (rule("strain", json!(null)), true),
        (json!({"max_atempts": 1}), false),
        (json!({"max_attempts": null}), false),
        (json!({"max_attempts": 1.5}), false),
        (json!({"backoff": {"jitter": 2}}), false),
        (json!({"backoff": [1, 2, 3, 0]}), false),
        (json!({"rules": [{"status": 429}]}), false),
        (json!({"hints": [{"header": "x"}]}), false),
        (json!({"advertised": [{"headers": {"x": "left"}}]}), false),
        (rule("status", json!([])), false),
        (rule("status", json!("1xx")), false),
        (rule("failure", json!("timeout")), false),
        (rule("tag", json!(true)), false),
        (rule("path", json!("a")), false),
    ] {
        let loads = Policy::from_json(document.to_string()).is_ok();
        assert_eq!((allows(&document), loads), (is_valid, is_valid), "{document}");
    }
}

#[test]
fn every_key_is_described_there_and_in_the_manual() {
    let (schema, manual) = (schema(), include_str!("../../docs/policies.md"));
    let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = Vec::from_iter(objects.filter_map(|it| it["properties"].as_object()).flatten());
    for (key, part) in &keys {
        assert!(part["description"].is_string(), "{key} has no description");
        let is_named = manual.contains(&format!("{key}`")) || manual.contains(&format!("`{key}."));
        assert!(is_named, "{key} is not in the manual");
    }
    assert!(keys.len() > 80);
}
