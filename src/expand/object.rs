//! Reads a JSON object one field at a time, so that a changed or damaged field loses no other.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};

#[derive(Clone, Copy)]
pub(super) struct Object<'a>(pub &'a str);

impl Object<'_> {
    /// The first field of this name, if it is a `T` and ends before the text breaks off.
    pub(super) fn get<T: DeserializeOwned>(self, name: &str) -> Option<T> {
        let mut found = None;
        // An error only marks the end of what can be read.
        let _ = serde_json::Deserializer::from_str(self.0)
            .deserialize_map(Find { name, found: &mut found });
        found
    }

    /// A whole number, however it is written: `150000`, `150000.0` or `1.5e5`.
    pub(super) fn count<T: TryFrom<u64>>(self, name: &str) -> Option<T> {
        let number = self.get::<f64>(name)?;
        let whole = number as u64;
        (whole as f64 == number).then(|| whole.try_into().ok())?
    }
}

struct Find<'a, T> {
    name: &'a str,
    found: &'a mut Option<T>,
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Find<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            if key == self.name {
                *self.found = Some(object.next_value()?);
                break;
            }
            // Skipping takes no stack, however deep the value is.
            object.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
