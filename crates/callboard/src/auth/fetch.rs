//! Getting an issuer's documents over HTTP, by ways on which no one can alter them.

use std::net::IpAddr;

use http::Uri;
use serde_json::Value;

use super::jwt::spellings;
use super::{decode, web_address};
use crate::outcome::with_causes;

const LARGEST_DOCUMENT: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

fn is_on_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whoever could alter the keys on their way could be anyone.
fn protected(what: &str, url: &str) -> Result<Uri, String> {
    let uri = web_address(what, url)?;
    match uri.scheme_str() == Some("https") || is_on_loopback(&uri) {
        true => Ok(uri),
        false => Err(format!("{what} must use https, unless it is on loopback")),
    }
}

/// Checks the URL that `flag` gave, and makes the client that fetches from it.
pub(super) fn client_for(flag: &str, url: &str) -> Result<reqwest::Client, String> {
    let redirects = reqwest::redirect::Policy::custom(|next| {
        let is_safe = protected("a redirect", next.url().as_str()).is_ok();
        match is_safe && next.previous().len() < MOST_REDIRECTS {
            true => next.follow(),
            false => next.error("too many redirects, or one away from https"),
        }
    });
    let mut builder = reqwest::Client::builder().redirect(redirects);
    // Through a proxy, plain HTTP would leave this machine.
    if is_on_loopback(&protected(flag, url)?) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| with_causes(&error))
}

/// Tries the places of RFC 8414 and of OpenID Connect, in the order that MCP gives.
pub(super) async fn discover(client: &reqwest::Client, issuer: &str) -> Result<String, String> {
    let bare = issuer.trim_end_matches('/');
    let path_start = bare.match_indices('/').nth(2).map_or(bare.len(), |(at, _)| at);
    let (origin, path) = bare.split_at(path_start);
    let mut places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    let mut failures = Vec::new();
    for place in places {
        let found = get(client, &place).await.and_then(|metadata| {
            if !spellings(issuer).iter().any(|name| metadata["issuer"] == **name) {
                return Err(format!("{place} is about another issuer"));
            }
            let url = metadata["jwks_uri"].as_str().unwrap_or_default();
            protected("its jwks_uri", url).map(|_| url.into())
        });
        match found {
            Ok(url) => return Ok(url),
            Err(failure) => failures.push(failure),
        }
    }
    Err(failures.join("; "))
}

pub(super) async fn get(client: &reqwest::Client, url: &str) -> Result<Value, String> {
    let failed = |error: reqwest::Error| with_causes(&error);
    let response = client.get(url).header("accept", "application/json").send().await;
    let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > LARGEST_DOCUMENT {
            return Err(format!("{url} is too large"));
        }
    }
    serde_json::from_str(&decode(&body)).map_err(|error| format!("{url} is not JSON: {error}"))
}
