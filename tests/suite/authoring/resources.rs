//! Resources and their templates.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{CacheHint, Resource, ResourceContents};

use crate::support::memory::*;
use crate::support::{ERAS, assert_has, column};

/// Every note.
#[resource(
    "notes://all",
    title = "All notes",
    mime_type = "text/markdown",
    cache = CacheHint::public(Duration::from_secs(2)),
)]
fn all() -> &'static str {
    "# Notes"
}

/// One note.
#[resource("notes://{id}")]
async fn note(#[arg(min = 1)] id: i64) -> Result<Option<String>, ResourceError> {
    match id {
        404 => Ok(None),
        410 => Err(ResourceError::not_found("it was deleted")),
        _ => Ok(Some(format!("note {id}"))),
    }
}

#[resource("logs://{day}{?limit,verbose}")]
async fn logs(day: String, #[arg(default = 10)] limit: u8, verbose: Option<bool>) -> Value {
    json!([day, limit, verbose])
}

#[resource("files://{+path}")]
async fn file(path: String) -> String {
    path
}

fn server() -> Server {
    // The template comes first, yet must not hide the fixed URI that it matches.
    Server::new("resources").resource(note).resource(all).resource(logs).resource(file)
}

#[track_caller]
fn text_at(client: &mut TestClient, uri: &str) -> Value {
    json!(client.read(uri).unwrap())[0]["text"].take()
}

#[test]
fn fixed_uris_and_templates_are_listed_apart() {
    for mut client in clients(server) {
        let fixed = json!([{
            "uri": "notes://all", "name": "all", "title": "All notes",
            "description": "Every note.", "mimeType": "text/markdown",
        }]);
        assert_eq!(client.request("resources/list", json!({})).unwrap()["resources"], fixed);
        let listed = client.request("resources/templates/list", json!({})).unwrap();
        let templates = &listed["resourceTemplates"];
        let uris = ["notes://{id}", "logs://{day}{?limit,verbose}", "files://{+path}"];
        assert_eq!(column(templates, "uriTemplate"), uris);
        assert_has(
            &templates[0],
            json!({ "name": "note", "description": "One note.", "uri": null }),
        );
    }
}

#[test]
fn a_read_gives_the_uri_that_was_asked_for_and_the_declared_type() {
    let cases =
        [("notes://all", "# Notes", "text/markdown"), ("notes://7", "note 7", "text/plain")];
    for mut client in clients(server) {
        for (uri, text, mime_type) in cases {
            let expected = ResourceContents::text(uri, text).with_mime_type(mime_type);
            assert_eq!(client.read(uri).unwrap(), [expected]);
        }
    }
}

#[test]
fn variables_are_decoded_and_converted_even_in_strict_mode() {
    let cases = [
        ("logs://007", r#"["007",10,null]"#),
        ("logs://a%20b%2Fc?verbose=true&stray=1&limit=3", r#"["a b/c",3,true]"#),
        ("files://docs/caf%C3%A9..md", "docs/café..md"),
    ];
    for mut client in clients(|| server().strict_arguments(true)) {
        for (uri, text) in cases {
            assert_eq!(text_at(&mut client, uri), text);
        }
    }
}

#[test]
fn every_kind_of_miss_has_the_eras_code_and_names_the_uri() {
    let cases = [
        ("other://1", "Unknown resource"),
        ("notes://1/extra", "Unknown resource"),
        ("notes://404", "no such resource"),
        ("notes://410", "it was deleted"),
        ("notes://seven", "`id` must be an integer"),
        ("notes://0", "at least 1"),
        ("logs://x?limit=256", "`limit`"),
    ];
    for (era, code) in ERAS.into_iter().zip([-32602, -32002]) {
        let mut client = client(server(), era);
        for (uri, cause) in cases {
            let error = assert_refused(client.read(uri), code, &[uri, cause]);
            assert_eq!(json!(error.data), json!({ "uri": uri }));
        }
    }
}

#[test]
fn a_variable_cannot_leave_its_folder_unless_the_author_allows_it() {
    let mut guarded = TestClient::new(server());
    let mut open = TestClient::new(Server::new("open").resource(file().any_path(true)));
    let cases = [
        ("../x", "../x"),
        ("a/%2E%2E/x", "a/../x"),
        ("a%5C..%5Cx", "a\\..\\x"),
        ("/x", "/x"),
        ("C:/x", "C:/x"),
        ("a%00", "a\0"),
    ];
    for (path, decoded) in cases {
        let uri = format!("files://{path}");
        assert_refused(guarded.read(&uri), -32602, &["absolute path"]);
        assert_eq!(text_at(&mut open, &uri), decoded);
    }
}

#[test]
fn a_read_carries_its_resources_cache_hint() {
    let mut client = TestClient::new(server());
    for (uri, ttl, scope) in [("notes://all", 2000, "public"), ("notes://1", 0, "private")] {
        let result = client.request("resources/read", json!({ "uri": uri })).unwrap();
        assert_has(&result, json!({ "ttlMs": ttl, "cacheScope": scope }));
    }
}

#[test]
fn the_return_type_decides_between_text_json_and_bytes() {
    let parts = async |context: Context| {
        let uri = context.uri().unwrap();
        Ok(vec![ResourceContents::text(format!("{uri}/a"), "a"), ResourceContents::bytes(uri, "b")])
    };
    let server = Server::new("kinds")
        .resource(Resource::new("x://bytes", "bytes", async |_| Ok(vec![0u8, 255])))
        .resource(Resource::new("x://json", "json", async |_| Ok(Json([1.5]))))
        .resource(Resource::new("x://nan", "nan", async |_| Ok(Json([f64::NAN]))))
        .resource(Resource::new("x://parts/{any}", "parts", parts));
    let mut client = TestClient::new(server);
    let cases = [
        ("x://bytes", json!([{ "blob": "AP8=", "mimeType": "application/octet-stream" }])),
        ("x://json", json!([{ "text": "[1.5]", "mimeType": "application/json" }])),
        ("x://parts/1", json!([{ "uri": "x://parts/1/a", "text": "a" }, { "blob": "Yg==" }])),
    ];
    for (uri, contents) in cases {
        assert_has(&json!(client.read(uri).unwrap()), contents);
    }
    assert_refused(client.read("x://nan"), -32603, &["infinite or undefined"]);
}

#[test]
fn templates_are_tried_in_the_order_that_they_were_added() {
    let named =
        |uri, name: &'static str| Resource::new(uri, name, move |_| async move { Ok(name) });
    let server = Server::new("order").resource(named("x://{a}.md", "narrow"));
    let mut client = TestClient::new(server.resource(named("x://{+a}", "wide")));
    assert_eq!(text_at(&mut client, "x://a.md"), "narrow");
    assert_eq!(text_at(&mut client, "x://b/a.md"), "wide");
}
