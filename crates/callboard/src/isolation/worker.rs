//! The life of a worker process.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::Isolation;
use super::frames::{Job, Order, Report};
use super::uplink::Uplink;
use crate::runtime::admission::{Admission, Permits};
use crate::runtime::call::{Call, Purpose};
use crate::runtime::entry::Entry;
use crate::runtime::outbox::Stoppable;
use crate::runtime::{Runtime, execution};
use crate::tasks::submit::Form;
use crate::telemetry::logs;
use crate::{ServeError, Server, os};

const WATCH_PARENT_EVERY: Duration = Duration::from_millis(100);
/// A program can touch about 20 MB of new memory in this time.
const WATCH_MEMORY_EVERY: Duration = Duration::from_millis(10);

/// Serves one tool until the server closes the pipe, and exits.
pub(crate) fn serve(mut server: Server, tool: &str) -> ! {
    server.settings.make_private();
    server.settings.store = None;
    // A handler that ignores a stop is dropped here just before the server would kill its worker.
    server.settings.cancel_grace -= server.settings.cancel_grace / 5;
    let log = logs::install(&server);
    let (tool, mut builder) = (tool.to_owned(), tokio::runtime::Builder::new_multi_thread());
    let served = builder.worker_threads(1).enable_all().build().map_err(ServeError::from).and_then(
        |event_loop| {
            let served = event_loop.block_on(event_loop.spawn(take_calls(server, tool)));
            event_loop.shutdown_background();
            served.map_err(|panic| ServeError::Failed(panic.to_string()))?
        },
    );
    let served = served.inspect_err(|cause| tracing::error!(%cause, "a worker cannot serve"));
    drop(log);
    std::process::exit(served.is_err().into())
}

async fn take_calls(server: Server, tool: String) -> Result<(), ServeError> {
    let (orders, reports) = os::take_stdio_as_worker()?;
    // A service manager signals every process at once, and the server needs its workers to drain.
    let _ignored = os::Signals::listen()?;
    let uplink = Uplink::new(reports);
    let mut running = server.prepare(Isolation::AsWorker(uplink.clone())).await?;
    let runtime = running.handle().runtime;
    let entry = runtime.catalog.tools.get(&tool).ok_or_else(|| {
        ServeError::Setting(format!("the server that `main` builds in a worker has no tool {tool}"))
    })?;
    watch(&runtime, &uplink, entry.tool().and_then(|tool| tool.memory_limit))?;
    running.keep_only_state_for(&entry);
    running.open_state().await?;
    uplink.send(&Report::Ready);

    let (mut orders, mut line) = (BufReader::with_capacity(64 << 10, orders), Vec::new());
    let mut current = Weak::<Call>::new();
    while orders.read_until(b'\n', &mut line).await? > 0 {
        match serde_json::from_slice(&std::mem::take(&mut line)).map_err(std::io::Error::from)? {
            Order::Call(job) => current = start(&runtime, &entry, &uplink, *job).await,
            Order::Stop(reason) => current.upgrade().iter().for_each(|call| call.stop(reason)),
            Order::Answer(number, answer) => uplink.answer(number, answer),
        }
    }
    running.shutdown().await
}

async fn start(
    runtime: &Arc<Runtime>,
    entry: &Arc<Entry>,
    uplink: &Arc<Uplink>,
    job: Job,
) -> Weak<Call> {
    let purpose = if job.is_rehearsal { Purpose::Submit(Form::Extension) } else { Purpose::Invoke };
    let input = job.brief.into_input(purpose, uplink.relay());
    let mut call =
        Call::new(runtime.clone(), entry.clone(), None, input, None).with_time_left(job.time_left);
    call.id = job.id;
    let call = Arc::new(call);
    let (handler, server) = (entry.gate.running.take().await, runtime.gate.running.take().await);
    let current = Arc::downgrade(&call);
    execution::start(call, Admission::Running(Permits::new(handler, server)));
    current
}

/// Ends this process if its server dies or it takes too much memory, from a thread that no tool
/// can block.
fn watch(
    runtime: &Arc<Runtime>,
    uplink: &Arc<Uplink>,
    memory_limit: Option<u64>,
) -> std::io::Result<()> {
    let (runtime, uplink, parent) = (runtime.clone(), uplink.clone(), os::parent_id());
    let pause = memory_limit.map_or(WATCH_PARENT_EVERY, |_| WATCH_MEMORY_EVERY);
    let patrol = move || {
        while os::parent_id() == parent {
            let is_passed = |&limit: &u64| os::resident_bytes().is_some_and(|used| used > limit);
            if let Some(limit) = memory_limit.filter(is_passed) {
                uplink.send_last(format!("it passed its memory limit of {}", ByteSize(limit)));
                break;
            }
            std::thread::sleep(pause);
        }
        runtime.kill_groups();
        os::kill_group(std::process::id());
    };
    std::thread::Builder::new().name("callboard-guard".into()).spawn(patrol).map(drop)
}
