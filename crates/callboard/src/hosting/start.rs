//! Starting a server: its actors, its handlers, its listeners and its state.

use std::any::TypeId;
use std::io;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::ServeError;
use super::running::RunningServer;
use crate::authoring::server::{Contents, Hook, Preparation, StateSource};
use crate::isolation::Isolation;
use crate::runtime::entry::Entry;
use crate::runtime::scope::Scope;
use crate::runtime::{Phase, Runtime, router};
use crate::storage;
use crate::tasks::scheduler;
use crate::telemetry::admin::Admin;
use crate::transport::http::listener::{self, Listener};
use crate::{HttpService, Server, ServerHandle, auth, os, replicas};

/// The port that OpenTelemetry's Prometheus exporters use.
const ADMIN_PORT: u16 = 9464;
const MOST_ADMIN_CONNECTIONS: usize = 256;
/// How soon a dead worker is replaced, and a stream that no one resumed is dropped.
const UPKEEP_EVERY: Duration = Duration::from_millis(500);
const WARM_WORKERS_AFTER: Duration = Duration::from_millis(20);
const EXPIRE_SESSIONS_EVERY: Duration = Duration::from_secs(60);

/// One of the servers in a composition, registered but with no state yet.
pub(super) struct Part {
    pub(super) handle: ServerHandle,
    /// Never locked. The mutex only lets a [`RunningServer`] be shared between threads.
    pub(super) stages: Mutex<Stages>,
}

pub(super) struct Stages {
    states: Vec<StateSource>,
    before_ready: Vec<Preparation>,
    on_start: Vec<Hook>,
    pub(super) on_shutdown: Vec<Hook>,
}

impl Server {
    /// Starts the server on the current tokio runtime and returns once it is ready. It listens on
    /// the [`http`](Self::http) and [`admin`](Self::admin) addresses if they are set. Flags,
    /// variables, signals, logging and stdio are left to you.
    pub async fn start(self) -> Result<RunningServer, ServeError> {
        self.start_with(Isolation::InWorkers).await
    }

    pub(crate) async fn start_with(
        self,
        isolation: Isolation,
    ) -> Result<RunningServer, ServeError> {
        let mut running = self.prepare(isolation).await?;
        match running.open_state().await {
            Ok(()) => Ok(running),
            Err(error) => running.shutdown().await.and(Err(error)),
        }
    }

    /// Does all but run the lifespans, so that health checks answer while they do.
    pub(crate) async fn prepare(self, isolation: Isolation) -> Result<RunningServer, ServeError> {
        self.settings.check().map_err(ServeError::Setting)?;
        let runtime = Runtime::new(self.identity, self.settings, self.plugins, isolation)?;
        let mut running = RunningServer::new(runtime.clone());
        register(&runtime, self.contents, None, &mut running.parts)?;
        router::start(&runtime)?;
        if !runtime.isolation.is_worker() {
            running.background.spawn(scheduler::run(runtime.clone()));
            running.background.spawn(storage::purge(runtime.clone()));
            running.background.spawn(auth::refresh(runtime.clone()));
        }
        running.background.spawn(tend_workers(running.handle()));
        running.background.spawn(keep_house(runtime));
        running.listen().await?;
        Ok(running)
    }
}

fn register(
    runtime: &Arc<Runtime>,
    contents: Contents,
    parent: Option<&Arc<Scope>>,
    parts: &mut Vec<Part>,
) -> Result<(), ServeError> {
    let mut declared = Vec::<TypeId>::new();
    for state in &contents.states {
        if declared.contains(&state.kind) {
            let advice = "wrap one of them in a type of its own";
            return Err(ServeError::Setting(format!(
                "two states have the type {}: {advice}",
                state.name
            )));
        }
        declared.push(state.kind);
    }
    let inherited = parent.map(|parent| parent.middleware.clone()).unwrap_or_default();
    let scope = Arc::new(Scope {
        parent: parent.cloned(),
        prefix: format!("{}{}", parent.map_or("", |parent| &parent.prefix), contents.prefix),
        middleware: inherited.into_iter().chain(contents.middleware).collect(),
        declared,
        values: Default::default(),
    });
    if let Some((_, name, _)) =
        contents.on_shutdown.iter().find(|(kind, ..)| !scope.declares(*kind))
    {
        return Err(ServeError::Setting(format!(
            "on_shutdown takes State<{name}>, which nothing provides"
        )));
    }

    let handle = ServerHandle { runtime: runtime.clone(), scope: scope.clone() };
    contents.tools.into_iter().try_for_each(|tool| handle.add_tool(tool))?;
    contents.resources.into_iter().try_for_each(|resource| handle.add_resource(resource))?;
    contents.prompts.into_iter().try_for_each(|prompt| handle.add_prompt(prompt))?;
    let on_shutdown = contents.on_shutdown.into_iter().map(|(.., hook)| hook).collect();
    let stages = Stages {
        states: contents.states,
        before_ready: contents.before_ready,
        on_start: contents.on_start,
        on_shutdown,
    };
    parts.push(Part { handle, stages: stages.into() });
    contents.mounted.into_iter().try_for_each(|inner| register(runtime, inner, Some(&scope), parts))
}

impl RunningServer {
    pub(super) fn new(runtime: Arc<Runtime>) -> Self {
        Self {
            runtime,
            parts: Vec::new(),
            http: None,
            admin: None,
            stdio: None,
            background: JoinSet::new(),
        }
    }

    /// A worker builds no state that its tool does not take, and starts no background work.
    pub(crate) fn keep_only_state_for(&mut self, tool: &Entry) {
        for part in &mut self.parts {
            let provides = |kind| {
                tool.scope.provider(kind).is_some_and(|it| std::ptr::eq(it, &*part.handle.scope))
            };
            let stages = part.stages.get_mut();
            stages.states.retain(|state| tool.states.contains(&state.kind) && provides(state.kind));
            stages.before_ready.clear();
            stages.on_start.clear();
        }
    }

    pub(crate) async fn open_state(&mut self) -> Result<(), ServeError> {
        self.runtime.storage.open().await?;
        if self.runtime.storage.is_shared() {
            self.background.spawn(replicas::join(self.runtime.clone()).await?);
        }
        for part in &mut self.parts {
            for StateSource { kind, name, value } in part.stages.get_mut().states.drain(..) {
                let value =
                    value.await.map_err(|cause| ServeError::Lifespan { state: name, cause })?;
                part.handle.scope.values.write().push((kind, value));
            }
        }
        for part in &mut self.parts {
            for prepare in part.stages.get_mut().before_ready.drain(..) {
                prepare(part.handle.clone()).await.map_err(ServeError::Preparation)?;
            }
        }
        self.runtime.enter(Phase::Ready);
        for part in &mut self.parts {
            for task in part.stages.get_mut().on_start.drain(..) {
                self.background.spawn(task(part.handle.clone()));
            }
        }
        Ok(())
    }

    async fn listen(&mut self) -> Result<(), ServeError> {
        let (runtime, settings) = (&self.runtime, &self.runtime.settings);
        if let Some(address) = &settings.http {
            let wanted = resolve(address).await?;
            self.check_exposure(wanted)?;
            let (socket, bound) = bind(address, wanted)?;
            let service = HttpService::new(runtime, bound);
            self.note_address(wanted);
            // Some descriptors are kept back for tools, the store and the admin address.
            let descriptors = os::descriptor_limit();
            let most = settings.max_connections.min(descriptors - (descriptors / 4).min(1024));
            let serve = move |request| service.clone().route(request);
            self.http =
                Some((bound, Listener::serve(runtime, socket, (most, Phase::Draining), serve)));
            tracing::info!("serving MCP at http://{bound}/mcp");
        }

        let on_loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
        let (name, wanted, spare) = match settings.admin.as_deref() {
            None if self.http.is_some() => {
                ("the admin address", on_loopback(ADMIN_PORT), Some(on_loopback(0)))
            }
            None | Some("off") => return Ok(()),
            Some(address) => (address, resolve(address).await?, None),
        };
        let own_loop = start_admin_loop(runtime)?;
        let _entered = own_loop.enter();
        let or_spare = |error| spare.map_or(Err(error), |spare| bind(name, spare));
        let (socket, bound) = bind(name, wanted).or_else(or_spare)?;
        let admin = Admin::new(self.handle(), bound);
        if admin.has_console() {
            tracing::info!("serving the console at http://{bound}/");
        }
        let serve = move |request: http::Request<_>| admin.clone().serve(request.into_parts().0);
        let limits = (MOST_ADMIN_CONNECTIONS, Phase::Stopped);
        self.admin = Some((bound, Listener::serve(runtime, socket, limits, serve)));
        tracing::info!("serving metrics at http://{bound}/metrics");
        Ok(())
    }
}

/// The admin address has an event loop and a thread of its own, which no tool can block.
fn start_admin_loop(runtime: &Arc<Runtime>) -> io::Result<Handle> {
    let own_loop = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Dropping a tokio runtime is not allowed here, and a failed spawn would drop it.
    let (handle, runtime, own_loop) =
        (own_loop.handle().clone(), runtime.clone(), ManuallyDrop::new(own_loop));
    let serve =
        move || ManuallyDrop::into_inner(own_loop).block_on(runtime.reaches(Phase::Stopped));
    std::thread::Builder::new().name("callboard-admin".into()).spawn(serve).map(|_| handle)
}

fn cannot_listen(address: &str) -> impl FnOnce(io::Error) -> ServeError {
    |cause| ServeError::Listen { address: address.into(), cause }
}

async fn resolve(address: &str) -> Result<SocketAddr, ServeError> {
    listener::resolve(address).await.map_err(cannot_listen(address))
}

fn bind(address: &str, resolved: SocketAddr) -> Result<(TcpListener, SocketAddr), ServeError> {
    let socket = listener::bind(resolved).map_err(cannot_listen(address))?;
    let bound = socket.local_addr()?;
    Ok((socket, bound))
}

async fn tend_workers(server: ServerHandle) {
    let runtime = &server.runtime;
    runtime.reaches(Phase::Ready).await;
    // A client's first request goes before the starting of workers.
    tokio::time::sleep(WARM_WORKERS_AFTER).await;
    let all = runtime.catalog.workers();
    while runtime.is_ready() && !all.is_empty() {
        all.iter().for_each(|workers| workers.tend(&server));
        tokio::time::sleep(UPKEEP_EVERY).await;
    }
}

async fn keep_house(runtime: Arc<Runtime>) {
    let expire_every = (runtime.settings.session_idle / 2).min(EXPIRE_SESSIONS_EVERY);
    let mut since_expiry = Duration::ZERO;
    loop {
        tokio::time::sleep(UPKEEP_EVERY).await;
        runtime.replays.expire();
        runtime.unload_sessions().await;
        since_expiry += UPKEEP_EVERY;
        if since_expiry >= expire_every {
            since_expiry = Duration::ZERO;
            runtime.expire_sessions().await;
            runtime.absences.expire();
            runtime.quotas.sweep(&runtime.settings, expire_every);
        }
    }
}
