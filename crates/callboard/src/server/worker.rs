//! A server as a worker process, which serves one isolated tool.

use super::run::block_on_own_loop;
use super::{ServeError, Server};
use crate::isolation::{ProcessRole, Uplink, guard_worker, take_calls, tool_to_serve};
use crate::os;
use crate::telemetry::install_log;

/// The entry of the worker processes for [`isolated`](crate::Tool::isolated) tools, in a program
/// that does not use [`Server::run`]. Call it first in `main`.
///
/// In a worker, it builds the server, serves one tool and exits. Otherwise it returns at once.
pub fn worker_entry(server: impl FnOnce() -> Server) {
    if let Some(tool) = tool_to_serve() {
        serve_as_worker(server(), tool);
    }
}

/// Serves one tool until the server closes the pipe, and exits.
pub(super) fn serve_as_worker(mut server: Server, tool: String) -> ! {
    server.settings.make_private();
    server.settings.store = None;
    // A handler that ignores a stop is dropped here just before the server would kill its worker.
    server.settings.cancel_grace -= server.settings.cancel_grace / 5;
    let log = install_log(&server.implementation.name, &server.settings);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let served = block_on_own_loop(builder.worker_threads(1), async {
        let served = tokio::spawn(work(server, tool)).await;
        served.map_err(|panic| ServeError::Failed(panic.to_string()))?
    });
    let served = served.inspect_err(|cause| tracing::error!(%cause, "a worker cannot serve"));
    drop(log);
    std::process::exit(served.is_err().into())
}

async fn work(server: Server, tool: String) -> Result<(), ServeError> {
    let (orders, reports) = os::take_stdio_as_worker()?;
    // A service manager signals every process at once, and the server needs its workers to drain.
    let _ignored = os::Signals::listen()?;
    let uplink = Uplink::new(reports);
    let mut running = server.prepare(ProcessRole::Worker(uplink.clone())).await?;
    let runtime = running.handle().runtime;
    let entry = runtime.catalog.tools.get(&tool).ok_or_else(|| {
        ServeError::Setting(format!("the server that `main` builds in a worker has no tool {tool}"))
    })?;
    let memory_limit = entry.tool().and_then(|tool| tool.options.memory_limit);
    guard_worker(runtime.processes.clone(), uplink.clone(), memory_limit)?;
    running.mounted.get_mut().iter_mut().for_each(|it| it.keep_only_state_for(&entry));
    running.open_state().await?;
    take_calls(&runtime, &entry, &uplink, orders).await?;
    running.shutdown().await
}
