//! Running a tool in worker processes, where even a segfault fails one call and nothing else.
//!
//! A worker is this same program, started again under a name that says which tool it serves. It
//! takes one call at a time, as [`frames`] on its standard streams.

mod frames;
mod link;
mod pool;
mod uplink;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::runtime::{Extension, Runtime, Tool};
use crate::supervision::{Phase, Processes, Supervisor, run_in_background};
use pool::Workers;
pub(crate) use uplink::Uplink;
pub(crate) use worker::{guard_worker, take_calls};

/// What a worker is started as, before its tool's name. Unlike a variable, no child inherits it.
const WORKER_NAME: &str = "callboard-worker:";

static HAS_ENTRY: AtomicBool = AtomicBool::new(false);
/// A worker's state may be slow to build, so a spare one is kept longer than a spare thread.
const RETIRE_AFTER: Duration = Duration::from_secs(60);
/// Each is a process with its own copy of the state. A machine with more cores gets one for each.
const WORKERS_FOR_ONE_TOOL: usize = 8;
/// A client's first request goes before the starting of workers.
const WARM_AFTER: Duration = Duration::from_millis(20);

/// What this process does with isolated tools.
pub(crate) enum ProcessRole {
    /// It has workers run them.
    Server,
    /// It runs them itself, under the test client.
    Test,
    Worker(Arc<Uplink>),
}

pub(crate) struct Isolation {
    role: ProcessRole,
    supervisor: Arc<Supervisor>,
    processes: Arc<Processes>,
    tools: Mutex<Vec<Weak<Workers>>>,
}

impl Isolation {
    pub(crate) fn new(
        role: ProcessRole,
        supervisor: Arc<Supervisor>,
        processes: Arc<Processes>,
    ) -> Arc<Self> {
        Arc::new(Self { role, supervisor, processes, tools: Mutex::default() })
    }

    fn workers(&self) -> Vec<Arc<Workers>> {
        self.tools.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn check_has_workers(&self) -> Result<(), &'static str> {
        if cfg!(not(unix)) {
            Err("an isolated tool needs Linux or macOS")
        } else if !HAS_ENTRY.load(Relaxed) {
            Err("it is isolated, so `main` must end in `Server::run` or begin with \
                 `callboard::worker_entry`")
        } else if self.supervisor.lifecycle.has_reached(Phase::Ready) {
            Err("an isolated tool cannot be added to a running server: its workers would not \
                 have it")
        } else {
            Ok(())
        }
    }
}

impl Extension for Arc<Isolation> {
    fn is_on_demand(&self) -> bool {
        true
    }

    fn prepare(&self, Tool { common, body }: &mut Tool) -> Result<bool, String> {
        if body.options.memory_limit.is_some() && !body.options.is_isolated {
            return Err("`memory_limit` needs `isolated`".into());
        }
        if let ProcessRole::Worker(_) = self.role {
            // The server has checked the client and run the middleware, and sends one call at a time.
            (common.requires, body.middleware) = Default::default();
            common.max_concurrency = Some(1);
        } else if body.options.is_isolated {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            common.max_concurrency.get_or_insert(cores.max(WORKERS_FOR_ONE_TOOL));
        }
        body.options.is_isolated &= matches!(self.role, ProcessRole::Server);
        if body.options.is_isolated {
            self.check_has_workers()?;
            let workers = Workers::new(&body.definition.name, self.clone());
            self.tools.lock().push(Arc::downgrade(&workers));
            body.handler = Box::new(move |call| workers.clone().serve(call));
        }
        Ok(body.options.is_isolated)
    }

    fn start(&self, _: &Arc<Runtime>) {
        run_in_background(&self.supervisor, "tending workers", self.clone(), async |isolation| {
            isolation.supervisor.lifecycle.reaches(Phase::Ready).await;
            tokio::time::sleep(WARM_AFTER).await;
            while isolation.supervisor.lifecycle.is_ready() {
                isolation.workers().iter().for_each(|workers| workers.tend());
                tokio::time::sleep(RETIRE_AFTER / 10).await;
            }
        });
    }

    fn close(&self) {
        self.workers().iter().for_each(|workers| workers.dismiss());
    }
}

/// Notes that this program can be a worker, and gives the tool's name if it is one.
pub(crate) fn tool_to_serve() -> Option<String> {
    HAS_ENTRY.store(true, Relaxed);
    Some(std::env::args_os().next()?.to_str()?.strip_prefix(WORKER_NAME)?.into())
}
