//! A whole schema, compiled, and the checks that callers make with it.

mod convert;
mod describe;
mod rewrite;
mod unions;

use std::borrow::Cow;
use std::collections::HashMap;

use callboard_protocol::Outline;
use serde_json::Value;

use crate::{Path, Problems, Shape};
use convert::Walk;
pub use convert::{Conversion, Cost};

/// The rules of one schema.
#[derive(Debug, Default)]
pub struct Rules {
    root: Shape,
    /// By the reference that points to them.
    definitions: HashMap<String, Shape>,
    /// A hand-written schema may use all of JSON Schema, so a full validator has the last word.
    validator: Option<Box<dyn Validator>>,
}

/// Some JSON after its check.
pub struct Checked<'a> {
    /// Converted, as far as it could be.
    pub json: Cow<'a, str>,
    pub problems: Problems,
    pub cost: Cost,
}

/// A trait, so that a program with no hand-written schema links none of the validator.
trait Validator: std::fmt::Debug + Send + Sync {
    /// The problems that stand, given those that the shapes found.
    fn judge(&self, value: &Value, found: Problems) -> Problems;
}

impl Rules {
    /// Compiles a schema that schemars made.
    pub fn derived(schema: &Value) -> Result<Self, String> {
        let mut unusable = Vec::new();
        let rules = Self::compile(schema, &mut unusable);
        unusable.into_iter().next().map_or(Ok(rules), Err)
    }

    /// Compiles any JSON Schema. References outside it are refused, never fetched.
    #[cfg(feature = "json-schema")]
    pub fn hand_written(schema: &Value) -> Result<Self, String> {
        let validator = jsonschema::options()
            .offline()
            .with_pattern_options(jsonschema::PatternOptions::regex())
            .build(schema)
            .map_err(|error| format!("the schema is invalid: {error}"))?;
        Ok(Self { validator: Some(Box::new(validator)), ..Self::compile(schema, &mut Vec::new()) })
    }

    fn compile(schema: &Value, unusable: &mut Vec<String>) -> Self {
        let mut rules = Self { root: Shape::compile(schema, unusable), ..Self::default() };
        for section in ["$defs", "definitions"] {
            for (name, definition) in schema[section].as_object().into_iter().flatten() {
                let reference = format!("#/{section}/{name}");
                rules.definitions.insert(reference, Shape::compile(definition, unusable));
            }
        }
        rules
    }

    pub fn root(&self) -> &Shape {
        &self.root
    }

    pub(crate) fn target_of(&self, shape: &Shape) -> Option<&Shape> {
        match shape.reference.as_deref()? {
            "#" => Some(&self.root),
            reference => self.definitions.get(reference),
        }
    }

    /// Whether the schema promises more than its Rust type does.
    pub fn has_limits(&self) -> bool {
        self.definitions.values().chain([&self.root]).any(Shape::has_limits)
    }

    /// Checks and converts one part of a value.
    pub fn check_part<'a>(
        &self,
        shape: &Shape,
        json: &'a str,
        path: &Path<'_>,
        conversion: Conversion,
    ) -> Checked<'a> {
        let mut walk = Walk::new(self, conversion, json.len());
        let new = walk.check(shape, Outline::new(json).root(), path);
        Checked {
            json: new.map_or(json.into(), Cow::Owned),
            problems: walk.problems,
            cost: walk.cost,
        }
    }

    /// Checks and converts a whole value. For a hand-written schema, [`judge`](Self::judge) follows.
    pub fn check<'a>(&self, json: &'a str, conversion: Conversion) -> Checked<'a> {
        self.check_part(&self.root, json, &Path::Root, conversion)
    }

    pub fn is_hand_written(&self) -> bool {
        self.validator.is_some()
    }

    /// The problems that stand, given those that [`check`](Self::check) found.
    pub fn judge(&self, value: &Value, found: Problems) -> Problems {
        match &self.validator {
            Some(validator) => validator.judge(value, found),
            None => found,
        }
    }
}

#[cfg(feature = "json-schema")]
impl Validator for jsonschema::Validator {
    fn judge(&self, value: &Value, found: Problems) -> Problems {
        if self.is_valid(value) {
            return found.if_misspelt();
        }
        if found.count() > 0 {
            return found;
        }
        let mut problems = Problems::default();
        for error in self.iter_errors(value).take(20) {
            let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            let path = if place.is_empty() { Path::Root } else { Path::Key(&Path::Root, &place) };
            let cause = error.masked().to_string();
            problems.add(&path, || {
                format!("breaks the schema: {}", callboard_protocol::excerpt(&cause))
            });
        }
        problems
    }
}
