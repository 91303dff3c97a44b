//! The admin address: metrics and health.

use std::net::SocketAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};

use crate::runtime::Runtime;
use crate::transport::http::guard::Guard;
use crate::transport::http::response::{self, HttpBody};
use crate::transport::http::{health, normal_path};

pub(crate) struct Admin {
    runtime: Arc<Runtime>,
    /// Only on loopback. Beyond it, scrapers come by any name, and no page is fooled into it.
    guard: Option<Guard>,
}

impl Admin {
    pub(crate) fn new(runtime: &Arc<Runtime>, bound_to: SocketAddr) -> Arc<Self> {
        let guard = bound_to.ip().is_loopback().then(|| Guard::new(&runtime.settings, bound_to));
        Arc::new(Self { runtime: runtime.clone(), guard })
    }

    pub(crate) async fn serve(self: Arc<Self>, head: Parts) -> Response<HttpBody> {
        let path = normal_path(&head.uri);
        if let Some(response) = health(&self.runtime, &path) {
            return response;
        }
        if let Some(Err(refusal)) = self.guard.as_ref().map(|guard| guard.check(&head)) {
            return response::text(StatusCode::FORBIDDEN, refusal);
        }
        match (&*path, &head.method) {
            ("metrics", &Method::GET | &Method::HEAD) => self.metrics().await,
            _ => response::text(StatusCode::NOT_FOUND, "Not found. Metrics are at /metrics.\n"),
        }
    }

    async fn metrics(&self) -> Response<HttpBody> {
        let runtime = self.runtime.clone();
        // Hundreds of tools make megabytes of text, which is no work for the event loop.
        let Ok(text) = tokio::task::spawn_blocking(move || runtime.render_metrics()).await else {
            return response::empty(StatusCode::INTERNAL_SERVER_ERROR);
        };
        let kind = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response::typed(StatusCode::OK, kind, text)
    }
}
