//! What a failure tells the client, and what it hides.

use callboard::RpcError;
use callboard::prelude::*;

use crate::support::memory::*;

fn fail(how: &str) -> Result<String, ToolError> {
    let foreign = || std::io::Error::other("hunter2");
    match how {
        "message" => Err(ToolError::new("try a smaller number")),
        "protocol" => Err(ToolError::protocol(RpcError::new(42, "mine").with_data(json!([1])))),
        "foreign" => Err(foreign())?,
        "string" => Err("hunter2")?,
        "internal" => Err(ToolError::internal("hunter2")),
        "wrapped" => Err(ToolError::new(format!("saving: {}", ToolError::from(foreign())))),
        "panic" => panic!("hunter2"),
        "odd_panic" => std::panic::panic_any(2),
        _ => Ok("fine".into()),
    }
}

const CRASHES: [&str; 5] = ["foreign", "string", "internal", "panic", "odd_panic"];
const TOOLS: [&str; 2] = ["on_loop", "on_thread"];

#[tool]
async fn on_loop(how: &str) -> Result<String, ToolError> {
    fail(how)
}

#[tool]
fn on_thread(how: &str) -> Result<String, ToolError> {
    fail(how)
}

#[tool]
fn own_error_type() -> std::io::Result<String> {
    Err(std::io::Error::other("hunter2"))
}

#[resource("fail://{how}")]
fn reading(how: &str) -> Result<String, ResourceError> {
    fail(how)
}

#[prompt]
async fn asking(how: &str) -> Result<String, PromptError> {
    fail(how)
}

fn server() -> Server {
    let tools = Server::new("errors").tool(on_loop).tool(on_thread).tool(own_error_type);
    tools.resource(reading).prompt(asking)
}

#[test]
fn a_message_for_the_model_reaches_it_under_the_tools_name() {
    for mut client in clients(server) {
        for tool in TOOLS {
            let result = client.call(tool, json!({ "how": "message" }));
            assert!(result.is_error);
            assert_eq!(result.text(), format!("Error executing tool {tool}: try a smaller number"));
        }
    }
}

#[test]
fn any_other_error_or_panic_is_masked_and_fails_only_its_own_call() {
    for mut client in clients(server) {
        for tool in TOOLS.into_iter().chain(["own_error_type"]) {
            let content =
                json!([{ "type": "text", "text": format!("Error executing tool {tool}") }]);
            for how in CRASHES {
                let result = client.call(tool, json!({ "how": how }));
                assert_eq!(json!(result.content), content, "{how}");
                assert!(result.is_error);
            }
        }
        for tool in TOOLS {
            assert_eq!(client.call(tool, json!({ "how": "well" })).text(), "fine");
        }
    }
}

#[test]
fn quoting_a_masked_error_in_a_message_leaks_nothing() {
    let mut client = clients(server).next().unwrap();
    let text = client.call("on_loop", json!({ "how": "wrapped" })).text();
    assert_eq!(text, "Error executing tool on_loop: saving: internal error");
}

#[test]
fn a_handler_can_return_a_json_rpc_error_on_purpose() {
    let expected = RpcError::new(42, "mine").with_data(json!([1]));
    for mut client in clients(server) {
        let id = begin(&mut client, "on_thread", json!({ "how": "protocol" }));
        assert_eq!(client.response(id).unwrap_err(), expected);
        assert_eq!(client.read("fail://protocol").unwrap_err(), expected);
        assert_eq!(client.prompt("asking", json!({ "how": "protocol" })).unwrap_err(), expected);
    }
}

#[test]
fn resources_and_prompts_mask_the_same_things() {
    for mut client in clients(server) {
        let masked = CRASHES.map(|how| (how, ""));
        for (how, told) in masked.into_iter().chain([("message", ": try a smaller number")]) {
            let read = assert_refused(client.read(&format!("fail://{how}")), -32603, &[]);
            assert_eq!(read.message, format!("Error reading resource fail://{how}{told}"));
            let got = assert_refused(client.prompt("asking", json!({ "how": how })), -32603, &[]);
            assert_eq!(got, RpcError::internal(format!("Error getting prompt asking{told}")));
        }
    }
}

#[test]
fn an_unknown_tool_or_prompt_is_invalid_params() {
    for mut client in clients(server) {
        let id = begin(&mut client, "asking", json!({}));
        assert_refused(client.response(id), -32602, &["Unknown tool: asking"]);
        assert_refused(client.prompt("on_loop", json!({})), -32602, &["Unknown prompt: on_loop"]);
    }
}
