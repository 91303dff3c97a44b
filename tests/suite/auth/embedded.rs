//! A verifier of one's own, and authorization inside another program's router.

use callboard::tokio::net::TcpListener;
use callboard::tokio::runtime::Runtime;
use callboard::{AuthError, Claims, tokio};

use super::*;
use crate::support::process::ANY_PORT;
use crate::support::{ERAS, assert_mentions};

#[tool(name = "whoami", scope = "read")]
async fn subject(context: Context) -> String {
    context.claims().unwrap().subject().into()
}

async fn verify(token: String) -> Result<Claims, AuthError> {
    match &*token {
        "good" => Ok(Claims::new("directory", "ada").with_scopes(["admin"])),
        "unlucky" => Err(AuthError::Unavailable("db.internal is down".into())),
        _ => Err(AuthError::Invalid("Not \"ours\"\r\nX-Added: é".into())),
    }
}

fn server() -> Server {
    Server::new("own").store("memory").tool(subject).verifier(verify).scope_implies("admin=read")
}

#[test]
fn a_verifier_decides_beside_the_issuer_in_a_service_mounted_in_axum() {
    let key = Key::ed("key");
    let (issuer, event_loop) = (Issuer::empty(), Runtime::new().unwrap());
    let jwks = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&jwks, json!({ "keys": [key.jwk()] }).to_string()).unwrap();
    let server = server().public_url(PUBLIC_URL).auth_issuer(&issuer.url);
    let server = server.auth_jwks(jwks.path().to_str().unwrap());
    let metadata = "/.well-known/oauth-protected-resource/mcp";
    let (running, address) = event_loop.block_on(async {
        let socket = TcpListener::bind(ANY_PORT).await.unwrap();
        let (address, running) = (socket.local_addr().unwrap(), server.start().await.unwrap());
        let service = running.service(address).unwrap();
        let routes = axum::Router::new()
            .route_service("/mcp", service.clone())
            .route_service(metadata, service);
        tokio::spawn(async { axum::serve(socket, routes).await });
        (running, address)
    });

    assert_mentions(challenge(&bare().send(address).expect(401)), &[METADATA_URL]);
    let described = Request::new("GET", metadata).send(address).expect(200).json();
    assert_eq!(described["resource"], PUBLIC_URL);
    bare().at(metadata).send(address).expect(401);

    let mut claims = claims_of(&issuer.url, "bob");
    claims["scope"] = "read".into();
    for era in ERAS {
        for (token, name) in [("good", "ada"), (&key.sign(&claims), "bob")] {
            assert_eq!(text_of(&HttpClient::connect_as(address, era, token).ask(whoami())), name);
        }
    }
    let refusal = bare().bearer("bad").send(address).expect(401);
    assert_mentions(challenge(&refusal), &["invalid_token", "Not ours"]);
    assert_eq!(refusal.header("x-added"), None);
    assert!(!bare().bearer("unlucky").send(address).expect(503).text().contains("db.internal"));
    event_loop.block_on(running.shutdown()).unwrap();
}

#[test]
fn a_server_that_authenticates_may_serve_beyond_loopback() {
    let event_loop = Runtime::new().unwrap();
    let running = event_loop.block_on(server().start()).unwrap();
    // The service is only told the address. Nothing is bound.
    assert!(running.service("0.0.0.0:80".parse().unwrap()).is_ok());
}
