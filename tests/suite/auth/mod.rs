//! Authorization, against an issuer on loopback.

mod ageing;
mod api_keys;
mod challenges;
mod claims;
mod embedded;
mod flags;
mod issuer;
mod keys;
mod lapses;
mod ownership;
mod quotas;
mod scopes;
mod secrecy;
mod signing;
mod tokens;

use std::process::Command;
use std::time::SystemTime;

use callboard::Revision;
use callboard::prelude::*;

use crate::support::http::{Request, Response};
use crate::support::messages::*;
use crate::support::process::workbench;
use crate::support::served::{HttpClient, HttpServer};
use issuer::Issuer;
use signing::Key;

/// Only ever a name: nothing connects to it.
const PUBLIC_URL: &str = "https://mcp.example.com/mcp";
const METADATA_URL: &str = "https://mcp.example.com/.well-known/oauth-protected-resource/mcp";
const FORBIDDEN: i32 = -31004;

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// The workbench, with all its handlers for callers, trusting `issuer`.
fn trusting(issuer: &str, flags: &[&str]) -> Command {
    let mut command = workbench(&["--public-url", PUBLIC_URL, "--auth-issuer", issuer]);
    command.args(flags).env("WORKBENCH_CALLERS", "1");
    command
}

/// What a good token says.
fn claims_of(issuer: &str, subject: &str) -> Value {
    json!({ "iss": issuer, "aud": PUBLIC_URL, "sub": subject, "exp": now() + 3600 })
}

fn whoami() -> Value {
    call(1, "whoami", json!({}))
}

/// A call of `whoami` with no token.
fn bare() -> Request {
    Request::of(&modern(whoami()))
}

#[track_caller]
fn present(server: &HttpServer, token: &str) -> Response {
    server.send(bare().bearer(token))
}

#[track_caller]
fn challenge(response: &Response) -> &str {
    response.header("www-authenticate").expect("a challenge")
}

/// A server, and the issuer that it has found by discovery.
struct Rig {
    server: HttpServer,
    issuer: Issuer,
    key: Key,
}

impl Rig {
    fn start(flags: &[&str]) -> Self {
        let key = Key::ed("first");
        let issuer = Issuer::with_keys(&[key.jwk()]);
        Self { server: HttpServer::start(trusting(&issuer.url, flags)), issuer, key }
    }

    /// A good token of Ada's, with these claims changed, or removed if they are null.
    fn token_with(&self, changes: Value) -> String {
        let mut claims = claims_of(&self.issuer.url, "ada");
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        self.key.sign(&claims)
    }

    fn token(&self, subject: &str, scope: &str) -> String {
        self.token_with(json!({ "sub": subject, "scope": scope }))
    }

    #[track_caller]
    fn client(&self, revision: Revision, subject: &str, scope: &str) -> HttpClient {
        HttpClient::connect_as(self.server.address, revision, &self.token(subject, scope))
    }
}
