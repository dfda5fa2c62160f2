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

/// Stands for one JSON pointer of a [`Pointers`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FieldId(usize);

/// The places in a body that a policy asks about, as a tree of their segments.
#[derive(Debug, Default)]
pub(crate) struct Pointers {
    root: Segment,
    segments: usize,
}

#[derive(Debug, Default)]
struct Segment {
    id: FieldId,
    key: String,
    /// The key as an index into a list.
    index: Option<usize>,
    children: Vec<Segment>,
}

impl Pointers {
    /// Bounds the depth of recursion, and the work for each key of a body.
    pub(crate) const MAX_DEPTH: usize = 32;
    pub(crate) const MAX_SEGMENTS: usize = 1000;

    /// Adds an RFC 6901 pointer. `None` if it is malformed or past a limit.
    pub(crate) fn add(&mut self, pointer: &str) -> Option<FieldId> {
        let (mut level, mut id) = (&mut self.root.children, None);
        for (depth, escaped) in pointer.strip_prefix('/')?.split('/').enumerate() {
            let key = escaped.replace("~1", "/").replace("~0", "~");
            let known = level.iter().position(|segment| segment.key == key);
            let position = known.unwrap_or(level.len());
            if known.is_none() {
                if depth >= Self::MAX_DEPTH || self.segments >= Self::MAX_SEGMENTS {
                    return None;
                }
                self.segments += 1;
                let (id, index) = (FieldId(self.segments), key.parse().ok());
                level.push(Segment { id, key, index, children: Vec::new() });
            }
            id = Some(level[position].id);
            level = &mut level[position].children;
        }
        id
    }

    pub(crate) fn read<'a>(&self, body: &'a [u8], found: &mut Fields<'a>) {
        if body.is_empty() || self.root.children.is_empty() {
            return;
        }
        // An error only marks the end of what can be read, but the lenient reading may get further.
        for lenient in [false, true] {
            let mut json = serde_json::Deserializer::from_slice(without_bom(body));
            let read = json.deserialize_any(Pick { segment: &self.root, found, lenient });
            if !read.is_err_and(|error| error.is_syntax()) {
                break;
            }
        }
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
                let text = serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy);
                Self::Text(text.unwrap_or_default().into())
            }
            b"true" => Self::Bool(true),
            b"false" => Self::Bool(false),
            b"null" => Self::Null,
            _ => json.parse().map_or(Self::Nested, Self::Number),
        }
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: Error>(self, text: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(text).into())
    }
}

/// The fields that one body has. Of a repeated key, the first counts.
#[derive(Debug, Default)]
pub(crate) struct Fields<'a>(SmallVec<[(FieldId, Scalar<'a>); 4]>);

impl<'a> Fields<'a> {
    pub(crate) fn get(&self, id: FieldId) -> Option<&Scalar<'a>> {
        self.0.iter().find(|(found, _)| *found == id).map(|(_, value)| value)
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
        if self.found.get(self.segment.id).is_none() {
            self.found.0.push((self.segment.id, value));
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
        while let Some(wanted) = object.next_key_seed(Lookup(&self.segment.children))? {
            match wanted {
                Some(segment) => object.next_value_seed(self.child(segment))?,
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        self.record(Scalar::Nested)?;
        for index in 0.. {
            let element =
                match self.segment.children.iter().find(|child| child.index == Some(index)) {
                    Some(segment) => list.next_element_seed(self.child(segment))?,
                    None => list.next_element::<IgnoredAny>()?.map(drop),
                };
            if element.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Finds an object's key among the wanted ones. As bytes, since a key need not be valid UTF-8.
struct Lookup<'p>(&'p [Segment]);

impl<'p, 'a> DeserializeSeed<'a> for Lookup<'p> {
    type Value = Option<&'p Segment>;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_bytes(self)
    }
}

impl<'p> Visitor<'_> for Lookup<'p> {
    type Value = Option<&'p Segment>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E: Error>(self, key: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.iter().find(|segment| segment.key.as_bytes() == key))
    }
}
