//! The shapes that a key's value may have: one, one or a list, an object, a map.
//!
//! Serde's own would take a list for a struct, and `untagged` would not say what went wrong.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::error::expected;
use super::kind::Kind;

/// One value of a kind.
pub(super) struct One<K: Kind>(pub K::Output);

/// One value of a kind, or a list of at least one.
pub(super) struct Many<K: Kind>(pub Vec<K::Output>);

/// A struct, written as an object.
pub(super) struct Object<T>(pub T);

/// An object, or a list of them.
pub(super) struct Objects<T>(pub Vec<Object<T>>);

/// An object whose keys are the user's to choose.
pub(super) struct Entries<T>(pub Vec<(String, T)>);

/// It fails only where the key is missing.
fn value<'de, D: Deserializer<'de>>(json: D, allowed: fn() -> String) -> Result<Value, D::Error> {
    Value::deserialize(json)
        .map_err(|error| Error::custom(format!("{error}; expected {}", allowed())))
}

fn read<K: Kind>(value: &Value) -> Result<K::Output, String> {
    K::read(value).ok_or_else(|| expected(&K::allowed(), value))
}

impl<'de, K: Kind> Deserialize<'de> for One<K> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        read::<K>(&value(json, K::allowed)?).map(Self).map_err(Error::custom)
    }
}

impl<'de, K: Kind> Deserialize<'de> for Many<K> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let value = value(json, K::allowed)?;
        let list = value.as_array().filter(|list| !list.is_empty());
        let mut all = Vec::new();
        for item in list.map_or(std::slice::from_ref(&value), Vec::as_slice) {
            all.push(read::<K>(item).map_err(|problem| match list {
                Some(_) => Error::custom(format!("[{}]: {problem}", all.len())),
                None => Error::custom(problem),
            })?);
        }
        Ok(Self(all))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        T::deserialize(OnlyObject(json)).map(Self)
    }
}

/// Offers a struct nothing but an object.
struct OnlyObject<D>(D);

/// Visits an object for a struct with these keys.
struct Keyed<V>(&'static [&'static str], V);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for OnlyObject<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(Keyed(keys, visitor))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Keyed<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with {}", self.0.join(", "))
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<V::Value, A::Error> {
        self.1.visit_map(object)
    }
}

/// The visitor that makes a `T`.
struct Making<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Objects<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Making::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Making<Objects<T>> {
    type Value = Objects<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list of objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Objects<T>, A::Error> {
        Ok(Objects(vec![Object::deserialize(MapAccessDeserializer::new(object))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Objects<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Objects)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Making::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Making<Entries<T>> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Entries<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = object.next_entry()? {
            entries.push(entry);
        }
        Ok(Entries(entries))
    }
}
