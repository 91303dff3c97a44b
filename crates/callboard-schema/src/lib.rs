//! JSON Schemas: derived from types, made portable, and used to convert and check values.
//!
//! Server authors use the `callboard` crate. The names here may change in any release.

mod derive;
mod finite;
pub mod form;
mod portable;
mod problems;
mod rules;
mod seen;
mod shape;

pub use derive::Deriver;
pub use finite::all_finite;
pub use portable::{Direction, portable};
pub use problems::{Path, Problems, without_place};
pub use rules::{Conversion, Cost, Rules};
pub use seen::whole;
pub use shape::Shape;

/// Whether a derived schema can be the root of a tool's: an object that is not also a union.
pub fn is_plain_object(schema: &serde_json::Value) -> bool {
    schema["type"] == "object"
        && ["anyOf", "oneOf", "allOf"].iter().all(|k| schema.get(k).is_none())
}
