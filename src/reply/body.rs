//! Picks the fields that a policy asks about out of a JSON body, in one pass.
//!
//! Whatever was found before a body breaks off still counts.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use crate::text::without_bom;

/// Stands for one JSON pointer of a [`Pointers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldId(usize);

/// The places in a body that a policy asks about, as a tree of their segments.
#[derive(Debug, Default)]
pub(crate) struct Pointers {
    root: Vec<Segment>,
    segments: usize,
}

#[derive(Debug)]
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
        let (mut level, mut id) = (&mut self.root, None);
        for (depth, escaped) in pointer.strip_prefix('/')?.split('/').enumerate() {
            let key = escaped.replace("~1", "/").replace("~0", "~");
            let known = level.iter().position(|segment| segment.key == key);
            let position = known.unwrap_or(level.len());
            if known.is_none() {
                if depth >= Self::MAX_DEPTH || self.segments >= Self::MAX_SEGMENTS {
                    return None;
                }
                let (id, index) = (FieldId(self.segments), key.parse().ok());
                level.push(Segment { id, key, index, children: Vec::new() });
                self.segments += 1;
            }
            id = Some(level[position].id);
            level = &mut level[position].children;
        }
        id
    }

    pub(crate) fn read<'a>(&self, body: &'a [u8], found: &mut Fields<'a>) {
        if body.is_empty() || self.root.is_empty() {
            return;
        }
        let mut json = serde_json::Deserializer::from_slice(without_bom(body));
        // An error only marks the end of what can be read.
        let _ = json.deserialize_any(Pick { id: None, children: &self.root, found });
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

/// The fields that one body has. Of a repeated key, the first counts.
#[derive(Debug, Default)]
pub(crate) struct Fields<'a>(SmallVec<[(FieldId, Scalar<'a>); 4]>);

impl<'a> Fields<'a> {
    pub(crate) fn get(&self, id: FieldId) -> Option<&Scalar<'a>> {
        self.0.iter().find(|(found, _)| *found == id).map(|(_, value)| value)
    }
}

/// Reads one value: records it under `id`, and descends to those `children` that it has.
struct Pick<'p, 'a> {
    id: Option<FieldId>,
    children: &'p [Segment],
    found: &'p mut Fields<'a>,
}

impl<'p, 'a> Pick<'p, 'a> {
    fn record<E>(&mut self, value: Scalar<'a>) -> Result<(), E> {
        if let Some(id) = self.id.filter(|&id| self.found.get(id).is_none()) {
            self.found.0.push((id, value));
        }
        Ok(())
    }

    fn child(&mut self, segment: &'p Segment) -> Pick<'_, 'a> {
        Pick { id: Some(segment.id), children: &segment.children, found: self.found }
    }
}

impl<'a> DeserializeSeed<'a> for Pick<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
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
        while let Some(wanted) = object.next_key_seed(Lookup(self.children))? {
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
            let element = match self.children.iter().find(|child| child.index == Some(index)) {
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
