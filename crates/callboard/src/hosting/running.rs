//! A server that has started, for programs with their own `main`.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use super::ServeError;
use super::start::Part;
use crate::runtime::caller::Caller;
use crate::runtime::{Phase, Runtime};
use crate::transport::http::guard;
use crate::transport::http::listener::Listener;
use crate::transport::stdio::Connection;
use crate::{HttpService, ServerHandle};

/// A server that is serving, from [`Server::start`](crate::Server::start).
///
/// End it with [`shutdown`](Self::shutdown). Dropping it stops it at once, with no drain.
#[must_use = "dropping a running server stops it"]
pub struct RunningServer {
    pub(super) runtime: Arc<Runtime>,
    /// The outermost server comes first.
    pub(super) parts: Vec<Part>,
    pub(super) http: Option<(SocketAddr, Listener)>,
    pub(super) admin: Option<(SocketAddr, Listener)>,
    pub(super) stdio: Option<Connection>,
    pub(super) background: JoinSet<()>,
}

impl RunningServer {
    /// A handle for changing and inspecting the server.
    pub fn handle(&self) -> ServerHandle {
        self.parts[0].handle.clone()
    }

    /// Where the HTTP listener is, with the real port if it was given port 0.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|(address, _)| *address)
    }

    /// Where the admin listener is.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin.as_ref().map(|(address, _)| *address)
    }

    /// The MCP endpoint, to mount in axum or any other tower server that listens on `bound_to`.
    /// Fails if that would serve anonymous callers beyond loopback unasked.
    pub fn service(&self, bound_to: SocketAddr) -> Result<HttpService, ServeError> {
        self.check_exposure(bound_to)?;
        self.note_address(bound_to);
        Ok(HttpService::new(&self.runtime, bound_to))
    }

    /// Waits until the server wants to be shut down, because its supervision tree has failed.
    pub async fn stopping(&self) {
        self.runtime.reaches(Phase::Leaving).await;
    }

    pub(crate) fn serve_lines(
        &mut self,
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        caller: Caller,
    ) {
        self.stdio = Some(Connection::open(&self.runtime, input, output, caller));
    }

    /// A later release that serves at the same address takes over this one's tasks.
    pub(super) fn note_address(&self, address: SocketAddr) {
        let fixed = (address.port() != 0).then(|| address.to_string());
        let address = self.runtime.settings.public_url.clone().or(fixed);
        address.into_iter().for_each(|address| self.runtime.storage.serve_at(address));
    }

    pub(super) fn check_exposure(&self, address: SocketAddr) -> Result<(), ServeError> {
        let settings = &self.runtime.settings;
        if self.runtime.auth.is_some() || settings.allow_anonymous {
            return Ok(());
        }
        if !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::Anonymous(address));
        }
        guard::sign_of_a_proxy(settings).map_or(Ok(()), |sign| {
            Err(ServeError::Setting(format!(
                "{sign} shows that other machines reach this server, and nothing authenticates \
                 callers: set --auth-issuer or --api-keys, or pass --allow-anonymous"
            )))
        })
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.runtime.enter(Phase::Stopped);
        self.runtime.tear_down();
        self.parts.iter().rev().for_each(|part| part.handle.scope.clear());
    }
}
