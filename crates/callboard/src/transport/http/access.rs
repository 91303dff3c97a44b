//! Who may come in: bearer tokens, and the CORS headers that let a browser's page try.

use std::sync::Arc;

use callboard_protocol::RpcError;
use http::header::{self, AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use serde_json::Value;

use super::challenge::{challenge, resource_metadata, scopes_to_ask_for};
use super::response::{self, Rejection};
use super::{HttpBody, bearer_token};
use crate::auth::{Auth, AuthError, Grant};
use crate::observer::Event;
use crate::outcome::Refusal;
use crate::runtime::Runtime;

pub(super) async fn authenticate(
    runtime: &Runtime,
    auth: &Arc<Auth>,
    head: &Parts,
) -> Result<Grant, Rejection> {
    let refuse = |status, code: Option<&str>, why: &str, scopes: &[String]| {
        runtime.observers.emit(Event::Unauthorized(code.unwrap_or("no_token")));
        let header = challenge(&runtime.settings, code.map(|code| (code, why)), scopes);
        Rejection::of(status, RpcError::new(RpcError::FORBIDDEN, why)).with_challenge(header)
    };
    let unauthorized =
        |code, why: &str| refuse(StatusCode::UNAUTHORIZED, code, why, &scopes_to_ask_for(runtime));

    let mut values = head.headers.get_all(AUTHORIZATION).iter();
    let first = values.next();
    let is_bare =
        first.is_some_and(|it| it.as_bytes().trim_ascii().eq_ignore_ascii_case(b"bearer"));
    let token = match bearer_token(&head.headers).map(str::from_utf8) {
        None if !is_bare => return Err(unauthorized(None, "This server needs a bearer token")),
        Some(Ok(token)) if !token.contains(' ') && values.all(|other| Some(other) == first) => {
            token
        }
        _ => {
            let why = "There must be one Authorization header, with Bearer and one token";
            return Err(refuse(StatusCode::BAD_REQUEST, Some("invalid_request"), why, &[]));
        }
    };
    let claims = match auth.recognize(token) {
        Some(claims) => claims,
        None => Box::pin(auth.verify(token)).await.map_err(|error| match error {
            AuthError::Invalid(why) => unauthorized(Some("invalid_token"), &why),
            AuthError::Unavailable(cause) => {
                tracing::debug!(cause, "cannot check a token");
                Rejection::unavailable(runtime.admission.refuse(Refusal::AuthUnavailable))
            }
        })?,
    };
    let needed = &runtime.settings.auth_scope;
    if !needed.iter().all(|scope| claims.has_scope(scope)) {
        let why = format!("This server needs the scope {}", needed.join(" and "));
        return Err(refuse(StatusCode::FORBIDDEN, Some("insufficient_scope"), &why, needed));
    }
    Ok(Grant { auth: auth.clone(), token: token.into(), claims })
}

/// The response for a handler that needs a scope. It names all that the client should ask for.
pub(super) fn forbid(runtime: &Runtime, message: Vec<u8>) -> Response<HttpBody> {
    runtime.observers.emit(Event::Unauthorized("insufficient_scope"));
    let error = serde_json::from_slice::<Value>(&message).unwrap_or_default()["error"].take();
    let mut scopes = runtime.settings.auth_scope.clone();
    let more =
        error["data"]["requiredScopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    scopes.extend(
        more.filter(|it| !runtime.settings.auth_scope.iter().any(|known| known == it))
            .map(Into::into),
    );
    let why = error["message"].as_str().unwrap_or_default();
    let mut response = response::json(StatusCode::FORBIDDEN, message);
    response.headers_mut().insert(
        WWW_AUTHENTICATE,
        challenge(&runtime.settings, Some(("insufficient_scope", why)), &scopes),
    );
    response
}

pub(super) fn metadata(runtime: &Runtime) -> Response<HttpBody> {
    match resource_metadata(runtime) {
        Some(metadata) => response::json(StatusCode::OK, metadata.to_string().into()),
        None => response::text(StatusCode::NOT_FOUND, "This server has no OAuth issuer.\n"),
    }
}

/// For an origin that the guard has let through.
pub(super) fn preflight(head: &Parts) -> Response<HttpBody> {
    let mut response = response::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("GET, POST, DELETE"),
    );
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600"));
    // `Mcp-Param-*` differ by tool, and a wildcard would not cover `Authorization`.
    for wanted in head.headers.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    response
}

pub(super) fn let_origin_read(response: &mut Response<HttpBody>, origin: HeaderValue) {
    let exposed = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After";
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed)),
        (header::VARY, HeaderValue::from_static("Origin")),
    ]);
}
