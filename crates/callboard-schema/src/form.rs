//! The flat schemas that describe a form for the user.

use callboard_protocol::{JsonObject, Revision};
use serde_json::{Value, json};

use crate::{Direction, portable};

const FORMATS: [&str; 4] = ["date", "date-time", "email", "uri"];

/// The form for a derived schema, or why its type cannot be one.
pub fn from_derived(derived: Value) -> Result<Value, String> {
    let mut schema = portable(derived, Direction::Input);
    if schema["type"] != "object" || schema.get("anyOf").is_some() {
        return Err("a form must be a struct with named fields".into());
    }
    let mut fields = JsonObject::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let kept: &[&str] = match field["type"].as_str() {
            Some("string") if field["enum"].is_array() => &["enum"],
            Some("string") => &["minLength", "maxLength", "format"],
            Some("integer" | "number") => &["minimum", "maximum"],
            Some("boolean") => &[],
            Some("array") if field["items"]["enum"].is_array() => &["minItems", "maxItems"],
            _ => {
                return Err(format!(
                    "the form field `{name}` must be a string, a number, a bool, an enum of plain \
                     variants or a list of such an enum"
                ));
            }
        };
        let mut field = field.clone();
        let choices = field["items"]["enum"].clone();
        if let Some(keywords) = field.as_object_mut() {
            keywords.retain(|keyword, value| match keyword.as_str() {
                "type" | "title" | "description" | "default" => true,
                "format" if !FORMATS.iter().any(|format| value == format) => false,
                other => kept.contains(&other),
            });
        }
        if field["type"] == "array" {
            field["items"] = json!({ "type": "string", "enum": choices });
        }
        fields.insert(name.clone(), field);
    }
    let mut form = json!({ "type": "object", "properties": fields });
    if let Some(required) = schema.get_mut("required") {
        form["required"] = required.take();
    }
    Ok(form)
}

/// Rewrites a form for a client of 2025-06-18, which has few defaults and no multiple choice.
pub fn restrict_to(form: &mut Value, revision: Revision) -> Result<(), String> {
    if revision >= Revision::V2025_11_25 {
        return Ok(());
    }
    let fields = form.get_mut("properties").and_then(Value::as_object_mut);
    for (name, field) in fields.into_iter().flatten() {
        let Value::Object(keywords) = field else { continue };
        match keywords.get("type").and_then(Value::as_str) {
            Some("array") => {
                return Err(format!("this client cannot show the list field `{name}`"));
            }
            Some("boolean") => {}
            _ => drop(keywords.shift_remove("default")),
        }
        if let Some(Value::Array(options)) = keywords.shift_remove("oneOf") {
            let column = |key: &str| options.iter().map(|option| option[key].clone()).collect();
            keywords.insert("enum".into(), column("const"));
            keywords.insert("enumNames".into(), column("title"));
        }
    }
    Ok(())
}
