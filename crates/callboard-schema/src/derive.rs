//! Schemas from Rust types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use crate::Direction;

/// Derives the parts of one schema. Only recursive types become references.
pub struct Deriver(SchemaGenerator);

impl Deriver {
    pub fn new(direction: Direction) -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        Self(SchemaGenerator::new(match direction {
            Direction::Input => settings.for_deserialize(),
            Direction::Output => settings.for_serialize(),
        }))
    }

    /// The whole schema of one type.
    pub fn root<T: JsonSchema>(direction: Direction) -> Value {
        let mut deriver = Self::new(direction);
        let root = deriver.part::<T>();
        deriver.finish(root)
    }

    /// A type's schema, always as an object so that keywords can be added.
    pub fn part<T: JsonSchema>(&mut self) -> Value {
        let mut schema = self.0.subschema_for::<T>();
        schema.ensure_object();
        schema.to_value()
    }

    /// Adds to `root` the definitions that its parts refer to.
    pub fn finish(mut self, mut root: Value) -> Value {
        let definitions = self.0.take_definitions(false);
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        root
    }
}
