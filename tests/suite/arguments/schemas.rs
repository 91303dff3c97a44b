//! Derived schemas, which must keep to what every host takes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Mutex;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Tool, ToolDefinition};

use super::{Figure, Key, Range, Tree};
use crate::support::{assert_has, assert_mentions, column};

/// How urgent it is.
#[data]
enum Urgency {
    /// Can wait.
    Low,
    /// Cannot.
    High,
}

#[data]
enum Step {
    Stop,
    Wait(u32),
    Move { to: Range },
}

/// One of each type whose derived schema some host rejects.
#[data]
struct Awkward {
    anything: Value,
    things: Vec<Value>,
    by_name: BTreeMap<String, Value>,
    by_number: BTreeMap<u8, Range>,
    maybe: Option<String>,
    maybe_range: Option<Range>,
    same_range: Range,
    urgency: Option<Urgency>,
    gaps: Vec<Option<u64>>,
    pair: (f32, String),
    unique: BTreeSet<i8>,
    address: Ipv4Addr,
    letter: char,
    figure: Option<Figure>,
    key: Key,
    steps: Vec<Step>,
}

#[tool]
async fn nested(awkward: Awkward, _anything: Value) -> Vec<Awkward> {
    vec![awkward]
}

#[tool]
async fn union(figure: Figure) -> Figure {
    figure
}

#[tool]
async fn map() -> BTreeMap<String, u16> {
    BTreeMap::new()
}

#[tool]
async fn recursive(tree: Tree, _range: Range) -> Tree {
    tree
}

fn flat() -> Tool {
    Tool::new("flat", async |_, awkward: Awkward| Ok(awkward))
}

fn definition(tool: Tool) -> ToolDefinition {
    TestClient::new(Server::new("schemas").tool(tool)).tools().remove(0)
}

/// A schema and every schema within it.
fn within(schema: &Value) -> Vec<&Value> {
    let maps = ["properties", "patternProperties", "$defs"].map(|it| schema[it].as_object());
    let lists = ["anyOf", "oneOf", "allOf", "prefixItems"].map(|it| schema[it].as_array());
    let children = (maps.into_iter().flatten().flat_map(|map| map.values()))
        .chain(lists.into_iter().flatten().flatten())
        .chain(schema.get("items"))
        .chain(schema.get("additionalProperties").filter(|others| others.is_object()));
    children.flat_map(within).chain([schema]).collect()
}

fn assert_portable(root: &Value) {
    assert_has(root, json!({ "type": "object", "properties": {}, "anyOf": null, "oneOf": null }));
    for schema in within(root) {
        assert!(schema.is_object(), "a bare {schema} in {root:#}");
        for keyword in ["$schema", "$ref", "$defs", "nullable", "title", "oneOf", "const"] {
            assert_eq!(schema.get(keyword), None, "{keyword} in {schema:#}");
        }
        assert!(!schema["type"].is_array(), "{schema:#}");
        assert!(schema["type"] != "array" || schema["items"].is_object(), "{schema:#}");
        assert!(schema["type"] != "object" || schema["properties"].is_object(), "{schema:#}");
        assert!(schema.get("format").is_none_or(|format| format == "ipv4"), "{schema:#}");
        for property in schema["properties"].as_object().into_iter().flat_map(|it| it.values()) {
            assert!(property["type"].is_string() || property["anyOf"].is_array(), "{property:#}");
        }
    }
}

#[test]
fn input_and_output_schemas_keep_to_the_portable_subset() {
    for definition in [flat(), nested(), union(), map()].map(definition) {
        assert_portable(&definition.input_schema);
        assert_portable(&definition.output_schema.expect("the result is structured"));
    }
}

#[test]
fn no_part_of_an_input_is_untyped_or_null() {
    for schema in within(&definition(nested()).input_schema) {
        assert!(schema["type"].is_string() || schema["anyOf"].is_array(), "{schema:#}");
        assert_ne!(schema["type"], "null");
        assert!(!schema["enum"].as_array().is_some_and(|values| values.contains(&Value::Null)));
    }
}

#[test]
fn an_optional_input_is_its_plain_type_and_an_output_allows_the_null_that_is_sent() {
    let ToolDefinition { input_schema: input, output_schema: output, .. } = definition(flat());
    let (properties, output) = (&input["properties"], output.unwrap());
    assert_eq!(properties["maybe"], json!({ "type": "string" }));
    assert_eq!(properties["maybe_range"], properties["same_range"]);
    assert_eq!(properties["address"], json!({ "type": "string", "format": "ipv4" }));
    for name in ["maybe", "maybe_range", "urgency", "figure"] {
        assert!(!input["required"].as_array().unwrap().contains(&json!(name)), "{name}");
    }
    for name in ["maybe", "maybe_range", "urgency", "figure", "anything"] {
        let property = &output["properties"][name];
        assert!(column(&property["anyOf"], "type").contains(&&json!("null")), "{property:#}");
    }
}

#[test]
fn an_enum_with_documented_variants_is_one_list_that_keeps_their_words() {
    let urgency = definition(flat()).input_schema["properties"]["urgency"].take();
    assert_has(&urgency, json!({ "type": "string", "enum": ["Low", "High"], "anyOf": null }));
    let words = urgency["description"].as_str().unwrap();
    assert_mentions(words, &["How urgent", "\"Low\": Can wait.", "Cannot."]);
}

#[test]
fn only_a_recursive_type_is_a_reference_and_it_resolves() {
    let ToolDefinition { input_schema, output_schema, .. } = definition(recursive());
    assert_eq!(input_schema["properties"]["range"]["type"], "object");
    for root in [input_schema, output_schema.unwrap()] {
        assert_has(&root, json!({ "type": "object", "properties": {} }));
        let references: Vec<_> =
            within(&root).iter().filter_map(|it| it["$ref"].as_str()).collect();
        assert!(!references.is_empty(), "{root:#}");
        for reference in references {
            let target = root.pointer(reference.trim_start_matches('#')).expect(reference);
            assert_eq!(target["properties"]["size"], json!({ "type": "integer", "minimum": 0 }));
        }
    }
}

#[test]
fn a_long_name_and_a_large_schema_are_warned_of() {
    let client = TestClient::new(Server::new("schemas"));
    let ((log, writer), name) = (std::io::pipe().unwrap(), "n".repeat(128));
    let subscriber = tracing_subscriber::fmt().with_writer(Mutex::new(writer)).finish();
    callboard::tracing::subscriber::with_default(subscriber, || {
        let schema = json!({ "type": "object", "description": "x".repeat(5000) });
        let large = Tool::with_schema("large", schema, async |_| Ok(ToolResult::default()));
        for tool in [map().name(&name), large, union()] {
            client.server().add_tool(tool).unwrap();
        }
    });
    let log = std::io::read_to_string(log).unwrap();
    let [long, large] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
    assert_mentions(long, &["WARN", &name, "64 characters"]);
    assert_mentions(large, &["WARN", "large", "5000 bytes"]);
}
