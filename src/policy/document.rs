//! A policy as JSON: parsing it, and merging it over what it extends.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Policy;
use super::error::{PolicyError, Read, expected};
use crate::base::text::{Printable, json_text};

pub(super) type Keys = Map<String, Value>;

/// What a rate limit may count.
const UNITS: [&str; 2] = ["requests", "cost"];

pub(super) fn parse(file: &[u8]) -> Read<Keys> {
    if file.len() > Policy::MAX_JSON {
        return Err(PolicyError::new("", "the policy is over the limit of 1 MiB"));
    }
    let json = json_text(file).map_err(|cause| PolicyError::new("", cause))?;
    let Unique(value) = serde_json::from_slice(json)
        .map_err(|error| PolicyError::new("", format!("the policy is not valid JSON: {error}")))?;
    match value {
        Value::Object(keys) => Ok(keys),
        other => Err(PolicyError::new("", expected("a policy, which is a JSON object", &other))),
    }
}

/// Puts one key of a document over the keys that it inherits.
pub(super) fn inherit(inherited: &mut Keys, key: &str, mut own: Value) {
    match (key, &mut own, inherited.get_mut(key)) {
        ("rules" | "advertised", Value::Array(own), Some(Value::Array(rest))) => own.append(rest),
        // A limit counts one thing, so naming either replaces the other.
        ("rate_limit", Value::Object(own), Some(Value::Object(limit)))
            if UNITS.iter().any(|&unit| own.get(unit).is_some_and(Value::is_number)) =>
        {
            let counts = limit.iter_mut().filter(|(key, _)| UNITS.contains(&key.as_str()));
            counts.for_each(|(_, count)| *count = Value::Null);
        }
        _ => {}
    }
    merge(inherited, key, own);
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
pub(super) struct Unique(pub Value);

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
