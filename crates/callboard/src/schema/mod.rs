//! JSON Schemas: derived from types, made portable, and used to convert and check values.

mod convert;
mod derive;
mod describe;
mod finite;
pub(crate) mod form;
mod portable;
mod problems;
mod rewrite;
mod rules;
mod seen;
mod shape;
mod unions;

pub(crate) use convert::{Conversion, Cost};
pub(crate) use derive::Deriver;
pub(crate) use finite::all_finite;
pub(crate) use portable::{Direction, portable};
pub(crate) use problems::{Path, Problems, without_place};
pub(crate) use rules::Rules;
pub(crate) use seen::whole;
pub(crate) use shape::Shape;

/// Whether a derived schema can be the root of a tool's: an object that is not also a union.
pub(crate) fn is_plain_object(schema: &serde_json::Value) -> bool {
    schema["type"] == "object"
        && ["anyOf", "oneOf", "allOf"].iter().all(|k| schema.get(k).is_none())
}
