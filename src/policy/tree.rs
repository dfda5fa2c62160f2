//! Hands a parsed document to the format's serde types, so that an error names its key.
//!
//! serde_json's own deserializer would take a list for a struct, and with `serde_path_to_error`
//! around it, it makes the C library 60 KB larger.

use std::iter::Enumerate;
use std::slice;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, map};

use super::error::{PolicyError, Read, expected};

pub(super) struct Tree<'a>(pub &'a Value);

impl Tree<'_> {
    fn is_not(&self, allowed: &str) -> PolicyError {
        PolicyError::new("", expected(allowed, self.0))
    }
}

impl<'de> Deserializer<'de> for Tree<'_> {
    type Error = PolicyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => visitor.visit_i64(whole),
                None => visitor.visit_f64(number.as_f64().unwrap_or(f64::MAX)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let items = self.0.as_array().ok_or_else(|| self.is_not("a list"))?;
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let object = self.0.as_object().ok_or_else(|| self.is_not(&an_object_with(keys)))?;
        visitor.visit_map(Entries { rest: object.iter(), key: "", value: self.0 })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let name = self.0.as_str().filter(|name| names.contains(name));
        let name = name.ok_or_else(|| self.is_not(&format!("one of {}", names.join(", "))))?;
        visitor.visit_enum(StrDeserializer::new(name))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

fn an_object_with(keys: &[&str]) -> String {
    format!("an object{}{}", if keys.is_empty() { "" } else { " with " }, keys.join(", "))
}

struct Items<'a>(Enumerate<slice::Iter<'a, Value>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = PolicyError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Tree(item)).map(Some).map_err(|error| error.at(index))
    }
}

struct Entries<'a> {
    rest: map::Iter<'a>,
    key: &'a str,
    value: &'a Value,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = PolicyError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        (self.key, self.value) = (key, value);
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        seed.deserialize(Tree(self.value)).map_err(|error| error.inside(self.key))
    }
}
