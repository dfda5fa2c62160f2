//! The shapes that a key's value may have: one, one or a list, or a map.
//!
//! Serde's `untagged` would not say what went wrong.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::document::Unique;
use super::error::expected;
use super::kind::Kind;

/// One value of a kind.
pub(super) struct One<K: Kind>(pub K::Output);

/// One value of a kind, or a list of at least one.
pub(super) struct Many<K: Kind>(pub Vec<K::Output>);

/// An object, or a list of them.
pub(super) struct Objects<T>(pub Vec<T>);

/// An object whose keys are the user's to choose.
pub(super) struct Entries<T>(pub Vec<(String, T)>);

/// Reads the value or, if `many`, each item of a list. `take` says whether one is `allowed`. This is
/// not generic over the kind, so that its code is there only once.
fn read<'de, D: Deserializer<'de>>(
    json: D,
    many: bool,
    allowed: fn() -> String,
    take: &mut dyn FnMut(&Value) -> bool,
) -> Result<(), D::Error> {
    let refuse =
        |place: &str, found| Error::custom(format!("{place}{}", expected(&allowed(), found)));
    let Unique(value) = Unique::deserialize(json)
        .map_err(|missing| Error::custom(format!("{missing}; expected {}", allowed())))?;
    match value.as_array().filter(|list| many && !list.is_empty()) {
        Some(list) => (list.iter().position(|item| !take(item)))
            .map_or(Ok(()), |index| Err(refuse(&format!("[{index}]: "), &list[index]))),
        None if take(&value) => Ok(()),
        None => Err(refuse("", &value)),
    }
}

impl<'de, K: Kind> Deserialize<'de> for One<K> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut one = None;
        read(json, false, K::allowed, &mut |value| {
            one = K::read(value);
            one.is_some()
        })?;
        Ok(Self(one.expect("a value that was allowed has been taken")))
    }
}

impl<'de, K: Kind> Deserialize<'de> for Many<K> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut all = Vec::new();
        read(json, true, K::allowed, &mut |value| K::read(value).map(|it| all.push(it)).is_some())?;
        Ok(Self(all))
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
        Ok(Objects(vec![T::deserialize(MapAccessDeserializer::new(object))?]))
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
