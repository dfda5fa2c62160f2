//! A policy as JSON: parsing it, and merging it over what it extends.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error;
use serde_json::{Map, Value};

use super::error::PolicyError;
use super::node::Node;
use crate::base::text::{Printable, json_text};
use crate::reply::strings::strings;

pub(super) type Keys = Map<String, Value>;

pub(super) const MAX_JSON: usize = 1 << 20;

/// What a rate limit may count.
const UNITS: [&str; 2] = ["requests", "cost"];

pub(super) fn parse(file: &[u8]) -> Result<Value, PolicyError> {
    if file.len() > MAX_JSON {
        return Err(PolicyError::new("", "the policy is over the limit of 1 MiB"));
    }
    let json = json_text(file).map_err(|cause| PolicyError::new("", cause))?;
    let document: Value = serde_json::from_slice(json)
        .and_then(|document| refuse_repeated_keys(json).map(|()| document))
        .map_err(|error| PolicyError::new("", &format!("the policy is not valid JSON: {error}")))?;
    if !document.is_object() {
        return Err(Node::root(&document).expected("a policy, which is a JSON object"));
    }
    Ok(document)
}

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

/// Of a repeated key in this valid JSON, [`Value`] keeps the last, and would silently lose a user's rules.
fn refuse_repeated_keys(json: &[u8]) -> serde_json::Result<()> {
    let mut keys_by_depth = BTreeMap::<usize, BTreeSet<String>>::new();
    for key in strings(json).filter(|string| string.value.is_some()) {
        let opening_quote = key.raw.as_ptr().addr() - json.as_ptr().addr() - 1;
        let (before, rest) = json.split_at(opening_quote);
        let keys = keys_by_depth.entry(key.depth).or_default();
        if before.trim_ascii_end().ends_with(b"{") {
            keys.clear();
        }
        if let Some(name) = keys.replace(serde_json::from_slice(&rest[..key.raw.len() + 2])?) {
            let (name, line) = (Printable(&name), before.split(|&byte| byte == b'\n').count());
            return Err(Error::custom(format_args!("`{name}` is given twice at line {line}")));
        }
    }
    Ok(())
}
