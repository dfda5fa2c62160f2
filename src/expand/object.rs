//! Reads a JSON object one field at a time, so that a changed or damaged field loses no other.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::text::without_bom;
use crate::reply::MAX_BODY;

/// As much of a body as counts, with U+FFFD for what is not UTF-8.
pub(crate) fn text(body: &[u8]) -> String {
    String::from_utf8_lossy(without_bom(&body[..body.len().min(MAX_BODY)])).into_owned()
}

#[derive(Clone, Copy)]
pub(crate) struct Object<'a>(pub &'a str);

impl<'a> Object<'a> {
    /// The fields that end before the text breaks off, in their order.
    fn fields(self) -> Vec<(String, &'a RawValue)> {
        // A number at the very end may have lost digits.
        let text = self.0.trim_end_matches(|c: char| c.is_ascii_digit());
        let mut fields = Vec::new();
        // An error only marks the end of what can be read.
        let _ = serde_json::Deserializer::from_str(text).deserialize_map(Collect(&mut fields));
        fields
    }

    /// The first field of this name, if it is a `T`.
    pub(super) fn get<T: DeserializeOwned>(self, name: &str) -> Option<T> {
        let (_, value) = self.fields().into_iter().find(|(key, _)| key == name)?;
        serde_json::from_str(value.get()).ok()
    }

    /// A whole number, however it is written: `150000`, `150000.0` or `1.5e5`.
    pub(super) fn count<T: TryFrom<u64>>(self, name: &str) -> Option<T> {
        let number = self.get::<f64>(name)?;
        let whole = number as u64;
        (whole as f64 == number).then(|| whole.try_into().ok())?
    }

    /// A string, or the `message` of an object.
    pub(super) fn message(self, name: &str) -> Option<String> {
        let value = self.get::<serde_json::Value>(name)?;
        value.get("message").unwrap_or(&value).as_str().map(Into::into)
    }

    /// All that [`get`](Self::get) can read, as an object that any JSON parser takes.
    #[cfg(feature = "capi")]
    pub(crate) fn mended(self) -> serde_json::Value {
        // In reverse, so that the first of a repeated name is kept.
        let fields = self.fields().into_iter().rev();
        let read = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_default();
        serde_json::Value::Object(fields.map(|(name, json)| (name, read(json))).collect())
    }
}

struct Collect<'v, 'a>(&'v mut Vec<(String, &'a RawValue)>);

impl<'a> Visitor<'a> for Collect<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        // A raw value takes no stack, however deep it is.
        while let Some(field) = object.next_entry()? {
            self.0.push(field);
        }
        Ok(())
    }
}
