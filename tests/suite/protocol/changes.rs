//! Handlers that come and go while the server runs, and who is told.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tokio::sync::Notify;
use callboard::{Resource, Revision};

use crate::support::memory::*;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, assert_mentions};

#[tool]
async fn act() -> &'static str {
    "acted"
}

#[prompt]
async fn ask() -> &'static str {
    "Well?"
}

fn at(uri: &str) -> Resource {
    Resource::new(uri, "place", async |_| Ok("here"))
}

/// A client that hears of changes to every list and to `x://watched`.
fn listener(era: Revision) -> TestClient {
    let mut client = client(Server::new("changes"), era);
    if era.is_modern() {
        let filter = json!({
            "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true,
            "resourceSubscriptions": ["x://watched"],
        });
        client.send("subscriptions/listen", json!({ "notifications": filter }));
        assert_eq!(client.receive()["params"]["notifications"], filter);
    } else {
        client.request("resources/subscribe", json!({ "uri": "x://watched" })).unwrap();
    }
    client
}

#[track_caller]
fn assert_told(client: &mut TestClient, list: &str) {
    assert_eq!(client.receive()["method"], format!("notifications/{list}/list_changed"));
}

#[track_caller]
fn assert_told_nothing(client: &mut TestClient) {
    let id = client.send("tools/list", json!({}));
    assert_eq!(client.receive()["id"], id);
}

#[test]
fn a_tool_is_announced_listed_and_callable_until_it_is_removed() {
    for mut client in ERAS.map(listener) {
        assert_eq!(client.tools(), []);
        client.server().add_tool(act).unwrap();
        assert_told(&mut client, "tools");
        assert_eq!(client.tools()[0].name, "act");
        assert_eq!(client.call("act", json!({})).text(), "acted");

        assert!(client.server().remove_tool("act"));
        assert_told(&mut client, "tools");
        assert_eq!(client.tools(), []);
        let id = begin(&mut client, "act", json!({}));
        assert_refused(client.response(id), -32602, &["Unknown tool"]);
    }
}

#[test]
fn prompts_resources_and_templates_come_and_go_too() {
    for mut client in ERAS.map(listener) {
        client.server().add_prompt(ask).unwrap();
        assert_told(&mut client, "prompts");
        assert_eq!(client.prompt("ask", json!({})).unwrap(), [PromptMessage::user("Well?")]);
        assert!(client.server().remove_prompt("ask"));
        assert_told(&mut client, "prompts");
        assert_refused(client.prompt("ask", json!({})), -32602, &["Unknown prompt"]);

        for uri in ["x://1", "x://{id}"] {
            client.server().add_resource(at(uri)).unwrap();
            assert_told(&mut client, "resources");
            assert_eq!(client.read("x://1").unwrap()[0].uri, "x://1");
            assert!(client.server().remove_resource(uri));
            assert_told(&mut client, "resources");
            assert_mentions(&client.read("x://1").unwrap_err().message, &["Unknown resource"]);
        }
    }
}

#[test]
fn a_change_that_fails_is_announced_to_no_one() {
    for mut client in ERAS.map(listener) {
        client.server().add_tool(act).unwrap();
        assert_told(&mut client, "tools");
        for (tool, cause) in [(act(), "twice"), (act().name("a b"), "ASCII")] {
            assert_mentions(&client.server().add_tool(tool).unwrap_err().to_string(), &[cause]);
        }
        assert!(!client.server().remove_tool("other"));
        assert_told_nothing(&mut client);
    }
}

#[test]
fn updates_come_only_for_a_subscribed_uri_and_only_until_it_is_given_up() {
    for era in ERAS {
        let mut client = listener(era);
        client.server().resource_updated("x://other");
        client.server().resource_updated("x://watched");
        let update = client.receive();
        assert_eq!(update["method"], "notifications/resources/updated");
        assert_eq!(update["params"]["uri"], "x://watched");

        if era.is_modern() {
            client.cancel(1);
            client.tools();
        } else {
            client.request("resources/unsubscribe", json!({ "uri": "x://watched" })).unwrap();
        }
        client.server().resource_updated("x://watched");
        assert_told_nothing(&mut client);
    }
}

#[test]
fn a_modern_client_that_does_not_listen_is_told_nothing() {
    let mut client = TestClient::new(Server::new("changes"));
    client.server_description();
    client.server().add_tool(act).unwrap();
    assert_told_nothing(&mut client);
}

#[tool]
async fn linger(release: State<Notify>, journal: State<Journal>) -> &'static str {
    journal.note("started");
    release.notified().await;
    "old"
}

#[test]
fn a_running_call_finishes_after_its_tool_is_replaced() {
    let server = Server::new("changes").state(Notify::new()).state(Journal::default());
    let mut client = TestClient::new(server.tool(linger));
    let id = begin(&mut client, "linger", json!({}));
    Journal::of(&client).wait_for("started");
    assert!(client.server().remove_tool("linger"));
    client.server().add_tool(act().name("linger")).unwrap();
    assert_eq!(client.call("linger", json!({})).text(), "acted");

    client.server().state::<Notify>().unwrap().notify_one();
    assert_eq!(client.response(id).unwrap()["content"][0]["text"], "old");
    assert_eq!(client.metrics().calls("linger", "ok"), 2);
    assert_eq!(client.metrics().in_flight("linger"), 0);
}
