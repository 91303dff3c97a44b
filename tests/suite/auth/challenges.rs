//! What a client with no good token is told, and what a browser is.

use super::*;
use crate::support::metrics::Scrape;
use crate::support::{assert_has, assert_mentions};

const METADATA: &str = "/.well-known/oauth-protected-resource";

#[test]
fn the_metadata_is_at_both_paths_and_needs_no_token() {
    let rig = Rig::start(&["--auth-scope", "mcp", "--auth-scope", "offline_access"]);
    for path in [METADATA.into(), format!("{METADATA}/mcp")] {
        let request = Request::new("GET", &path).header("Host", "mcp.example.com");
        let expected = json!({
            "resource": PUBLIC_URL,
            "authorization_servers": [rig.issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["admin", "mcp", "read", "write"],
        });
        assert_has(&rig.server.send(request).expect(200).json(), expected);
    }
    for path in ["/healthz", "/readyz"] {
        crate::support::wait_until(path, || {
            rig.server.send(Request::new("GET", path)).status == 200
        });
    }
}

#[test]
fn a_request_with_no_token_in_its_header_gets_401_and_the_way_to_one() {
    let rig = Rig::start(&[]);
    let token = rig.token("ada", "");
    let session = rig.client(Revision::LEGACY, "ada", "");
    let requests = [
        bare(),
        bare().at(&format!("/mcp?access_token={token}")),
        bare().header("Authorization", "Basic YWRhOmFkYQ=="),
        bare().header("Authorization", &token),
        Request::of(&initialize(Revision::LEGACY)),
        session.request(whoami()).without("Authorization"),
        session.get().without("Authorization"),
        Request::new("DELETE", "/mcp").header("Mcp-Session-Id", session.session.as_ref().unwrap()),
    ];
    let count = requests.len() as f64;
    for request in requests {
        let mut response = rig.server.send(request).expect(401);
        let expected =
            format!(r#"Bearer resource_metadata="{METADATA_URL}", scope="admin read write""#);
        assert_eq!(challenge(&response), expected);
        assert_error(&response.json(), FORBIDDEN, &["bearer token"]);
    }
    assert_eq!(text_of(&session.ask(whoami())), "ada");
    let metrics = rig.server.metrics();
    assert_eq!(metrics.value("callboard_auth_failures_total", &[("reason", "no_token")]), count);
    assert_eq!(metrics.calls("whoami", "ok"), 1);
}

#[test]
fn a_malformed_header_gets_400_and_a_loosely_written_one_is_taken() {
    let rig = Rig::start(&[]);
    let (ada, bob) = (rig.token("ada", ""), rig.token("bob", ""));
    for request in [
        bare().header("Authorization", "Bearer"),
        bare().bearer(&format!("Bearer {ada}")),
        bare().bearer(&ada).also("Authorization", &format!("Bearer {bob}")),
    ] {
        let response = rig.server.send(request).expect(400);
        assert_mentions(challenge(&response), &[r#"error="invalid_request""#]);
    }
    for value in [format!("bearer {ada}"), format!("BEARER   {ada} ")] {
        let mut response = rig.server.send(bare().header("authorization", &value)).expect(200);
        assert_eq!(text_of(&response.answer()), "ada");
    }
}

#[test]
fn a_page_of_an_allowed_origin_can_ask_and_read_each_answer() {
    let origin = "https://app.example.com";
    let rig = Rig::start(&["--allowed-origin", origin]);
    let wanted = "authorization, content-type, mcp-param-region";
    let preflight = (Request::new("OPTIONS", "/mcp").header("Origin", origin))
        .header("Access-Control-Request-Method", "POST")
        .header("Access-Control-Request-Headers", wanted);
    for path in ["/mcp", METADATA] {
        let allowed = rig.server.send(preflight.clone().at(path)).expect(204);
        assert_eq!(allowed.header("access-control-allow-origin"), Some(origin));
        assert_eq!(allowed.header("access-control-allow-headers"), Some(wanted));
        assert_eq!(allowed.header("access-control-allow-methods"), Some("GET, POST, DELETE"));
    }
    let ada = rig.client(Revision::LEGACY, "ada", "");
    for (request, status) in [
        (bare(), 401),
        (Request::new("GET", METADATA), 200),
        (ada.request(whoami()), 200),
        (ada.get(), 200),
        (ada.request(call(1, "admin_only", json!({}))), 403),
        (preflight, 204),
    ] {
        let response = rig.server.send(request.clone().header("Origin", origin)).expect(status);
        assert_eq!(response.header("access-control-allow-origin"), Some(origin));
        assert_eq!(response.header("vary"), Some("Origin"));
        assert_eq!(response.header("access-control-allow-credentials"), None);
        let exposed = response.header("access-control-expose-headers").unwrap();
        assert_mentions(exposed, &["Mcp-Session-Id", "WWW-Authenticate"]);

        let foreign = rig.server.send(request.header("Origin", "https://other.example"));
        assert_eq!(foreign.expect(403).header("access-control-allow-origin"), None);
    }
}
