//! The JSON Schema says what the loader does.

use redial::Policy;
use serde_json::{Value, json};

use crate::{load, merged};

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
        (json!({"backoff": {"jitter": 1}, "rules": null, "tag": null, "learn": null}), true),
        (json!({"rate_limit": [{"cost": 5, "per_ms": 1.5, "burst": 9}]}), true),
        (rule("status", json!([429, "5xx", "500-504"])), true),
        (rule("body", json!({"/a": [null, 1, {"present": true}]})), true),
        (rule("strain", json!(null)), true),
        (json!({"max_atempts": 1}), false),
        (json!({"max_attempts": null}), false),
        (json!({"max_attempts": 1.5}), false),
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

/// Each object of the format: its schema, and where a document that has one keeps it.
fn objects(schema: &Value) -> Vec<(&Value, String)> {
    let lists = [
        ("Rule", "rules"),
        ("Hint", "hints"),
        ("Advertised", "advertised"),
        ("RateLimit", "rate_limit"),
    ];
    let items = lists.map(|(name, key)| (&schema["definitions"][name], format!("/{key}/0")));
    let parts = schema["properties"].as_object().unwrap().iter();
    let parts = parts.filter(|(_, part)| part["properties"].is_object());
    let parts = parts.map(|(key, part)| (part, format!("/{key}")));
    parts.chain(items).chain([(schema, String::new())]).collect()
}

/// The schema is written by hand, so each key, bound and word of it is tried on the loader.
#[test]
fn it_has_the_loaders_keys_and_bounds_and_the_manual_names_them() {
    let (schema, manual) = (schema(), include_str!("../../docs/policies.md"));
    let mut whole = merged(&load(&json!({
        "breaker": {"failures": 1, "open_ms": 1}, "cost": {"chars_per_unit": 1},
        "rate_limit": [{"requests": 1, "per_ms": 1}]
    })));
    whole["rules"] = json!([{"status": 500, "action": "retry"}]);
    for (object, place) in objects(&schema) {
        let refusal = |key: &str, value: Value| {
            let mut document = whole.clone();
            document.pointer_mut(&place).unwrap()[key] = value;
            let error = Policy::from_json(document.to_string()).err();
            error.filter(|error| error.key().unwrap().contains(key)).map(|error| error.to_string())
        };
        let keys = object["properties"].as_object().unwrap();
        let unknown = refusal("odd", json!(1)).unwrap();
        let mut known = Vec::from_iter(unknown.split_once("the keys are ").unwrap().1.split(", "));
        known.sort_unstable();
        assert_eq!(known, Vec::from_iter(keys.keys()));
        for (key, part) in keys {
            assert!(part["description"].is_string(), "{key} has no description");
            let is_named =
                manual.contains(&format!("{key}`")) || manual.contains(&format!("`{key}."));
            assert!(is_named, "{key} is not in the manual");
            let allowed = refusal(key, json!([[]])).unwrap_or_else(|| panic!("{key} is not read"));
            if let Some(words) = part["enum"].as_array() {
                let words = Vec::from_iter(words.iter().filter_map(Value::as_str)).join(", ");
                assert!(allowed.contains(&format!("one of {words}, found")), "{allowed}");
            }
            if let Some(max) = part.get("maximum") {
                let bounds = format!("from {} to {max},", part["minimum"]);
                assert!(allowed.contains(&bounds), "{allowed}");
            }
        }
    }
}
