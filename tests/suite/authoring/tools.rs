//! From a function's signature and attributes to a tool.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{CacheHint, Tool, ToolCall, tokio};

use crate::support::memory::*;
use crate::support::{assert_has, column};

#[data]
#[serde(rename_all = "lowercase")]
enum Order {
    Newest,
    Oldest,
}

/// Find notes.
///
/// Words are matched whole:
///   - in titles
#[tool]
fn search(
    journal: State<Journal>,
    _context: Context,
    /// What to look for.
    #[arg(min_length = 2, max_length = 5)]
    query: &str,
    #[arg(default = 5, min = 1, max = 50)] limit: u32,
    #[arg(default = Order::Newest)] order: Order,
    #[arg(exclusive_min = 0, exclusive_max = 1)] score: Option<f64>,
    #[arg(default, max_length = 2)] tags: &[String],
    #[arg(rename = "in", pattern = "^[a-z]+$")] folder: Option<String>,
) -> Value {
    journal.note(query);
    json!({ "limit": limit, "order": order, "score": score, "tags": tags, "in": folder })
}

fn notes() -> Server {
    Server::new("notes").state(Journal::default()).tool(search)
}

#[test]
fn the_signature_and_its_comments_are_the_whole_definition() {
    let properties = json!({
        "query": {
            "type": "string", "description": "What to look for.", "minLength": 2, "maxLength": 5,
        },
        "limit": { "type": "integer", "default": 5, "minimum": 1, "maximum": 50 },
        "order": { "type": "string", "enum": ["newest", "oldest"], "default": "newest" },
        "score": { "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 },
        "tags": { "type": "array", "items": { "type": "string" }, "default": [], "maxItems": 2 },
        "in": { "type": "string", "pattern": "^[a-z]+$" },
    });
    let expected = json!([{
        "name": "search",
        "description": "Find notes.\n\nWords are matched whole:\n  - in titles",
        "inputSchema": { "type": "object", "properties": properties, "required": ["query"] },
    }]);
    for mut client in clients(notes) {
        assert_eq!(json!(client.tools()), expected);
    }
}

#[test]
fn defaults_fill_in_and_values_on_a_bound_pass() {
    for mut client in clients(notes) {
        let defaults =
            json!({ "limit": 5, "order": "newest", "score": null, "tags": [], "in": null });
        assert_eq!(client.call("search", json!({ "query": "ab" })).structured(), defaults);

        let given =
            json!({ "limit": 50, "order": "oldest", "score": 0.5, "tags": ["a", "b"], "in": "x" });
        let mut arguments = given.clone();
        // A length counts characters, not bytes.
        arguments["query"] = json!("ééé😀😀");
        assert_eq!(client.call("search", arguments).structured(), given);
    }
}

#[test]
fn bounds_lengths_patterns_and_enums_are_enforced_before_the_function_runs() {
    let cases = [
        ("query", json!("a"), "2 to 5 characters"),
        ("query", json!("abcdef"), "2 to 5 characters"),
        ("limit", json!(0), "from 1 to 50"),
        ("limit", json!(51), "from 1 to 50"),
        ("limit", json!("51"), "from 1 to 50"),
        ("order", json!("best"), r#"one of "newest", "oldest""#),
        ("score", json!(0), "above 0 and below 1"),
        ("score", json!(1.0), "above 0 and below 1"),
        ("tags", json!(["a", "b", "c"]), "at most 2 items"),
        ("in", json!("Inbox"), "^[a-z]+$"),
    ];
    for mut client in clients(notes) {
        for (name, value, allowed) in &cases {
            let mut arguments = json!({ "query": "ab" });
            arguments[name] = value.clone();
            assert_fails(&client.call("search", arguments), &[&format!("`{name}`"), allowed]);
        }
        assert_eq!(Journal::of(&client).events(), [""; 0]);
    }
}

/// Overridden.
#[tool(
    name = "files.delete-all",
    title = "Delete all",
    description = "Empty the folder.",
    read_only = false,
    destructive,
    idempotent,
    open_world = false,
    icon = "https://example.com/a.png",
    icon = "https://example.com/b.png",
    meta = json!({ "example.com/owner": "files" }),
)]
async fn delete() {}

#[test]
fn options_become_the_name_title_annotations_icons_and_meta() {
    let expected = json!([{
        "name": "files.delete-all",
        "title": "Delete all",
        "description": "Empty the folder.",
        "inputSchema": { "type": "object", "properties": {} },
        "annotations": {
            "readOnlyHint": false, "destructiveHint": true,
            "idempotentHint": true, "openWorldHint": false,
        },
        "icons": [{ "src": "https://example.com/a.png" }, { "src": "https://example.com/b.png" }],
        "_meta": { "example.com/owner": "files" },
    }]);
    for mut client in clients(|| Server::new("files").tool(delete)) {
        assert_eq!(json!(client.tools()), expected);
        assert!(!client.call("files.delete-all", json!({})).is_error);
    }
}

#[test]
fn the_server_tells_its_version_and_instructions_in_both_eras() {
    let server = || notes().version("1.2.3").instructions("Search first.");
    let [modern, legacy] =
        crate::support::ERAS.map(|era| client(server(), era).server_description());
    let info = json!({ "name": "notes", "version": "1.2.3" });
    assert_eq!(modern["_meta"]["io.modelcontextprotocol/serverInfo"], info);
    assert_eq!(legacy["serverInfo"], info);
    assert_eq!(column(&json!([modern, legacy]), "instructions"), ["Search first."; 2]);
}

#[test]
fn lists_and_discovery_carry_the_servers_cache_hint() {
    let hinted = notes().list_cache(CacheHint::public(Duration::from_secs(90)));
    let lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];
    for (server, ttl, scope) in [(notes(), 0, "private"), (hinted, 90_000, "public")] {
        let mut client = TestClient::new(server);
        for method in lists.into_iter().chain(["server/discover"]) {
            let result = client.request(method, json!({})).unwrap();
            assert_has(&result, json!({ "ttlMs": ttl, "cacheScope": scope }));
        }
    }
}

/// Only the event loop runs code as a tokio task.
#[tool]
async fn on_loop() -> bool {
    tokio::task::try_id().is_some()
}

#[tool]
fn on_thread() -> bool {
    tokio::task::try_id().is_some()
}

#[data]
struct Pair {
    a: i64,
    #[serde(default)]
    b: i64,
}

#[test]
fn async_functions_run_on_the_event_loop_and_plain_ones_do_not() {
    let built = Tool::blocking("built", |_, _: Pair| Ok(tokio::task::try_id().is_some()));
    let mut client = TestClient::new(Server::new("s").tool(on_loop).tool(on_thread).tool(built));
    let is_task = ["on_loop", "on_thread", "built"].map(|it| client.call(it, json!({ "a": 1 })));
    assert_eq!(is_task.map(|result| result.text()), ["true", "false", "false"]);
}

#[test]
fn a_tool_built_at_run_time_gets_its_schema_and_checks_from_a_struct() {
    let add = || Tool::new("add", async |_, Pair { a, b }| Ok(a + b));
    for mut client in clients(|| Server::new("sums").tool(add())) {
        assert_eq!(client.tools()[0].input_schema["required"], json!(["a"]));
        assert_eq!(client.call("add", json!({ "a": "2", "b": 3 })).text(), "5");
        assert_eq!(client.call("add", json!({ "a": 2, "b": null })).text(), "2");
        assert_fails(&client.call("add", json!({ "b": 3 })), &["`a` is missing"]);
    }
}

#[test]
fn a_hand_written_schema_passes_through_untouched_and_is_enforced_in_full() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "even": { "type": "integer", "format": "uint32", "multipleOf": 2 } },
        "properties": { "n": { "$ref": "#/$defs/even" }, "why": { "type": ["string", "null"] } },
        "dependentRequired": { "why": ["n"] },
    });
    let echo = async |call: ToolCall| Ok(ToolResult::new([call.raw_arguments()]));
    let server = || Server::new("s").tool(Tool::with_schema("even", schema.clone(), echo));
    for mut client in clients(server) {
        assert_eq!(client.tools()[0].input_schema, schema);
        assert_eq!(client.call("even", json!({ "n": "4" })).text(), r#"{"n":4}"#);
        assert_fails(&client.call("even", json!({ "n": 3 })), &["`n`", "multiple of 2"]);
        assert_fails(&client.call("even", json!({ "why": "x" })), &["\"n\""]);
    }
}

#[tool]
async fn introspect(context: Context) -> Value {
    json!({
        "revision": context.revision(),
        "client": context.client_info().map(|info| info.name),
        "trace": context.meta().get("example.com/trace"),
        "has_deadline": context.deadline().is_some(),
    })
}

#[test]
fn the_context_describes_the_call() {
    for revision in callboard::Revision::ALL {
        let mut client = client(Server::new("s").tool(introspect), revision);
        let params = json!({ "name": "introspect", "_meta": { "example.com/trace": 7 } });
        let result = client.request("tools/call", params).unwrap();
        let seen: Value = result["content"][0]["text"].as_str().unwrap().parse().unwrap();
        let expected = json!({
            "revision": revision, "client": "callboard-test", "trace": 7, "has_deadline": true,
        });
        assert_eq!(seen, expected);
    }
}
