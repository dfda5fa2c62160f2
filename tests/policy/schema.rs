//! The JSON Schema says what the loader does. The loader's errors list its keys and choices.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use redial::Policy;
use serde_json::{Value, json};

use crate::{load, merged, refusal};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../policies/policy.schema.json")).unwrap()
});

/// It inherits nothing, and has every object of the format.
static SAMPLE: LazyLock<Value> = LazyLock::new(|| {
    let mut sample = merged(&load(&json!({"breaker": {"failures": 1, "open_ms": 1}})));
    sample["rules"] = json!([
        {"action": "retry"},
        {"action": "retry", "body": {"/a": {"contains": "x"}}},
    ]);
    sample
});

/// The sample, with `key` of the object at `pointer` set or removed.
fn sample_with(pointer: &str, key: &str, value: Option<Value>) -> String {
    let mut sample = SAMPLE.clone();
    let object = sample.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
    match value {
        Some(value) => object.insert(key.into(), value),
        None => object.remove(key),
    };
    sample.to_string()
}

/// Each object's schema, and its place in the sample.
fn objects() -> Vec<(String, &'static Value)> {
    let defined = [("/rules/0", "rule"), ("/hints/0", "hint"), ("/rules/1/body/~1a", "test")];
    (SCHEMA["properties"].as_object().unwrap().iter())
        .filter(|(_, schema)| schema["properties"].is_object())
        .map(|(key, schema)| (format!("/{key}"), schema))
        .chain(defined.map(|(pointer, name)| (pointer.into(), &SCHEMA["definitions"][name])))
        .chain([(String::new(), &*SCHEMA)])
        .collect()
}

/// Each key's schema. Of a key that takes one value or a list, that of one value.
fn keys() -> impl Iterator<Item = (String, &'static str, &'static Value)> {
    objects().into_iter().flat_map(|(pointer, object)| {
        object["properties"].as_object().unwrap().iter().map(move |(key, schema)| {
            assert!(schema["description"].is_string(), "{pointer}/{key} has no description");
            let single = schema["anyOf"][0]["$ref"].as_str();
            let schema = single.map_or(schema, |target| SCHEMA.pointer(&target[1..]).unwrap());
            (pointer.clone(), key.as_str(), schema)
        })
    })
}

fn listed<'a>(error: &'a str, after: &str) -> BTreeSet<&'a str> {
    let (_, list) = error.split_once(after).unwrap_or_else(|| panic!("{error}"));
    list.split(", ").take_while(|item| !item.starts_with("found ")).collect()
}

#[test]
fn keys_agree() {
    for (pointer, schema) in objects() {
        let mut sample = SAMPLE.clone();
        *sample.pointer_mut(&pointer).unwrap() = json!({"unheard_of": 1});
        let described = schema["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(listed(&refusal(sample.to_string()), "the keys are "), described.collect());
        assert_eq!(schema["additionalProperties"], false, "{pointer}");
        for key in schema["required"].as_array().into_iter().flatten() {
            assert!(
                refusal(sample_with(&pointer, key.as_str().unwrap(), None)).contains("missing")
            );
        }
    }
}

#[test]
fn choices_and_ranges_agree() {
    let (mut choices, mut ranges) = (0, 0);
    for (pointer, key, schema) in keys() {
        let with = |value: Value| sample_with(&pointer, key, Some(value));
        let Err(error) = Policy::from_json(with(json!(-1))) else { panic!("{key} takes -1") };
        let error = error.to_string();
        if error.contains("one of ") || schema["enum"].is_array() {
            let described = schema["enum"].as_array().unwrap().iter().filter_map(Value::as_str);
            assert_eq!(listed(&error, "one of "), described.collect());
            choices += 1;
        }
        if error.contains(" from ") || schema["minimum"].is_number() {
            let range = format!(" from {} to {},", schema["minimum"], schema["maximum"]);
            assert!(error.contains(&range), "{error}, but the schema says{range}");
            let fraction = json!(schema["minimum"].as_f64().unwrap() + 0.5);
            let is_whole = schema["type"].to_string().contains("integer");
            assert_eq!(Policy::from_json(with(fraction)).is_err(), is_whole, "{key}");
            ranges += 1;
        }
    }
    assert!(choices >= 4 && ranges >= 20, "only {choices} choices and {ranges} ranges were found");
}

#[test]
fn null_is_allowed_in_the_same_places() {
    // Whether one of these may be null depends on its sibling.
    let paired = ["header", "contains", "present"];
    for (pointer, object) in objects() {
        for (key, schema) in object["properties"].as_object().unwrap() {
            let kinds = json!([schema["type"].as_array(), schema["anyOf"][2]["type"]]).to_string();
            let nullable = kinds.contains(r#""null""#)
                || schema["enum"].as_array().is_some_and(|all| all.contains(&Value::Null));
            let loads = Policy::from_json(sample_with(&pointer, key, Some(Value::Null))).is_ok();
            assert!(loads == nullable || paired.contains(&key.as_str()), "{pointer}/{key}");
        }
    }
}
