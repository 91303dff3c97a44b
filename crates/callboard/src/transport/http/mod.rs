//! Streamable HTTP, for clients of both eras at one endpoint.

mod access;
mod connection;
mod endpoint;
pub(crate) mod events;
pub(crate) mod guard;
pub(crate) mod listener;
pub(crate) mod replay;
mod request;
pub(crate) mod response;
mod sessions;
mod stalls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode};
use http_body::Body;

use crate::auth::challenge::METADATA_PATH;
use crate::runtime::Runtime;
use guard::Guard;
pub(crate) use request::{bearer_token, normal_path};
use response::HttpBody;

/// The MCP endpoint as a tower `Service`, from [`RunningServer::service`](crate::RunningServer::service).
/// It answers on whatever path it is mounted at. For OAuth, also mount it at
/// `/.well-known/oauth-protected-resource/mcp`.
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

struct Endpoint {
    runtime: Arc<Runtime>,
    guard: Guard,
}

impl HttpService {
    pub(crate) fn new(runtime: &Arc<Runtime>, bound_to: SocketAddr) -> Self {
        let guard = Guard::new(&runtime.settings, bound_to);
        Self(Arc::new(Endpoint { runtime: runtime.clone(), guard }))
    }

    /// Serves Callboard's own listener, which also has the health checks.
    pub(crate) async fn route<B: Body + Unpin>(self, request: Request<B>) -> Response<HttpBody> {
        let path = request::normal_path(request.uri());
        if path == "mcp" || path.starts_with(METADATA_PATH) {
            return self.0.serve(request).await;
        }
        health(&self.0.runtime, &path).unwrap_or_else(|| {
            response::text(StatusCode::NOT_FOUND, "Not found. MCP is at /mcp.\n")
        })
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: Body + Send + 'static,
    B::Data: Send,
{
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let endpoint = self.0.clone();
        async move { Ok(endpoint.serve(request.map(Box::pin)).await) }.boxed()
    }
}

/// Answers a health check. It has no Host check, since probes come by any address.
pub(crate) fn health(runtime: &Runtime, path: &str) -> Option<Response<HttpBody>> {
    let is_well = match path {
        "healthz" => runtime.failure().is_none(),
        "readyz" => runtime.is_ready(),
        _ => return None,
    };
    Some(match is_well {
        true => response::text(StatusCode::OK, "ok\n"),
        false => response::text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    })
}
