//! Lists in pages.

use callboard::Resource;
use callboard::prelude::*;
use callboard::testing::TestClient;

use crate::support::column;
use crate::support::memory::*;

const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

#[tool]
async fn act() {}

#[prompt]
async fn ask() -> &'static str {
    "Well?"
}

/// A server with one of each kind of handler under each name.
fn server(names: impl IntoIterator<Item = impl ToString>) -> Server {
    names.into_iter().map(|name| name.to_string()).fold(Server::new("pages"), |server, name| {
        let at = |uri: String| Resource::new(&uri, &name, async |_| Ok("text"));
        (server.tool(act().name(&name)).prompt(ask().name(&name)))
            .resource(at(format!("x://{name}")))
            .resource(at(format!("x://{name}/{{id}}")))
    })
}

/// The names on one page, and the cursor of the next.
fn page(client: &mut TestClient, (method, member): (&str, &str), cursor: &Value) -> (Value, Value) {
    let result = client.request(method, json!({ "cursor": cursor })).unwrap();
    (json!(column(&result[member], "name")), result["nextCursor"].clone())
}

#[test]
fn a_long_list_is_one_page_unless_pages_are_asked_for() {
    let names: Vec<_> = (0..300).rev().map(|number| number.to_string()).collect();
    for mut client in clients(|| server(&names)) {
        for list in LISTS {
            assert_eq!(page(&mut client, list, &Value::Null), (json!(names), Value::Null));
        }
    }
}

#[test]
fn pages_cover_each_list_once_in_the_order_of_registration() {
    for mut client in clients(|| server(["d", "a", "c", "b"]).page_size(2)) {
        for list in LISTS {
            let (first, cursor) = page(&mut client, list, &Value::Null);
            assert_eq!(first, json!(["d", "a"]));
            assert_eq!(page(&mut client, list, &json!("")), (first, cursor.clone()));
            for _ in 0..2 {
                assert_eq!(page(&mut client, list, &cursor), (json!(["c", "b"]), Value::Null));
            }
        }
    }
}

#[test]
fn changes_between_pages_skip_and_repeat_nothing() {
    let mut client = TestClient::new(server(["a", "b", "c"]).page_size(2));
    let (_, cursor) = page(&mut client, LISTS[0], &Value::Null);
    assert!(client.server().remove_tool("a") && client.server().remove_tool("b"));
    client.server().add_tool(act().name("d")).unwrap();
    assert_eq!(page(&mut client, LISTS[0], &cursor), (json!(["c", "d"]), Value::Null));
}

#[test]
fn a_cursor_that_the_server_never_gave_is_invalid_params() {
    for mut client in clients(|| server(["a"])) {
        for (method, _) in LISTS {
            for cursor in [json!("nonsense"), json!(2), json!({})] {
                let result = client.request(method, json!({ "cursor": cursor }));
                assert_refused(result, -32602, &["cursor"]);
            }
        }
    }
}
