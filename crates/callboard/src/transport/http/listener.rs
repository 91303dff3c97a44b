//! Accepting connections, and closing them in good order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::task::coop::unconstrained;

use super::HttpBody;
use super::connection::{self, RequestBody};
use crate::admission::{Permit, PermitPool};
use crate::primitives::{Table, next_id};
use crate::supervision::{Phase, Supervisor};

/// The system lowers this to its own limit. The usual 128 drops a burst of connections.
const BACKLOG: u32 = 8192;
/// tokio would allow 64, and on a busy server turns are far apart.
const ACCEPTS_IN_A_TURN: usize = 1024;
/// Out of descriptors, accepting fails at once until some are freed.
const RETRY_ACCEPT_AFTER: Duration = Duration::from_millis(50);

/// Resolves `host:port`. A bare port is on loopback.
pub(crate) async fn resolve(address: &str) -> io::Result<SocketAddr> {
    if let Ok(port) = address.trim_start_matches(':').parse::<u16>() {
        return Ok(([127, 0, 0, 1], port).into());
    }
    let found = tokio::net::lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or_else(|| io::Error::other("the name has no address"))
}

/// Gives the address too, with the real port if that was 0.
pub(crate) fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// A socket that is being served. Dropping it drops its connections.
pub(crate) struct HttpListener {
    shared: Arc<Shared>,
    accepting: AbortHandle,
}

struct Shared {
    supervisor: Arc<Supervisor>,
    client_timeout: Duration,
    permits: PermitPool,
    /// For each connection: what tells it to drain, by being dropped, and what ends it.
    open: Table<u64, (Option<oneshot::Sender<()>>, AbortHandle)>,
}

impl HttpListener {
    /// Serves until the server reaches `drains_at`.
    pub(crate) fn serve<F, Serving>(
        supervisor: &Arc<Supervisor>,
        socket: TcpListener,
        (max_connections, drains_at, client_timeout): (usize, Phase, Duration),
        serve: F,
    ) -> Self
    where
        F: Fn(Request<RequestBody>) -> Serving + Clone + Send + Sync + 'static,
        Serving: Future<Output = Response<HttpBody>> + Send + 'static,
    {
        let (supervisor, permits) = (supervisor.clone(), PermitPool::new(max_connections));
        let shared =
            Arc::new(Shared { supervisor, client_timeout, permits, open: Table::default() });
        let accepting =
            tokio::spawn(shared.clone().accept(socket, drains_at, serve)).abort_handle();
        Self { shared, accepting }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.accepting.is_finished() && self.shared.open.is_empty()
    }
}

impl Drop for HttpListener {
    fn drop(&mut self) {
        self.accepting.abort();
        let tasks: Vec<_> = self.shared.open.iter().map(|open| open.1.clone()).collect();
        tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Shared {
    async fn accept<F, Serving>(self: Arc<Self>, socket: TcpListener, drains_at: Phase, serve: F)
    where
        F: Fn(Request<RequestBody>) -> Serving + Clone + Send + Sync + 'static,
        Serving: Future<Output = Response<HttpBody>> + Send + 'static,
    {
        let start = |stream: TcpStream, permit: Option<Permit>| {
            let (id, shared, serve) = (next_id(), self.clone(), serve.clone());
            let (tell_to_drain, drain) = oneshot::channel();
            // The slot is locked first, so that a connection that ends at once still finds it.
            let slot = self.open.entry(id);
            let task = tokio::spawn(async move {
                let Self { supervisor, client_timeout, .. } = &*shared;
                connection::serve((supervisor, *client_timeout), stream, drain, serve).await;
                shared.open.remove(&id);
                drop(permit);
            });
            slot.insert((Some(tell_to_drain), task.abort_handle()));
        };
        tokio::select! {
            () = self.supervisor.lifecycle.reaches(drains_at) => {}
            () = self.accept_each(&socket, &start) => {}
        }
        // Clients in the backlog believe that they are connected, and may have sent a request.
        if let Ok(socket) = socket.into_std() {
            for (stream, _) in std::iter::from_fn(|| socket.accept().ok()).take(BACKLOG as usize) {
                if let Ok(stream) =
                    stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
                {
                    start(stream, None);
                }
            }
        }
        self.open.iter_mut().for_each(|mut open| open.0 = None);
    }

    async fn accept_each(&self, socket: &TcpListener, start: &impl Fn(TcpStream, Option<Permit>)) {
        let mut is_failing = false;
        for accepted in (1..=ACCEPTS_IN_A_TURN).cycle() {
            if accepted == ACCEPTS_IN_A_TURN {
                tokio::task::yield_now().await;
            }
            // Past the limit, clients wait in the backlog.
            let permit = unconstrained(self.permits.take()).await;
            match unconstrained(socket.accept()).await {
                Ok((stream, _)) => {
                    is_failing = false;
                    start(stream, Some(permit));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(%error, "cannot accept connections for now");
                    }
                    tokio::time::sleep(RETRY_ACCEPT_AFTER).await;
                }
            }
        }
    }
}
