//! Merges a policy's JSON over what it extends.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

pub(super) type Keys = Map<String, Value>;

/// What a rate limit may count.
const UNITS: [&str; 2] = ["requests", "cost"];

/// Puts a document's `own` keys over those that it inherits.
pub(super) fn inherit(mut keys: Keys, own: &Value) -> Keys {
    keys.remove("description");
    for (key, value) in own.as_object().into_iter().flatten() {
        let mut value = value.clone();
        match (key.as_str(), &mut value, keys.get_mut(key)) {
            ("rules" | "advertised", Value::Array(own), Some(Value::Array(rest))) => {
                own.append(rest)
            }
            ("hints", Value::Array(own), Some(Value::Array(rest))) => {
                let places: BTreeSet<_> = own.iter().filter_map(hint_place).collect();
                rest.retain(|source| hint_place(source).is_none_or(|it| !places.contains(&it)));
                own.append(rest);
            }
            // A limit counts one thing, so naming either replaces the other.
            ("rate_limit", Value::Object(own), Some(Value::Object(limit)))
                if UNITS.iter().any(|&unit| own.get(unit).is_some_and(Value::is_number)) =>
            {
                let counts = limit.iter_mut().filter(|(key, _)| UNITS.contains(&key.as_str()));
                counts.for_each(|(_, count)| *count = Value::Null);
            }
            _ => {}
        }
        merge(&mut keys, key, value);
    }
    keys.insert("extends".into(), Value::Null);
    keys
}

/// The header or the pointer that a hint source names.
fn hint_place(source: &Value) -> Option<String> {
    let header = source["header"].as_str().map(str::to_ascii_lowercase);
    header.or(source["body"].as_str().map(String::from))
}

/// Objects merge key by key, and all else replaces.
pub(super) fn merge(base: &mut Keys, key: &str, over: Value) {
    match (base.entry(key).or_insert(Value::Null), over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base, &key, value));
        }
        (slot, over) => *slot = over,
    }
}
