//! Prompts.

use callboard::Prompt;
use callboard::prelude::*;

use crate::support::memory::*;

/// Review some code.
#[prompt(title = "Review")]
fn review(
    /// The code.
    code: &str,
    #[arg(default = 3, max = 9)] points: u8,
    harsh: Option<bool>,
) -> Vec<PromptMessage> {
    let request = format!("{points} points on {code}, harsh: {harsh:?}");
    vec![PromptMessage::user(request), PromptMessage::assistant("First,")]
}

fn server() -> Server {
    // A prompt's arguments are always strings, so strict mode must leave them alone.
    Server::new("prompts").strict_arguments(true).prompt(review)
}

#[test]
fn a_prompt_is_listed_with_its_arguments() {
    let arguments = json!([
        { "name": "code", "description": "The code.", "required": true },
        { "name": "points", "required": false },
        { "name": "harsh", "required": false },
    ]);
    let expected = json!([{
        "name": "review", "title": "Review", "description": "Review some code.",
        "arguments": arguments,
    }]);
    for mut client in clients(server) {
        assert_eq!(client.request("prompts/list", json!({})).unwrap()["prompts"], expected);
    }
}

#[test]
fn arguments_are_converted_from_strings_and_messages_keep_their_roles() {
    let cases = [
        (json!({ "code": "12" }), "3 points on 12, harsh: None"),
        (
            json!({ "code": "x", "points": "9", "harsh": "true" }),
            "9 points on x, harsh: Some(true)",
        ),
    ];
    for mut client in clients(server) {
        for (arguments, request) in &cases {
            let params = json!({ "name": "review", "arguments": arguments });
            let result = client.request("prompts/get", params).unwrap();
            assert_eq!(result["description"], "Review some code.");
            let messages = json!([
                { "role": "user", "content": { "type": "text", "text": request } },
                { "role": "assistant", "content": { "type": "text", "text": "First," } },
            ]);
            assert_eq!(result["messages"], messages);
        }
    }
}

#[test]
fn invalid_arguments_are_invalid_params_and_each_is_named() {
    for mut client in clients(server) {
        let result = client.prompt("review", json!({ "points": "10" }));
        assert_refused(result, -32602, &["`code` is missing", "`points`", "from 0 to 9"]);
    }
}

#[data]
struct Greeting {
    times: usize,
}

#[test]
fn a_prompt_can_be_built_at_run_time() {
    let greet = || Prompt::new("greet", async |_, Greeting { times }| Ok("hi".repeat(times)));
    for mut client in clients(|| Server::new("prompts").prompt(greet())) {
        let messages = client.prompt("greet", json!({ "times": "2" })).unwrap();
        assert_eq!(messages, [PromptMessage::user("hihi")]);
    }
}
