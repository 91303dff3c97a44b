//! Rewriting a derived schema into the subset that every host and model API takes.

use callboard_protocol::JsonObject;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Describes what a model should send. It may be narrower than what the server takes.
    Input,
    /// Describes what the server sends. Clients check against it, so it must be the whole truth.
    Output,
}

const STANDARD_FORMATS: [&str; 19] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// The keywords that say something about one type only, and that type.
const TYPED_KEYWORDS: [(&[&str], &[&str]); 4] = [
    (&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], &["integer", "number"]),
    (&["minLength", "maxLength", "pattern", "format"], &["string"]),
    (&["items", "prefixItems", "minItems", "maxItems", "uniqueItems"], &["array"]),
    (&["properties", "required", "additionalProperties", "patternProperties"], &["object"]),
];

pub fn portable(mut schema: Value, direction: Direction) -> Value {
    rewrite(&mut schema, direction);
    schema
}

fn rewrite(schema: &mut Value, direction: Direction) {
    if *schema == true {
        *schema = json!({});
    }
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" => false,
        "format" => value.as_str().is_some_and(|format| STANDARD_FORMATS.contains(&format)),
        "default" => !value.is_null(),
        _ => true,
    });
    if let Some(only) = keywords.shift_remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    if !keywords.contains_key("anyOf")
        && let Some(variants) = keywords.shift_remove("oneOf")
    {
        keywords.insert("anyOf".into(), variants);
    }
    if direction == Direction::Input {
        drop_null(keywords);
    }
    split_type_list(keywords);
    complete_containers(keywords);
    for (keyword, value) in keywords.iter_mut() {
        let children: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(map)) => {
                map.values_mut().collect()
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().collect()
            }
            ("items", one) | ("additionalProperties", one @ Value::Object(_)) => vec![one],
            _ => continue,
        };
        children.into_iter().for_each(|child| rewrite(child, direction));
    }
    merge_enums(keywords);
    unwrap_only_variant(keywords);
    if !["type", "anyOf", "allOf", "enum", "$ref", "not"].iter().any(|k| keywords.contains_key(*k))
    {
        keywords.insert("anyOf".into(), every_type(direction));
    }
}

/// An optional input is its plain type: leaving it out says the same as null.
fn drop_null(keywords: &mut JsonObject) {
    let mut drop = |keyword: &str, is_null: fn(&Value) -> bool| {
        if let Some(Value::Array(list)) = keywords.get_mut(keyword)
            && !list.iter().all(is_null)
        {
            list.retain(|item| !is_null(item));
        }
    };
    drop("type", |name| name == "null");
    drop("enum", Value::is_null);
    drop("anyOf", |variant| variant["type"] == "null");
}

/// Some hosts take only one name for `type`.
fn split_type_list(keywords: &mut JsonObject) {
    let Some(Value::Array(names)) = keywords.get("type").cloned() else { return };
    if let [name] = &names[..] {
        keywords["type"] = name.clone();
        return;
    }
    keywords.shift_remove("type");
    if keywords.contains_key("anyOf") {
        return;
    }
    let mut variants: Vec<Value> = names.iter().map(|name| json!({ "type": name })).collect();
    for (moved, types) in TYPED_KEYWORDS {
        for (keyword, value) in moved.iter().filter_map(|k| keywords.shift_remove_entry(*k)) {
            let applies = |variant: &&mut Value| types.iter().any(|name| variant["type"] == *name);
            variants.iter_mut().filter(applies).for_each(|one| one[&keyword] = value.clone());
        }
    }
    keywords.insert("anyOf".into(), variants.into());
}

fn complete_containers(keywords: &mut JsonObject) {
    match keywords.get("type").and_then(Value::as_str) {
        Some("object") => {
            keywords.entry("properties").or_insert(json!({}));
        }
        Some("array") if !keywords.contains_key("items") => {
            let mut kinds = Vec::new();
            for kind in keywords.get("prefixItems").and_then(Value::as_array).into_iter().flatten()
            {
                if !kinds.contains(kind) {
                    kinds.push(kind.clone());
                }
            }
            let items = if kinds.is_empty() { json!({}) } else { json!({ "anyOf": kinds }) };
            keywords.insert("items".into(), items);
        }
        _ => {}
    }
}

/// An enum with documented variants is derived as a union. One `enum` is smaller and plainer.
fn merge_enums(keywords: &mut JsonObject) {
    let Some(Value::Array(variants)) = keywords.get("anyOf") else { return };
    let is_plain = |variant: &Value| variant["type"] == "string" && variant["enum"].is_array();
    if variants.is_empty() || !variants.iter().all(is_plain) {
        return;
    }
    let own = keywords.get("description").and_then(Value::as_str);
    let mut lines: Vec<String> = own.map(Into::into).into_iter().collect();
    let mut values = Vec::new();
    for variant in variants {
        let own = variant["enum"].as_array().into_iter().flatten();
        if let (Some(value), Some(text)) = (variant["enum"].get(0), variant["description"].as_str())
        {
            // A lone union member is an optional enum, whose description is the whole type's.
            lines.push(if variants.len() == 1 { text.into() } else { format!("{value}: {text}") });
        }
        values.extend(own.cloned());
    }
    keywords.shift_remove("anyOf");
    keywords.insert("type".into(), "string".into());
    keywords.insert("enum".into(), values.into());
    if !lines.is_empty() {
        keywords.insert("description".into(), lines.join("\n").into());
    }
}

fn unwrap_only_variant(keywords: &mut JsonObject) {
    if let Some(Value::Array(variants)) = keywords.get("anyOf")
        && let [Value::Object(only)] = &variants[..]
        && !keywords.contains_key("properties")
    {
        let only = only.clone();
        keywords.shift_remove("anyOf");
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert(value);
        }
    }
}

/// Spells out "any value", which hosts misread when it is written `true` or `{}`.
fn every_type(direction: Direction) -> Value {
    let mut types = vec![
        json!({ "type": "string" }),
        json!({ "type": "number" }),
        json!({ "type": "boolean" }),
        json!({ "type": "object", "properties": {}, "additionalProperties": true }),
    ];
    let items = match direction {
        Direction::Input => json!({ "anyOf": types }),
        Direction::Output => {
            types.push(json!({ "type": "null" }));
            json!({ "description": "Any JSON value" })
        }
    };
    types.push(json!({ "type": "array", "items": items }));
    types.into()
}
