//! A policy as JSON: parsing it, and merging it over what it extends.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::error::PolicyError;
use super::node::Node;
use crate::base::text::{Printable, json_text};

pub(super) type Keys = Map<String, Value>;

pub(super) const MAX_JSON: usize = 1 << 20;

/// What a rate limit may count.
const UNITS: [&str; 2] = ["requests", "cost"];

pub(super) fn parse(file: &[u8]) -> Result<Value, PolicyError> {
    if file.len() > MAX_JSON {
        return Err(PolicyError::new("", "the policy is over the limit of 1 MiB"));
    }
    let json = json_text(file).map_err(|cause| PolicyError::new("", cause))?;
    let Unique(document) = serde_json::from_slice(json)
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

/// Any JSON with no repeated key. [`Value`] would keep the last, and silently lose a user's rules.
struct Unique(Value);

impl<'a> Deserialize<'a> for Unique {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(UniqueVisitor).map(Self)
    }
}

struct UniqueVisitor;

impl<'a> Visitor<'a> for UniqueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Value, A::Error> {
        let mut keys = Keys::new();
        while let Some(key) = object.next_key::<String>()? {
            if keys.contains_key(&key) {
                return Err(Error::custom(format_args!("`{}` is given twice", Printable(&key))));
            }
            keys.insert(key, object.next_value::<Unique>()?.0);
        }
        Ok(keys.into())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Unique(item)) = list.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }
}
