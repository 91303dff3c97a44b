//! A server that has started, for programs with their own `main`.

use std::net::SocketAddr;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use super::ServeError;
use super::mounted::Mounted;
use super::shutdown::stop_calls;
use super::wiring::Wired;
use crate::caller::Caller;
use crate::outcome::Stop;
use crate::runtime::ServerHandle;
use crate::supervision::Phase;
use crate::transport::{Connection, HttpListener, HttpService, sign_of_a_proxy};

/// A server that is serving, from [`Server::start`](crate::Server::start).
///
/// End it with [`shutdown`](Self::shutdown). Dropping it stops it at once, with no drain.
#[must_use = "dropping a running server stops it"]
pub struct RunningServer {
    pub(super) wired: Wired,
    /// The outermost server comes first. The mutex only lets this be shared between threads.
    pub(super) mounted: Mutex<Vec<Mounted>>,
    pub(super) http: Option<(SocketAddr, HttpListener)>,
    pub(super) admin: Option<(SocketAddr, HttpListener)>,
    pub(super) stdio: Option<Connection>,
    pub(super) token_file: Option<crate::admin::TokenFile>,
}

impl RunningServer {
    /// A handle for changing and inspecting the server.
    pub fn handle(&self) -> ServerHandle {
        self.mounted.lock()[0].handle.clone()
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
        self.admit_to(bound_to)?;
        Ok(HttpService::new(&self.wired.runtime, &self.wired.http, bound_to))
    }

    /// Waits until the server wants to be shut down, because its supervision tree has failed.
    pub async fn stopping(&self) {
        self.wired.runtime.lifecycle.reaches(Phase::Leaving).await;
    }

    pub(crate) fn serve_lines(
        &mut self,
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        caller: Caller,
    ) {
        self.stdio = Some(Connection::open(&self.wired.runtime, input, output, caller));
    }

    /// Checks that serving at an address exposes nothing unasked, and notes it. A later release
    /// that serves there takes over this one's tasks.
    pub(super) fn admit_to(&self, address: SocketAddr) -> Result<(), ServeError> {
        let settings = &self.wired.runtime.settings;
        let is_open = self.wired.http.auth.is_none() && !settings.allow_anonymous;
        if is_open && !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::Anonymous(address));
        }
        if let Some(sign) = sign_of_a_proxy(settings).filter(|_| is_open) {
            return Err(ServeError::Setting(format!(
                "{sign} shows that other machines reach this server, and nothing authenticates \
                 callers: set --auth-issuer or --api-keys, or pass --allow-anonymous"
            )));
        }
        let fixed = (address.port() != 0).then(|| address.to_string());
        settings
            .public_url
            .clone()
            .or(fixed)
            .into_iter()
            .for_each(|it| self.wired.storage.serve_at(it));
        Ok(())
    }
}

/// Kills the tree, and empties the tables whose entries point back at their owners.
impl Drop for RunningServer {
    fn drop(&mut self) {
        let runtime = &self.wired.runtime;
        runtime.lifecycle.enter(Phase::Stopped);
        stop_calls(runtime);
        runtime.supervisor.router().kill();
        runtime.processes.kill_all();
        runtime.pool.close();
        runtime.sessions.all().iter().for_each(|session| session.end(Stop::ShuttingDown));
        runtime.sessions.absences.clear();
        runtime.extensions.all().for_each(|extension| extension.close());
        self.mounted.get_mut().iter().rev().for_each(|mounted| mounted.handle.mount.clear());
    }
}
