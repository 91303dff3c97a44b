//! Handlers that need scopes, and lists that vary by caller.

use callboard::testing::TestClient;
use callboard::{CacheHint, CacheScope, Claims};

use super::*;
use crate::support::metrics::Scrape;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, assert_mentions, column};

#[track_caller]
fn assert_forbidden(response: Response, scopes: &str) {
    let mut response = response.expect(403);
    let wanted = format!(r#"scope="{scopes}""#);
    assert_mentions(
        challenge(&response),
        &[r#"error="insufficient_scope""#, METADATA_URL, &wanted],
    );
    assert_error(&response.json(), FORBIDDEN, &["scope"]);
}

fn admin_only() -> Value {
    call(1, "admin_only", json!({}))
}

#[test]
fn every_way_to_a_handler_needs_all_its_scopes() {
    let rig = Rig::start(&[]);
    let complete = |reference| {
        let params = json!({ "ref": reference, "argument": { "name": "name", "value": "" } });
        request(1, "completion/complete", params)
    };
    for era in ERAS {
        let subscribe = match era.is_modern() {
            true => {
                let filter = json!({ "resourceSubscriptions": ["vault://files/plan"] });
                request(1, "subscriptions/listen", json!({ "notifications": filter }))
            }
            false => request(1, "resources/subscribe", json!({ "uri": "vault://files/plan" })),
        };
        let lacking = rig.client(era, "ada", "write Admin reader");
        let granted = lacking.with_token(&rig.token("ada", "admin read write"));
        for (message, scopes) in [
            (admin_only(), "admin"),
            (call(1, "edit_task", json!({})), "read write"),
            (request(1, "resources/read", json!({ "uri": "vault://index" })), "read"),
            (request(1, "resources/read", json!({ "uri": "vault://files/plan" })), "read"),
            (request(1, "prompts/get", json!({ "name": "brief" })), "read"),
            (complete(json!({ "type": "ref/prompt", "name": "brief" })), "read"),
            (complete(json!({ "type": "ref/resource", "uri": "vault://files/{name}" })), "read"),
            (subscribe, "read"),
        ] {
            println!("for {message}");
            assert_forbidden(lacking.post(message.clone()), scopes);
            let mut response = granted.post(message).expect(200);
            let first = if response.is_stream() { response.message() } else { response.json() };
            assert_eq!(first["error"], Value::Null);
        }
    }
    assert_eq!(rig.server.metrics().calls("admin_only", "denied"), 2);
}

#[test]
fn a_batch_is_no_way_around_a_scope() {
    let rig = Rig::start(&[]);
    let ada = rig.client(Revision::V2025_03_26, "ada", "");
    let answers = ada.ask(json!([admin_only()]));
    assert_error(answers.get(0).unwrap_or(&answers), FORBIDDEN, &["admin"]);
}

#[test]
fn the_servers_own_scope_is_needed_for_everything_and_a_wide_scope_includes_narrow_ones() {
    let implies = ["root=admin", "admin=mcp", "admin=root"].map(|rule| ["--scope-implies", rule]);
    let rig = Rig::start(&[&["--auth-scope", "mcp"], implies.as_flattened()].concat());
    assert_forbidden(present(&rig.server, &rig.token("ada", "read")), "mcp");
    assert_forbidden(rig.client(Revision::MODERN, "ada", "mcp").post(admin_only()), "mcp admin");
    assert_eq!(text_of(&rig.client(Revision::MODERN, "ada", "root").ask(admin_only())), "ada");
}

fn lists_what_needs_scopes(client: &HttpClient) -> [bool; 4] {
    [
        ("tools/list", "tools", "admin_only"),
        ("prompts/list", "prompts", "brief"),
        ("resources/list", "resources", "index"),
        ("resources/templates/list", "resourceTemplates", "file"),
    ]
    .map(|(method, member, name)| {
        let answer = client.ask(request(1, method, json!({})));
        column(&answer["result"][member], "name").contains(&&json!(name))
    })
}

#[test]
fn lists_have_only_what_the_caller_may_use() {
    let rig = Rig::start(&[]);
    for era in ERAS {
        assert_eq!(lists_what_needs_scopes(&rig.client(era, "ada", "admin read")), [true; 4]);
        assert_eq!(lists_what_needs_scopes(&rig.client(era, "bob", "")), [false; 4]);
    }
}

#[test]
fn list_forbidden_shows_everything_and_asks_for_scopes_only_when_they_are_needed() {
    let rig = Rig::start(&["--list-forbidden"]);
    let bob = rig.client(Revision::MODERN, "bob", "");
    assert_eq!(lists_what_needs_scopes(&bob), [true; 4]);
    assert_forbidden(bob.post(admin_only()), "admin");
    assert!(!challenge(&rig.server.send(bare()).expect(401)).contains("scope="));
}

#[tool]
async fn open() {}

#[resource("vault://secret", scope = "read")]
async fn secret() -> &'static str {
    "hidden"
}

#[test]
fn what_varies_by_caller_is_never_marked_public() {
    let public = CacheHint { ttl: std::time::Duration::from_secs(60), scope: CacheScope::Public };
    for scope in ["read", "other"] {
        let server =
            Server::new("cached").list_cache(public).tool(open).resource(secret().cache(public));
        let claims = Claims::new("test", "ada").with_scopes([scope]);
        let mut client = TestClient::with_claims(server, claims);
        let mut marked =
            |method, params| client.request(method, params).unwrap()["cacheScope"].take();
        assert_eq!(marked("tools/list", json!({})), "public");
        assert_eq!(marked("resources/list", json!({})), "private");
        if scope == "read" {
            assert_eq!(marked("resources/read", json!({ "uri": "vault://secret" })), "private");
        }
    }
}

#[test]
fn stdio_needs_no_scopes_and_an_anonymous_caller_has_none() {
    let issuer = Issuer::empty();
    let guarded = trusting(&issuer.url, &["--auth-scope", "mcp"]);
    assert_eq!(
        text_of(&StdioServer::connect(guarded, Revision::MODERN).ask(admin_only())),
        "local"
    );

    let server = HttpServer::start(workbench(&[]));
    let refusal = server.client(Revision::MODERN).post(admin_only()).answer();
    assert_error(&refusal, FORBIDDEN, &["authenticates no one"]);
}
