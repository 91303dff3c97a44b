//! The admin address: metrics, health and the console.

mod console;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;

use crate::runtime::{AdminRequest, ServerHandle};
use crate::telemetry::Telemetry;
use crate::transport::http::response;
use crate::transport::{Guard, HttpBody, bearer_token, health, normal_path};
use http::header::{self, HeaderName};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};

use token::Token;
pub(crate) use token::TokenFile;
pub use token::admin_token_file;

/// The console loads nothing from elsewhere, runs no inline script, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) struct Admin {
    server: ServerHandle,
    telemetry: Telemetry,
    /// Only on loopback. Beyond it, scrapers come by any name, and no page is fooled into it.
    guard: Option<Guard>,
    token: Token,
}

impl Admin {
    pub(crate) fn new(
        server: ServerHandle,
        telemetry: Telemetry,
        bound_to: SocketAddr,
    ) -> (Arc<Self>, Option<TokenFile>) {
        let is_loopback = bound_to.ip().to_canonical().is_loopback();
        let guard = is_loopback.then(|| Guard::new(&server.runtime.settings, bound_to));
        let given = server.runtime.settings.admin_token.clone();
        let (token, file) = given.map_or_else(|| Token::make(bound_to), |it| (Token(it), None));
        (Arc::new(Self { server, telemetry, guard, token }), file)
    }

    /// What follows the address in a link to the console. It has the token only if that was made here.
    pub(crate) fn console_path(&self) -> Option<String> {
        match self.server.runtime.settings.admin_token {
            Some(_) => Some("/".into()),
            None => self.has_console().then(|| format!("/#token={}", self.token.0)),
        }
    }

    /// Whether anyone can use the console.
    fn has_console(&self) -> bool {
        self.guard.is_some() || self.server.runtime.settings.admin_token.is_some()
    }

    pub(crate) async fn serve(self: Arc<Self>, head: Parts) -> Response<HttpBody> {
        let path = normal_path(&head.uri);
        if let Some(response) = health(&self.server.runtime.lifecycle, &path) {
            let stall = self.telemetry.watchdog.hold_up.lock().describe();
            return stall
                .map_or(response, |it| response::text(StatusCode::SERVICE_UNAVAILABLE, it + "\n"));
        }
        if let Some(Err(refusal)) = self.guard.as_ref().map(|guard| guard.check(&head)) {
            return response::text(StatusCode::FORBIDDEN, refusal);
        }
        let is_read = matches!(head.method, Method::GET | Method::HEAD);
        let mut response = match (&*path, console::asset(&path)) {
            ("metrics", _) if is_read => {
                self.render("text/plain; version=0.0.4; charset=utf-8", |it| it.server.metrics())
                    .await
            }
            _ if !self.has_console() && !self.has_token(&head) => {
                let why = "Beyond loopback there is only /metrics, unless --admin-token is set.\n";
                response::text(StatusCode::FORBIDDEN, why)
            }
            (_, Some((kind, file))) if is_read => {
                response::typed(StatusCode::OK, HeaderValue::from_static(kind), file)
            }
            (path, _) if path.starts_with("api/") => self.serve_api(&head, path).await,
            _ => not_found(),
        };
        let headers = [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
            (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        ];
        response
            .headers_mut()
            .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }

    async fn serve_api(self: &Arc<Self>, head: &Parts, path: &str) -> Response<HttpBody> {
        if !is_same_origin(head) {
            return response::text(StatusCode::FORBIDDEN, "Only the console's own page may ask.\n");
        }
        let runtime = &self.server.runtime;
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let (method, query) = (&head.method, query.into_owned().collect());
        let request = AdminRequest { method, path: &path["api/".len()..], query };
        let served = runtime.extensions.all().find_map(|it| it.administer(&request));
        // The console's own state holds no argument, result or cause.
        if (served.is_some() || runtime.settings.admin_token.is_some()) && !self.has_token(head) {
            return response::text(StatusCode::UNAUTHORIZED, "This needs the --admin-token.\n");
        }
        if let Some(served) = served {
            return match served.await {
                Ok(json) => response::json(StatusCode::OK, json.to_string().into()),
                Err((status, why)) => response::text(status, why + ".\n"),
            };
        }
        let call = path.strip_prefix("api/cancel/").and_then(|id| id.parse().ok());
        match (&head.method, call) {
            (&Method::GET, _) if path == "api/state" => {
                let filter =
                    console::Filter::new(request.query.get("find").map_or("", String::as_str));
                self.render("application/json", move |admin| console::state(admin, &filter)).await
            }
            (&Method::POST, Some(call)) => {
                match console::cancel(&self.server.runtime, call).await {
                    Ok(true) => response::empty(StatusCode::NO_CONTENT),
                    Ok(false) => {
                        response::text(StatusCode::NOT_FOUND, "That call is not running.\n")
                    }
                    Err(error) => response::text(StatusCode::SERVICE_UNAVAILABLE, error.message),
                }
            }
            _ => not_found(),
        }
    }

    fn has_token(&self, head: &Parts) -> bool {
        bearer_token(&head.headers).is_some_and(|sent| self.token.is(sent))
    }

    /// Hundreds of tools or thousands of calls make work that is not for the event loop.
    async fn render(
        self: &Arc<Self>,
        kind: &'static str,
        render: impl FnOnce(&Self) -> String + Send + 'static,
    ) -> Response<HttpBody> {
        let admin = self.clone();
        match tokio::task::spawn_blocking(move || render(&admin)).await {
            Ok(text) => response::typed(StatusCode::OK, HeaderValue::from_static(kind), text),
            Err(_) => response::empty(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}

fn not_found() -> Response<HttpBody> {
    response::text(StatusCode::NOT_FOUND, "Not found. Metrics are at /metrics.\n")
}

/// A page on another port of localhost is another origin too.
fn is_same_origin(head: &Parts) -> bool {
    let text = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) if !matches!(site, "same-origin" | "none") => false,
        // The browser vouches for it, whatever a proxy has done to `Host`.
        (Some("same-origin"), _) | (_, None) => true,
        (_, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
        }
    }
}
