//! What each return type becomes.

use std::collections::BTreeMap;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Tool, ToolCall, ToolOutput};

use crate::support::assert_has;
use crate::support::memory::*;

#[data]
struct Nothing {}

#[data]
#[derive(Clone)]
struct Reading {
    level: f64,
    note: Option<String>,
}

fn giving<T: ToolOutput<M> + Clone + Sync, M>(value: T) -> Tool {
    Tool::new("give", move |_, _: Nothing| std::future::ready(Ok(value.clone())))
}

/// A tool's output schema and its result.
fn outcome(tool: Tool) -> (Value, ToolResult) {
    let mut client = TestClient::new(Server::new("results").tool(tool));
    (json!(client.tools()[0].output_schema), client.call("give", json!({})))
}

#[test]
fn a_struct_or_a_map_is_structured_content_with_its_json_as_text() {
    let (schema, result) = outcome(giving(Reading { level: 1.5, note: None }));
    assert_has(&schema, json!({ "properties": { "level": { "type": "number" } } }));
    assert_eq!(result.structured(), json!({ "level": 1.5, "note": null }));
    assert_eq!(result.text(), r#"{"level":1.5,"note":null}"#);

    let (schema, result) = outcome(giving(BTreeMap::from([("a", 1)])));
    assert_eq!(schema["additionalProperties"]["type"], "integer");
    assert_eq!(result.structured(), json!({ "a": 1 }));
}

#[test]
fn other_data_is_wrapped_as_result() {
    let cases = [
        (giving(7), json!(7), "7"),
        (giving(true), json!(true), "true"),
        (giving(vec!["a", "b"]), json!(["a", "b"]), r#"["a","b"]"#),
        (giving(Some("say \"hi\"")), json!("say \"hi\""), "say \"hi\""),
        (giving(None::<Reading>), json!(null), "null"),
    ];
    for (tool, value, text) in cases {
        let (schema, result) = outcome(tool);
        assert_has(&schema, json!({ "type": "object", "required": ["result"] }));
        assert_eq!(result.structured(), json!({ "result": value }));
        assert_eq!(result.text(), text);
    }
}

#[test]
fn a_string_is_text_alone_and_unit_is_no_content() {
    let text = json!([{ "type": "text", "text": "{}" }]);
    let cases = [(giving("{}"), &text), (giving("{}".to_owned()), &text), (giving(()), &json!([]))];
    for (tool, content) in cases {
        let (schema, result) = outcome(tool);
        assert_eq!((schema, result.structured()), (Value::Null, Value::Null));
        assert_eq!((&json!(result.content), result.is_error), (content, false));
    }
}

#[test]
fn untyped_json_has_no_schema_and_is_wrapped_unless_it_is_an_object() {
    let cases = [(json!({ "a": 1 }), json!({ "a": 1 })), (json!([1]), json!({ "result": [1] }))];
    for (value, structured) in cases {
        let (schema, result) = outcome(giving(value));
        assert_eq!((schema, result.structured()), (Value::Null, structured));
    }
}

#[tool(name = "give", structured = false)]
async fn unstructured() -> Reading {
    Reading { level: 2.5, note: None }
}

#[test]
fn structured_output_can_be_switched_off() {
    let (schema, result) = outcome(unstructured());
    assert_eq!((schema, result.structured()), (Value::Null, Value::Null));
    assert_eq!(result.text(), r#"{"level":2.5,"note":null}"#);
}

#[test]
fn a_number_that_json_cannot_hold_is_an_error_wherever_it_is() {
    let tools = [
        giving(f64::NAN),
        giving(f32::INFINITY),
        giving(Some(f64::NEG_INFINITY)),
        giving((1, vec![0.0, f64::NAN])),
        giving(BTreeMap::from([("a", Reading { level: f64::INFINITY, note: None })])),
        giving(f64::NAN).structured(false),
    ];
    for tool in tools {
        assert_fails(&outcome(tool).1, &["infinite or undefined"]);
    }
}

#[data]
#[derive(Clone)]
struct Share {
    #[schemars(range(max = 100))]
    percent: u32,
}

#[test]
fn a_result_that_breaks_its_own_schema_is_an_error() {
    let schema = json!({ "type": "object", "required": ["id"] });
    let hand_written = |result: ToolResult| {
        let handler = move |_: ToolCall| std::future::ready(Ok(result.clone()));
        Tool::with_schema("give", json!({ "type": "object" }), handler)
            .output_schema(schema.clone())
    };
    let with = |object| hand_written(ToolResult::new(["text"]).with_structured(&object));
    for tool in [giving(Share { percent: 100 }), with(json!({ "id": 1 }))] {
        assert!(!outcome(tool).1.is_error);
    }
    let broken =
        [giving(Share { percent: 101 }), with(json!({})), hand_written(ToolResult::new(["text"]))];
    for tool in broken {
        assert_fails(&outcome(tool).1, &["Error executing tool give"]);
    }
    assert_eq!(outcome(hand_written(ToolResult::error("my words"))).1.text(), "my words");
}
