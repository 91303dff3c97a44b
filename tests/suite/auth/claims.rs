//! What a tool knows of its caller.

use callboard::Claims;
use callboard::testing::TestClient;

use super::*;
use crate::support::ERAS;
use crate::support::memory::assert_refused;

#[test]
fn each_kind_of_tool_sees_the_claims_of_the_token_that_called_it() {
    let rig = Rig::start(&[]);
    for first in ERAS.map(|era| rig.client(era, "ada", "")) {
        for (scope, email) in [("read", "old@example.com"), ("write", "new@example.com")] {
            let ada = first.with_token(&rig.token_with(json!({ "scope": scope, "email": email })));
            for tool in ["claims", "claims_blocking", "claims_isolated", "claims_task"] {
                let seen: Value = text_of(&ada.ask(call(1, tool, json!({})))).parse().unwrap();
                assert_eq!(seen, json!([rig.issuer.url, "ada", [scope], email]), "in {tool}");
            }
        }
    }
}

#[tool(scope = "admin")]
async fn team(context: Context) -> Option<String> {
    Some(context.claims()?.get("team")?.as_str()?.into())
}

#[test]
fn a_test_client_can_be_any_caller() {
    let client = |claims| TestClient::with_claims(Server::new("teams").tool(team), claims);
    let ada = Claims::new("test", "ada").with_claim("team", "engines");
    let mut admin = client(ada.clone().with_scopes(["admin"]));
    assert!(admin.call("team", json!({})).text().contains("engines"));

    let mut plain = client(ada);
    assert!(plain.tools().is_empty());
    assert_refused(plain.request("tools/call", json!({ "name": "team" })), FORBIDDEN, &["admin"]);
}
