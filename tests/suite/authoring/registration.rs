//! Mistakes that stop a server at its start.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Resource, Revision, Tool, ToolCall};

use crate::support::assert_mentions;

#[tool]
async fn act() {}

#[prompt]
async fn ask() -> &'static str {
    "Well?"
}

fn at(uri: &str) -> Resource {
    Resource::new(uri, "place", async |_| Ok("here"))
}

fn with_schema(schema: Value) -> Tool {
    Tool::with_schema("raw", schema, async |_: ToolCall| Ok(ToolResult::default()))
}

fn server() -> Server {
    Server::new("mistaken")
}

#[track_caller]
fn assert_does_not_start(server: Server, phrases: &[&str]) {
    match TestClient::connect(server, Revision::MODERN) {
        Ok(_) => panic!("the server started, rather than say {phrases:?}"),
        Err(error) => assert_mentions(&error.to_string(), phrases),
    }
}

#[test]
fn a_duplicate_is_named() {
    let cases = [
        (server().tool(act).tool(act), "tool \"act\""),
        (server().prompt(ask).prompt(ask), "prompt \"ask\""),
        (server().resource(at("a://b")).resource(at("a://b").name("other")), "\"a://b\""),
        (server().resource(at("a://{b}")).resource(at("a://{b}")), "\"a://{b}\""),
        (server().tool(act).merge(server().tool(act)), "tool \"act\""),
        (server().tool(act().name("x_act")).mount("x", server().tool(act)), "tool \"x_act\""),
    ];
    for (server, name) in cases {
        assert_does_not_start(server, &[name, "twice"]);
    }
}

#[test]
fn an_invalid_name_is_told_the_rule() {
    for name in ["two words", "a/b", "é", &"x".repeat(129)] {
        assert_does_not_start(server().tool(act().name(name)), &[name, "1 to 128 ASCII letters"]);
    }
    assert_does_not_start(server().mount("a b", server().tool(act)), &["a b_act", "ASCII"]);
    for name in ["", "line\nbreak"] {
        assert_does_not_start(server().tool(act().name(name)), &["empty", "control"]);
        assert_does_not_start(server().prompt(ask().name(name)), &["empty", "control"]);
    }
}

#[test]
fn a_name_may_have_each_allowed_character_and_a_prompt_may_share_it() {
    let name = "aZ0_-.";
    let mut client = TestClient::new(server().tool(act().name(name)).prompt(ask().name(name)));
    assert!(!client.call(name, json!({})).is_error);
    assert_eq!(client.prompt(name, json!({})).unwrap(), [PromptMessage::user("Well?")]);
}

#[resource("notes://all")]
async fn unfilled(id: String) -> String {
    id
}

#[test]
fn an_invalid_uri_is_explained() {
    let cases = [
        ("no-scheme", "scheme"),
        ("a://{b", "never closed"),
        ("a://b}", "closes nothing"),
        ("a://{b}{c}", "text between"),
        ("a://{b}/{b}", "twice"),
        ("a://{?b}/c", "must come last"),
        ("a://{b*}", "not a name"),
    ];
    for (uri, cause) in cases {
        assert_does_not_start(server().resource(at(uri)), &[uri, cause]);
    }
    assert_does_not_start(server().resource(unfilled), &["notes://all", "parameter `id`"]);
}

#[tool]
async fn low_default(#[arg(default = 0, min = 1)] _count: u32) {}

#[tool]
async fn bounded_text(#[arg(min = 1)] _text: String) {}

#[tool]
async fn open_pattern(#[arg(pattern = "(")] _text: String) {}

#[tool]
async fn stateful(_counter: State<u8>) {}

#[test]
fn options_that_cannot_hold_are_explained() {
    let cases = [
        (low_default(), ["low_default", "the default of `count`"]),
        (bounded_text(), ["`min`", "`text`"]),
        (open_pattern(), ["open_pattern", "pattern \"(\""]),
        (stateful(), ["State<u8>", ".state()"]),
        (act().meta(json!(1)), ["`meta`", "object"]),
        (act().max_concurrency(0), ["`max_concurrency`", "at least 1"]),
        (Tool::new("bare", async |_, n: u8| Ok(n)), ["bare", "struct"]),
    ];
    for (tool, phrases) in cases {
        assert_does_not_start(server().tool(tool), &phrases);
    }
}

#[test]
fn state_is_given_once_for_each_type_and_must_exist_to_be_closed() {
    assert_does_not_start(server().state(1u8).state(2u8), &["two states", "u8"]);
    assert_does_not_start(server().on_shutdown(async |_: State<u8>| {}), &["State<u8>"]);
}

#[test]
fn a_hand_written_schema_must_be_valid_whole_and_an_object() {
    let cases = [
        (json!({ "type": "array" }), "root"),
        (json!({ "type": "object", "required": 1 }), "invalid"),
        (json!({ "type": "object", "$ref": "#/$defs/missing" }), "invalid"),
    ];
    for (schema, cause) in cases {
        assert_does_not_start(server().tool(with_schema(schema)), &["raw", cause]);
    }
}

#[test]
fn a_header_that_clients_would_reject_is_explained() {
    let mirrored = |kind: &str, header: &str| json!({ "type": kind, "x-mcp-header": header });
    let cases = [
        (json!({ "a": mirrored("string", "two words") }), "header name"),
        (json!({ "a": mirrored("number", "A") }), "a string, a boolean or an integer"),
        (json!({ "a": mirrored("string", "Same"), "b": mirrored("boolean", "same") }), "unique"),
        (json!({ "a": { "type": "array", "items": mirrored("string", "A") } }), "`properties`"),
    ];
    for (properties, cause) in cases {
        let tool = with_schema(json!({ "type": "object", "properties": properties }));
        assert_does_not_start(server().tool(tool), &["x-mcp-header", cause]);
    }
}
