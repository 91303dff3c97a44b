//! One server made of several.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Resource, Revision};

use super::middleware::audit;
use crate::support::column;
use crate::support::memory::*;
use crate::support::metrics::Scrape;

struct Owner {
    name: &'static str,
}

#[tool]
async fn who(owner: State<Owner>) -> &'static str {
    owner.name
}

#[prompt]
async fn greet(owner: State<Owner>) -> &'static str {
    owner.name
}

fn part(name: &'static str) -> Server {
    let page = Resource::new(&format!("{name}://page"), "page", move |_| async move { Ok(name) });
    Server::new(name).state(Owner { name }).tool(who).prompt(greet).resource(page)
}

fn tool_names(client: &mut TestClient) -> Vec<String> {
    client.tools().into_iter().map(|tool| tool.name).collect()
}

#[test]
fn prefixes_nest_on_names_but_not_on_uris_and_each_part_keeps_its_state() {
    let whole =
        || Server::new("whole").merge(part("a")).mount("x", part("b").mount("y", part("c")));
    for mut client in clients(whole) {
        assert_eq!(tool_names(&mut client), ["who", "x_who", "x_y_who"]);
        for (prefix, owner) in [("", "a"), ("x_", "b"), ("x_y_", "c")] {
            let tool = format!("{prefix}who");
            assert_eq!(client.call(&tool, json!({})).text(), owner);
            assert_eq!(client.metrics().calls(&tool, "ok"), 1);
            let messages = client.prompt(&format!("{prefix}greet"), json!({})).unwrap();
            assert_eq!(messages, [PromptMessage::user(owner)]);
            assert_eq!(json!(client.read(&format!("{owner}://page")).unwrap())[0]["text"], owner);
        }
        let listed = client.request("resources/list", json!({})).unwrap();
        assert_eq!(column(&listed["resources"], "uri"), ["a://page", "b://page", "c://page"]);
    }
}

#[test]
fn a_part_sees_its_parents_state_but_not_a_siblings() {
    let stateless = || Server::new("stateless").tool(who);
    let mut client = TestClient::new(part("parent").mount("x", stateless()));
    assert_eq!(client.call("x_who", json!({})).text(), "parent");

    let siblings = Server::new("whole").merge(part("a")).mount("x", stateless());
    let error = TestClient::connect(siblings, Revision::MODERN).err().expect("it does not start");
    crate::support::assert_mentions(&error.to_string(), &["x_who", "Owner"]);
}

#[test]
fn outer_middleware_covers_every_part_and_a_parts_covers_only_its_own() {
    let whole = Server::new("whole").state(Journal::default());
    let whole = whole.mount("a", part("a").middleware(audit("inner"))).mount("b", part("b"));
    let mut client = TestClient::new(whole.middleware(audit("outer")));
    client.call("a_who", json!({}));
    client.call("b_who", json!({}));
    let events = ["outer a_who", "inner a_who", "inner ok", "outer ok", "outer b_who", "outer ok"];
    assert_eq!(Journal::of(&client).events(), events);
}

#[test]
fn instructions_are_joined_and_the_identity_is_the_outer_servers() {
    let whole = part("a").instructions("First.").mount("b", part("b").instructions("Second."));
    let description = client(whole, Revision::LEGACY).server_description();
    assert_eq!(description["instructions"], "First.\n\nSecond.");
    assert_eq!(description["serverInfo"]["name"], "a");
}

#[tool]
async fn swap(context: Context) -> Result<bool, ToolError> {
    context.server().add_tool(who().name("heir"))?;
    Ok(context.server().remove_tool("who"))
}

#[test]
fn a_parts_changes_at_run_time_take_its_prefix_state_and_middleware() {
    let inner = part("b").tool(swap).middleware(audit("inner"));
    let mut client = TestClient::new(part("a").state(Journal::default()).mount("x", inner));
    assert_eq!(client.call("x_swap", json!({})).text(), "true");
    assert_eq!(tool_names(&mut client), ["who", "x_swap", "x_heir"]);
    assert_eq!(client.call("x_heir", json!({})).text(), "b");
    assert_eq!(Journal::of(&client).events()[2..], ["inner x_heir", "inner ok"]);
}

#[test]
fn a_parts_state_is_cleaned_up_before_its_parents() {
    let journal = Journal::default();
    let closing = |name| {
        let journal = journal.clone();
        part(name).on_shutdown(async move |owner: State<Owner>| journal.note(owner.name))
    };
    drop(TestClient::new(closing("parent").mount("x", closing("part"))));
    assert_eq!(journal.events(), ["part", "parent"]);
}
