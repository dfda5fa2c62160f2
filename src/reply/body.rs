//! Picks the fields that a policy asks about out of a JSON body, skipping the rest.
//!
//! Whatever was found before a body breaks off still counts.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::base::text::without_bom;

/// The most of a body that redial looks at or keeps: 64 KiB. A driver need not read more to decide.
pub const MAX_BODY: usize = 64 * 1024;

/// In a pointer, any element of a list.
const ANY: &str = "*";

/// Stands for one JSON pointer of a [`Pointers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldId {
    index: u16,
    /// It has a `*`, so it may name many values.
    pub is_many: bool,
}

/// The places in a body that a policy asks about, as a tree of their segments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pointers {
    known: Vec<(String, FieldId)>,
    root: Segment,
    segments: usize,
}

/// One whose key is an index also holds all that its `*` sibling does, so that each value of a body
/// has one segment.
#[derive(Clone, Debug, Default)]
struct Segment {
    /// The pointers that end here.
    ids: Vec<FieldId>,
    key: String,
    /// The key as an index into a list.
    index: Option<usize>,
    children: Vec<Segment>,
}

impl Pointers {
    /// Bounds the depth of recursion, and the work for each key of a body.
    const MAX_DEPTH: usize = 32;
    const MAX_SEGMENTS: usize = 2000;
    pub(crate) const ALLOWED: &str =
        "a JSON pointer, such as /error/code, at most 32 deep and among at most 2000 fields";

    pub(crate) fn find(&self, pointer: &str) -> Option<FieldId> {
        self.known.iter().find(|(known, _)| known == pointer).map(|(_, id)| *id)
    }

    /// Adds a new RFC 6901 pointer. `None` if it is malformed or past a limit.
    pub(crate) fn add(&mut self, pointer: &str) -> Option<FieldId> {
        let keys = pointer.strip_prefix('/')?.split('/').take(Self::MAX_DEPTH + 1);
        let keys: Vec<_> = keys.map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
        (keys.len() <= Self::MAX_DEPTH && self.known.len() < Self::MAX_SEGMENTS).then_some(())?;
        let is_many = keys.iter().any(|key| key == ANY);
        let id = FieldId { index: self.known.len() as u16, is_many };
        self.root.add(&keys, id, &mut self.segments)?;
        self.known.push((pointer.into(), id));
        Some(id)
    }

    /// Whether the body starts with a whole JSON value.
    pub(crate) fn read<'a>(&self, body: &'a [u8], found: &mut Fields<'a>) -> bool {
        !body.is_empty()
            && !self.root.children.is_empty()
            && self.root.read(without_bom(body), found)
    }

    /// Reads one member of the body's object, if a pointer leads into it. `value` may go on past it.
    pub(crate) fn read_member<'a>(&self, key: &[u8], value: &'a [u8], found: &mut Fields<'a>) {
        if let Some(segment) = self.root.child(key) {
            segment.read(value, found);
        }
    }
}

impl Segment {
    fn read<'a>(&self, json: &'a [u8], found: &mut Fields<'a>) -> bool {
        let before = found.0.len();
        let mut pick = |lenient| {
            found.0.truncate(before);
            Pick { segment: self, found, lenient }
                .deserialize(&mut serde_json::Deserializer::from_slice(json))
        };
        // An error only marks the end of what can be read, but the lenient reading may get further.
        pick(false).map_or_else(|error| error.is_syntax() && pick(true).is_ok(), |()| true)
    }

    fn add(&mut self, keys: &[String], id: FieldId, segments: &mut usize) -> Option<()> {
        let Some((key, rest)) = keys.split_first() else {
            self.ids.push(id);
            return Some(());
        };
        if self.child(key.as_bytes()).is_none() {
            let index = key.parse().ok();
            let like = self.child(ANY.as_bytes()).filter(|_| index.is_some());
            let child = Self { key: key.clone(), index, ..like.cloned().unwrap_or_default() };
            *segments += child.size();
            (*segments <= Pointers::MAX_SEGMENTS).then_some(())?;
            self.children.push(child);
        }
        let is_named =
            |child: &&mut Self| child.key == *key || (key == ANY && child.index.is_some());
        self.children.iter_mut().filter(is_named).try_for_each(|it| it.add(rest, id, segments))
    }

    fn child(&self, key: &[u8]) -> Option<&Self> {
        self.children.iter().find(|child| child.key.as_bytes() == key)
    }

    fn size(&self) -> usize {
        1 + self.children.iter().map(Self::size).sum::<usize>()
    }
}

/// A field's value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Number(f64),
    Text(Cow<'a, str>),
    /// An object or a list.
    Nested,
}

impl<'a> Scalar<'a> {
    /// From valid JSON. Read the usual way, half a surrogate pair (which JavaScript writes when it
    /// cuts a message short) or a huge number would be an error, and hide the fields after it.
    fn from_json(json: &'a str) -> Self {
        match json.as_bytes() {
            [b'"', ..] => {
                let lossy = Bytes(|text: &[u8]| String::from_utf8_lossy(text).into_owned());
                let text = lossy.deserialize(&mut serde_json::Deserializer::from_str(json));
                Self::Text(text.unwrap_or_default().into())
            }
            b"true" => Self::Bool(true),
            b"false" => Self::Bool(false),
            b"null" => Self::Null,
            _ => json.parse().map_or(Self::Nested, Self::Number),
        }
    }
}

/// The fields that one body has. Of a repeated key, the first counts.
#[derive(Debug, Default)]
pub(crate) struct Fields<'a>(SmallVec<[(FieldId, Scalar<'a>); 4]>);

impl<'a> Fields<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, id: FieldId) -> Option<&Scalar<'a>> {
        self.0.iter().find(|(found, _)| *found == id).map(|(_, value)| value)
    }

    /// Each value that the pointer names: at most one, unless it has a `*`.
    pub(crate) fn all(&self, id: FieldId) -> impl Iterator<Item = &Scalar<'a>> {
        let all = self.0.iter().filter(move |(found, _)| *found == id).map(|(_, value)| value);
        all.take(if id.is_many { usize::MAX } else { 1 })
    }
}

/// Reads one value, and descends to those of its children that are wanted.
struct Pick<'p, 'a> {
    segment: &'p Segment,
    found: &'p mut Fields<'a>,
    /// Read values by [`Scalar::from_json`], which scans each three times.
    lenient: bool,
}

impl<'p, 'a> Pick<'p, 'a> {
    fn record<E>(&mut self, value: Scalar<'a>) -> Result<(), E> {
        for &id in &self.segment.ids {
            self.found.0.push((id, value.clone()));
        }
        Ok(())
    }

    fn child(&mut self, segment: &'p Segment) -> Pick<'_, 'a> {
        Pick { segment, found: self.found, lenient: self.lenient }
    }
}

impl<'a> DeserializeSeed<'a> for Pick<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(mut self, json: D) -> Result<(), D::Error> {
        if self.lenient && self.segment.children.is_empty() {
            return self.record(Scalar::from_json(<&RawValue>::deserialize(json)?.get()));
        }
        json.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Pick<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(mut self) -> Result<(), E> {
        self.record(Scalar::Null)
    }

    fn visit_bool<E: Error>(mut self, value: bool) -> Result<(), E> {
        self.record(Scalar::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: Error>(mut self, value: f64) -> Result<(), E> {
        self.record(Scalar::Number(value))
    }

    fn visit_borrowed_str<E: Error>(mut self, value: &'a str) -> Result<(), E> {
        self.record(Scalar::Text(value.into()))
    }

    fn visit_str<E: Error>(mut self, value: &str) -> Result<(), E> {
        self.record(Scalar::Text(value.to_owned().into()))
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<(), A::Error> {
        self.record(Scalar::Nested)?;
        while let Some(wanted) =
            object.next_key_seed(Bytes(|key: &[u8]| self.segment.child(key)))?
        {
            match wanted {
                Some(segment) => object.next_value_seed(self.child(segment))?,
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        self.record(Scalar::Nested)?;
        let any = self.segment.child(ANY.as_bytes());
        for index in 0.. {
            let wanted = self.segment.children.iter().find(|child| child.index == Some(index));
            let element = match wanted.or(any) {
                Some(segment) => list.next_element_seed(self.child(segment))?,
                None => list.next_element::<IgnoredAny>()?.map(drop),
            };
            let Some(()) = element else { break };
        }
        Ok(())
    }
}

/// Gives a string to a function as bytes, since it need not be valid UTF-8.
struct Bytes<F>(F);

impl<'a, T, F: FnOnce(&[u8]) -> T> DeserializeSeed<'a> for Bytes<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<T, D::Error> {
        json.deserialize_bytes(self)
    }
}

impl<T, F: FnOnce(&[u8]) -> T> Visitor<'_> for Bytes<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: Error>(self, text: &[u8]) -> Result<T, E> {
        Ok(self.0(text))
    }
}
