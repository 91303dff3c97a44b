//! Changing what a running server offers, whole or not at all.

use callboard::prelude::*;
use callboard::testing::TestClient;

use crate::support::assert_mentions;
use crate::support::metrics::Scrape;

#[tool]
async fn version() -> u32 {
    1
}

#[tool(name = "version")]
async fn next_version() -> u32 {
    2
}

fn names(client: &mut TestClient) -> Vec<String> {
    client.tools().into_iter().map(|tool| tool.name).collect()
}

#[test]
fn a_tool_and_those_that_it_brings_are_added_together_or_not_at_all() {
    for taken in ["wait_for_task", "cancel_task", "read_output"] {
        let mut client = TestClient::new(Server::new("clash").tool(version().name(taken)));
        let long = || version().task(true).token_budget(500);
        let error = client.server().add_tool(long()).unwrap_err();
        assert_mentions(&error.to_string(), &["version", taken]);
        assert_eq!(names(&mut client), [taken]);

        client.server().remove_tool(taken);
        client.server().add_tool(long()).unwrap();
        assert_eq!(names(&mut client), ["version", "wait_for_task", "cancel_task", "read_output"]);
    }
}

#[test]
fn no_call_falls_between_a_tool_and_its_replacement() {
    let mut client = TestClient::new(Server::new("versions").tool(version));
    let server = client.server().clone();
    let replacing = std::thread::spawn(move || {
        (0..300).for_each(|_| server.replace_tool(next_version).unwrap())
    });
    let mut calls = 1;
    while !replacing.is_finished() {
        assert!(!client.call("version", json!({})).is_error);
        calls += 1;
    }
    replacing.join().unwrap();
    assert_eq!(client.call("version", json!({})).text(), "2");
    assert_eq!(client.metrics().calls("version", "ok"), calls);
}

#[test]
fn a_removed_tools_series_leave_and_no_others_do() {
    let server =
        Server::new("versions").tool(version().task(true)).tool(version().name("version2"));
    let mut client = TestClient::new(server);
    for tool in ["version", "version2"] {
        client.call(tool, json!({}));
    }
    let lines_of = |client: &TestClient, tool: &str| {
        client.metrics().0.matches(&format!("=\"{tool}\"")).count()
    };
    let others = lines_of(&client, "version2");
    client.server().remove_tool("version");
    crate::support::wait_until("its series to leave", || lines_of(&client, "version") == 0);
    assert!(others > 0 && lines_of(&client, "version2") == others);
}

#[test]
fn a_resources_meta_comes_with_its_contents() {
    #[resource("ui://chart", meta = json!({ "ui": { "prefersBorder": true } }))]
    async fn chart() -> &'static str {
        "<html>"
    }
    let contents = TestClient::new(Server::new("apps").resource(chart)).read("ui://chart").unwrap();
    assert_eq!(json!(contents[0].meta), json!({ "ui": { "prefersBorder": true } }));
}
