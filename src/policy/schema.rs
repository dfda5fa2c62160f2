//! The JSON Schema of a policy document, from the types of the format.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::Policy;
use super::format::Document;
use super::kind::Kind;
use super::shape::{Entries, Many, Objects, One};

impl Policy {
    /// The JSON Schema of a policy document, for editors.
    ///
    /// It describes a document before inheritance, so it misses a key that nothing supplies.
    ///
    /// ```
    /// assert!(redial::Policy::json_schema().contains("max_attempts"));
    /// ```
    pub fn json_schema() -> String {
        let generator = SchemaSettings::draft07().into_generator();
        let mut schema = generator.into_root_schema_for::<Document>().to_value();
        schema["title"] = "redial policy".into();
        for (name, part) in schema["definitions"].as_object_mut().into_iter().flatten() {
            if !matches!(name.as_str(), "Rule" | "Hint") {
                part.as_object_mut().and_then(|part| part.remove("required"));
            }
        }
        schema.as_object_mut().and_then(|root| root.remove("required"));
        format!("{schema:#}")
    }
}

/// A shape has no name in the schema: it is written out where it is used.
macro_rules! inline {
    ($shape:ident<$inner:ident: $bound:ident>, $schema:expr) => {
        impl<$inner: $bound> JsonSchema for $shape<$inner> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let schema: fn(&mut SchemaGenerator) -> Schema = $schema;
                schema(generator)
            }
        }
    };
}

inline!(One<K: Kind>, |_| Schema::try_from(K::schema()).unwrap_or_default());
inline!(Many<K: Kind>, |_| {
    json_schema!({"anyOf": [K::schema(), {"type": "array", "items": K::schema(), "minItems": 1}]})
});
inline!(Objects<T: JsonSchema>, |generator| {
    let one = generator.subschema_for::<T>();
    json_schema!({"anyOf": [one, {"type": "array", "items": one}]})
});
inline!(Entries<T: JsonSchema>, |generator| {
    json_schema!({"type": "object", "additionalProperties": generator.subschema_for::<T>()})
});
