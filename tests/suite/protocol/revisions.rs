//! Each client gets the fields and the kinds of content that its revision has, and no others.

use callboard::Revision::{self, *};
use callboard::prelude::*;
use callboard::{Annotations, ResourceContents, Role};

use crate::support::assert_has;
use crate::support::memory::client;
use crate::support::messages::*;
use crate::support::process::everything;
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;

const ICON: &str = "https://example.com/icon.png";

fn hints() -> Annotations {
    let last_modified = Some("2026-01-01T00:00:00Z".into());
    Annotations { audience: vec![Role::User], priority: Some(0.5), last_modified }
}

fn blocks() -> Vec<Content> {
    vec![
        Content::text("words").with_annotations(hints()).with_meta("k", json!(1)),
        Content::image([1], "image/png"),
        Content::resource(ResourceContents::bytes("x://bytes", [2])),
        Content::audio([3], "audio/wav"),
        Content::link("x://page", "page"),
    ]
}

/// A tool.
#[tool(title = "Sum", read_only, icon = ICON, meta = json!({ "k": 1 }))]
async fn sum(context: Context) -> u8 {
    context.report(Progress::new(1).of(2).message("half"));
    3
}

#[tool]
async fn show() -> Vec<Content> {
    blocks()
}

#[tool]
async fn data_alone() -> ToolResult {
    ToolResult::default().with_structured(&json!({ "a": 1 })).with_meta("k", json!(1))
}

/// A resource.
#[resource("x://page", title = "Page", icon = ICON, meta = json!({ "k": 1 }), annotations = hints())]
async fn page() -> &'static str {
    "text"
}

/// A template.
#[resource("x://{id}", title = "Pages", icon = ICON, meta = json!({ "k": 1 }))]
async fn pages(id: String) -> String {
    id
}

/// A prompt.
#[prompt(title = "Tour", icon = ICON, meta = json!({ "k": 1 }))]
async fn tour() -> Vec<Content> {
    blocks()
}

fn server() -> Server {
    let server = Server::new("full").title("Full").description("All").website(ICON).icon(ICON);
    server.tool(sum).tool(show).tool(data_alone).resource(page).resource(pages).prompt(tour)
}

/// The members of an object, under the revision that added them.
type History = [(Revision, &'static str)];

#[track_caller]
fn assert_members(object: &Value, revision: Revision, history: &History) {
    let known = history.iter().filter(|(since, _)| *since <= revision);
    let mut expected: Vec<_> = known.flat_map(|(_, names)| names.split(' ')).collect();
    let mut actual: Vec<_> = object.as_object().expect("an object").keys().collect();
    expected.sort();
    actual.sort();
    assert_eq!(actual, expected);
}

#[test]
fn the_servers_description_has_its_revisions_fields() {
    for revision in Revision::ALL {
        let description = client(server(), revision).server_description();
        let info = match revision.is_modern() {
            true => &description["_meta"]["io.modelcontextprotocol/serverInfo"],
            false => &description["serverInfo"],
        };
        let history = [
            (V2024_11_05, "name version"),
            (V2025_06_18, "title"),
            (V2025_11_25, "description websiteUrl icons"),
        ];
        assert_members(info, revision, &history);
        let capabilities = &description["capabilities"];
        assert_has(capabilities, json!({ "tools": {}, "resources": {}, "prompts": {} }));
        assert_eq!(capabilities["completions"].is_object(), revision >= V2025_03_26);
    }
}

#[test]
fn lists_have_their_revisions_fields() {
    let shared =
        [(V2024_11_05, "name description"), (V2025_06_18, "title _meta"), (V2025_11_25, "icons")];
    let tool =
        [(V2024_11_05, "inputSchema"), (V2025_03_26, "annotations"), (V2025_06_18, "outputSchema")];
    let lists: [(_, _, &History); 4] = [
        ("tools/list", "tools", &tool),
        ("prompts/list", "prompts", &[(V2024_11_05, "arguments")]),
        ("resources/list", "resources", &[(V2024_11_05, "uri mimeType annotations")]),
        ("resources/templates/list", "resourceTemplates", &[(V2024_11_05, "uriTemplate mimeType")]),
    ];
    for revision in Revision::ALL {
        let mut client = client(server(), revision);
        for (method, member, own) in lists {
            let result = client.request(method, json!({})).unwrap();
            let envelope =
                [(V2024_11_05, member), (V2026_07_28, "resultType _meta ttlMs cacheScope")];
            assert_members(&result, revision, &envelope);
            assert_members(&result[member][0], revision, &[&shared, own].concat());
        }
    }
}

#[test]
fn results_and_progress_have_their_revisions_fields() {
    let modern = (V2026_07_28, "resultType _meta");
    for revision in Revision::ALL {
        let mut client = client(server(), revision);
        let params = json!({ "name": "sum", "_meta": { "progressToken": 1 } });
        let called = client.request("tools/call", params).unwrap();
        let history =
            [(V2024_11_05, "content isError"), (V2025_06_18, "structuredContent"), modern];
        assert_members(&called, revision, &history);
        assert_eq!(called["content"][0]["text"], "3");

        let history = [(V2024_11_05, "progressToken progress total"), (V2025_03_26, "message")];
        assert_members(&client.take_notifications()[0]["params"], revision, &history);

        let read = client.request("resources/read", json!({ "uri": "x://page" })).unwrap();
        let history = [(V2024_11_05, "contents"), (V2026_07_28, "ttlMs cacheScope"), modern];
        assert_members(&read, revision, &history);

        let got = client.request("prompts/get", json!({ "name": "tour" })).unwrap();
        assert_members(&got, revision, &[(V2024_11_05, "description messages"), modern]);
    }
}

#[test]
fn each_kind_of_content_is_sent_or_else_described_in_text() {
    for revision in Revision::ALL {
        let mut client = client(server(), revision);
        let content = json!(client.call("show", json!({})).content);
        let messages = json!(client.prompt("tour", json!({})).unwrap());
        assert_eq!(json!(crate::support::column(&messages, "content")), content);

        let history = [(V2024_11_05, "type text annotations"), (V2025_06_18, "_meta")];
        assert_members(&content[0], revision, &history);
        let history = [(V2024_11_05, "audience priority"), (V2025_06_18, "lastModified")];
        assert_members(&content[0]["annotations"], revision, &history);
        assert_eq!(content[1], json!({ "type": "image", "data": "AQ==", "mimeType": "image/png" }));
        let resource = json!({ "uri": "x://bytes", "blob": "Ag==" });
        assert_eq!(content[2], json!({ "type": "resource", "resource": resource }));

        let audio = json!({ "type": "audio", "data": "Aw==", "mimeType": "audio/wav" });
        let link = json!({ "type": "resource_link", "uri": "x://page", "name": "page" });
        let later = [(V2025_03_26, audio, "audio/wav"), (V2025_06_18, link, "x://page")];
        for (index, (since, block, gist)) in (3..).zip(later) {
            if revision >= since {
                assert_eq!(content[index], block);
            } else {
                assert!(content[index]["text"].as_str().unwrap().contains(gist), "{content}");
            }
        }
    }
}

#[test]
fn a_result_with_only_structured_content_reaches_an_old_client_as_text() {
    for revision in Revision::ALL {
        let result = client(server(), revision).call("data_alone", json!({}));
        let data =
            if revision >= V2025_06_18 { result.structured().to_string() } else { result.text() };
        assert_eq!(data, r#"{"a":1}"#);
        assert_eq!(result.meta.unwrap()["k"], 1);
    }
}

#[test]
fn a_version_that_initialize_cannot_give_is_answered_with_the_newest_that_it_can() {
    for asked in ["2026-07-28", "2099-01-01", "2024-10-07", ""] {
        let mut hello = initialize(Revision::LEGACY);
        hello["params"]["protocolVersion"] = json!(asked);
        let response = StdioServer::start(everything(&[])).ask(hello);
        assert_eq!(response["result"]["protocolVersion"], "2025-11-25", "{asked}");
    }
}

#[test]
fn one_process_serves_clients_of_every_http_revision_at_once() {
    let server = HttpServer::start(everything(&[]));
    let revisions = [V2025_03_26, V2026_07_28, V2025_06_18, V2025_11_25];
    for (revision, client) in revisions.map(|revision| (revision, server.client(revision))) {
        let listed = client.ask(request(1, "tools/list", json!({})));
        let first = &listed["result"]["tools"][0];
        assert_eq!(first["title"].is_string(), revision >= V2025_06_18, "{revision}");
        assert_eq!(first["icons"].is_array(), revision >= V2025_11_25, "{revision}");
        assert_eq!(listed["result"]["resultType"].is_string(), revision.is_modern());
    }
}
