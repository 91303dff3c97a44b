//! Starting a server: its handlers, its listeners and its state.

use std::io;
use std::net::SocketAddr;

use super::builder::StateSource;
use super::mounted::Mounted;
use super::wiring::{Wired, wire};
use super::{RunningServer, ServeError, Server};
use crate::admin::Admin;
use crate::isolation::ProcessRole;
use crate::observer::ActorKind;
use crate::os;
use crate::primitives::spawn_event_loop;
use crate::supervision::{Phase, run_once};
use crate::transport::{HttpListener, HttpService, bind, resolve};

/// The port that OpenTelemetry's Prometheus exporters use.
const ADMIN_PORT: u16 = 9464;
const MOST_ADMIN_CONNECTIONS: usize = 256;
/// The log target of the lines that say where it listens, which people keep in a quiet log.
const ADDRESSES: &str = "callboard::hosting";

impl Server {
    /// Starts the server on the current tokio runtime and returns once it is ready. It listens on
    /// the [`http`](Self::http) and [`admin`](Self::admin) addresses if they are set. Flags,
    /// variables, signals, logging and stdio are left to you.
    pub async fn start(self) -> Result<RunningServer, ServeError> {
        self.start_as(ProcessRole::Server).await
    }

    pub(crate) async fn start_as(self, role: ProcessRole) -> Result<RunningServer, ServeError> {
        let mut running = self.prepare(role).await?;
        match running.open_state().await {
            Ok(()) => Ok(running),
            Err(error) => running.shutdown().await.and(Err(error)),
        }
    }

    /// Does all but run the lifespans, so that health checks answer while they do.
    pub(super) async fn prepare(self, role: ProcessRole) -> Result<RunningServer, ServeError> {
        let (wired, contents) = wire(self, role)?;
        let runtime = wired.runtime.clone();
        let (mounted, http, admin, stdio, token_file) = Default::default();
        let mut running = RunningServer { wired, mounted, http, admin, stdio, token_file };
        Mounted::register(&runtime, contents, None, running.mounted.get_mut())?;
        running.listen().await?;
        Ok(running)
    }
}

impl RunningServer {
    pub(super) async fn open_state(&mut self) -> Result<(), ServeError> {
        let (Wired { runtime, storage, http, .. }, mounted) = (&self.wired, self.mounted.get_mut());
        storage.open().await.map_err(|error| ServeError::Store(error.to_string()))?;
        if let Some(replicas) = &http.replicas {
            replicas.join(runtime, http.resume_for_replicas()).await.map_err(ServeError::Store)?;
        }
        for Mounted { handle, stages } in mounted.iter_mut() {
            for StateSource { kind, name, value } in stages.states.drain(..) {
                let value =
                    value.await.map_err(|cause| ServeError::Lifespan { state: name, cause })?;
                handle.mount.values.write().push((kind, value));
            }
        }
        for Mounted { handle, stages } in mounted.iter_mut() {
            for prepare in stages.before_ready.drain(..) {
                prepare(handle.clone()).await.map_err(ServeError::Preparation)?;
            }
        }
        runtime.lifecycle.enter(Phase::Ready);
        for Mounted { handle, stages } in mounted {
            for task in stages.on_start.drain(..) {
                let life = futures_util::FutureExt::map(task(handle.clone()), Ok);
                run_once(&runtime.supervisor, ActorKind::Background, Box::pin(life));
            }
        }
        Ok(())
    }

    async fn listen(&mut self) -> Result<(), ServeError> {
        let (runtime, settings) = (&self.wired.runtime, &self.wired.runtime.settings);
        if let Some(address) = &settings.http {
            let wanted = resolve(address).await.map_err(cannot_listen(address))?;
            self.admit_to(wanted)?;
            let (socket, bound) = bind(wanted).map_err(cannot_listen(address))?;
            let service = HttpService::new(runtime, &self.wired.http, bound);
            // Some descriptors are kept back for tools, the store and the admin address.
            let descriptors = os::descriptor_limit();
            let most = settings.max_connections.min(descriptors - (descriptors / 4).min(1024));
            let serve = move |request| service.clone().route(request);
            let limits = (most, Phase::Draining, settings.client_timeout);
            self.http =
                Some((bound, HttpListener::serve(&runtime.supervisor, socket, limits, serve)));
            tracing::info!(target: ADDRESSES, "serving MCP at http://{bound}/mcp");
        }

        let on_loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
        let (name, wanted, spare) = match settings.admin.as_deref() {
            None if self.http.is_some() => {
                ("the admin address", on_loopback(ADMIN_PORT), Some(on_loopback(0)))
            }
            None | Some("off") => return Ok(()),
            Some(address) => {
                (address, resolve(address).await.map_err(cannot_listen(address))?, None)
            }
        };
        // It has an event loop and a thread of its own, which no tool can block.
        let (lifecycle, mut builder) =
            (runtime.lifecycle.clone(), tokio::runtime::Builder::new_current_thread());
        let stopped = async move { lifecycle.reaches(Phase::Stopped).await };
        let own_loop = spawn_event_loop("callboard-admin", builder.enable_all(), stopped)?;
        let _entered = own_loop.enter();
        let bound = bind(wanted).or_else(|error| spare.map_or(Err(error), bind));
        let (socket, bound) = bound.map_err(cannot_listen(name))?;
        let (admin, token_file) = Admin::new(self.handle(), self.wired.telemetry.clone(), bound);
        if let Some(path) = admin.console_path() {
            tracing::info!(target: ADDRESSES, "serving the console at http://{bound}{path}");
        }
        self.token_file = token_file;
        let serve = move |request: http::Request<_>| admin.clone().serve(request.into_parts().0);
        let limits = (MOST_ADMIN_CONNECTIONS, Phase::Stopped, settings.client_timeout);
        self.admin = Some((bound, HttpListener::serve(&runtime.supervisor, socket, limits, serve)));
        tracing::info!(target: ADDRESSES, "serving metrics at http://{bound}/metrics");
        Ok(())
    }
}

fn cannot_listen(address: &str) -> impl FnOnce(io::Error) -> ServeError {
    |cause| ServeError::Listen { address: address.into(), cause }
}
