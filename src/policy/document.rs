//! A policy as JSON: parsing it, and merging in what it extends.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::field::{Field, PolicyError};
use crate::Policy;
use crate::base::text::{Printable, json_text};

/// The first is the default.
pub(super) const BUILTIN: [(&str, &str); 5] = [
    ("expand", include_str!("../../policies/expand.json")),
    ("http", include_str!("../../policies/http.json")),
    ("openai", include_str!("../../policies/openai.json")),
    ("anthropic", include_str!("../../policies/anthropic.json")),
    ("github", include_str!("../../policies/github.json")),
];

pub(super) fn builtin(name: &str) -> Result<Value, PolicyError> {
    parse(Field::new("policy name", &name.into()).choice(&BUILTIN)?.as_bytes())
}

pub(super) fn parse(file: &[u8]) -> Result<Value, PolicyError> {
    if file.len() > Policy::MAX_JSON {
        return Err(PolicyError::new("", "the policy is over the limit of 1 MiB"));
    }
    let json = json_text(file).map_err(|cause| PolicyError::new("", cause))?;
    let invalid =
        |error| PolicyError::new("", format_args!("the policy is not valid JSON: {error}"));
    serde_json::from_slice::<UniqueKeys>(json).map_err(invalid)?;
    serde_json::from_slice(json).map_err(invalid)
}

/// Merges a document over the built-in policy that it extends.
pub(super) fn inherit(own: Value) -> Result<Value, PolicyError> {
    let Value::Object(mut own) = own else {
        return Err(Field::new("", &own).expected("a policy, which is a JSON object"));
    };
    let parent = match own.insert("extends".into(), Value::Null) {
        None => BUILTIN[0].1,
        Some(Value::Null) => return Ok(own.into()),
        Some(name) => Field::new("extends", &name).choice(&BUILTIN)?,
    };
    let mut merged = inherit(parse(parent.as_bytes())?)?;
    if let (Some(Value::Array(rules)), Value::Array(inherited)) =
        (own.get_mut("rules"), &merged["rules"])
    {
        rules.extend_from_slice(inherited);
    }
    if let Value::Object(parent) = &mut merged {
        parent.remove("description");
        merge(parent, own);
    }
    Ok(merged)
}

pub(super) fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(over)) => merge(base, over),
            (slot, value) => *slot = value,
        }
    }
}

/// Any JSON with no repeated key. [`Value`] would keep the last, and silently lose a user's rules.
struct UniqueKeys;

impl<'a> Deserialize<'a> for UniqueKeys {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Self)
    }
}

impl<'a> Visitor<'a> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self, A::Error> {
        let mut seen = BTreeSet::new();
        while let Some(key) = object.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(Error::custom(format_args!("`{}` is given twice", Printable(&key))));
            }
            object.next_value::<Self>()?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}
