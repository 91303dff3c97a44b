//! Streamable HTTP, for clients of both eras at one endpoint.

mod access;
mod challenge;
mod connection;
mod endpoint;
mod events;
mod guard;
mod listener;
mod replay;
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

use crate::auth::Auth;
use crate::replicas::{Replicas, Resume};
use crate::runtime::Runtime;
use crate::storage::StoredSessions;
use crate::supervision::Lifecycle;
use challenge::METADATA_PATH;
pub(crate) use guard::{Guard, sign_of_a_proxy};
pub(crate) use listener::{HttpListener, bind, resolve};
pub(crate) use replay::Replays;
pub(crate) use request::{bearer_token, normal_path};
pub use response::HttpBody;

/// The MCP endpoint as a tower `Service`, from [`RunningServer::service`](crate::RunningServer::service).
/// It answers on whatever path it is mounted at. For OAuth, also mount it at
/// `/.well-known/oauth-protected-resource/mcp`.
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

/// The services that the endpoint uses, beside the core.
#[derive(Clone)]
pub(crate) struct HttpParts {
    pub(crate) auth: Option<Arc<Auth>>,
    pub(crate) stored: Arc<StoredSessions>,
    pub(crate) replays: Arc<Replays>,
    pub(crate) replicas: Option<Arc<Replicas>>,
}

impl HttpParts {
    /// How another replica reads a stream that is kept here.
    pub(crate) fn resume_for_replicas(&self) -> Resume {
        let replays = self.replays.clone();
        Box::new(move |session, last_seen| {
            let mut events = replays.resume(session, last_seen).ok()??;
            let next = move |cx: &mut Context<'_>| events.poll_next(cx).map(|it| it.map(Vec::from));
            Some(Box::pin(futures_util::stream::poll_fn(next)))
        })
    }
}

struct Endpoint {
    runtime: Arc<Runtime>,
    parts: HttpParts,
    guard: Guard,
}

impl HttpService {
    pub(crate) fn new(runtime: &Arc<Runtime>, parts: &HttpParts, bound_to: SocketAddr) -> Self {
        let guard = Guard::new(&runtime.settings, bound_to);
        Self(Arc::new(Endpoint { runtime: runtime.clone(), parts: parts.clone(), guard }))
    }

    /// Serves Callboard's own listener, which also has the health checks.
    pub(crate) async fn route<B: Body + Unpin>(self, request: Request<B>) -> Response<HttpBody> {
        let path = normal_path(request.uri());
        if path == "mcp" || path.starts_with(METADATA_PATH) {
            return self.0.serve(request).await;
        }
        health(&self.0.runtime.lifecycle, &path).unwrap_or_else(|| {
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
pub(crate) fn health(lifecycle: &Lifecycle, path: &str) -> Option<Response<HttpBody>> {
    let is_well = match path {
        "healthz" => lifecycle.failure().is_none(),
        "readyz" => lifecycle.is_ready(),
        _ => return None,
    };
    Some(match is_well {
        true => response::text(StatusCode::OK, "ok\n"),
        false => response::text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    })
}
