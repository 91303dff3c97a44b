//! Running a tool in worker processes, where even a segfault fails one call and nothing else.
//!
//! A worker is this same program, started again under a name that says which tool it serves. It
//! takes one call at a time, as [`frames`] on its standard streams.

mod frames;
mod link;
pub(crate) mod pool;
mod uplink;
pub(crate) mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Server;
use frames::Report;
use uplink::Uplink;

/// What a worker is started as, before its tool's name. Unlike a variable, no child inherits it.
const WORKER_NAME: &str = "callboard-worker:";

static HAS_ENTRY: AtomicBool = AtomicBool::new(false);

/// What this process does with isolated tools.
pub(crate) enum Isolation {
    InWorkers,
    /// Under the test client.
    InProcess,
    /// This process is a worker.
    AsWorker(Arc<Uplink>),
}

impl Isolation {
    pub(crate) fn is_worker(&self) -> bool {
        matches!(self, Self::AsWorker(_))
    }

    /// Has a worker's parent keep track of a process group, in case the worker dies.
    pub(crate) fn note_group(&self, id: u32, is_alive: bool) {
        self.send_up(|| Report::Group { id, is_alive });
    }

    pub(crate) fn note_resource_updated(&self, uri: &str) {
        self.send_up(|| Report::ResourceUpdated(uri.into()));
    }

    fn send_up(&self, report: impl FnOnce() -> Report) {
        if let Self::AsWorker(uplink) = self {
            uplink.send(&report());
        }
    }
}

/// The entry of the worker processes for [`isolated`](crate::Tool::isolated) tools, in a program
/// that does not use [`Server::run`]. Call it first in `main`.
///
/// In a worker, it builds the server, serves one tool and exits. Otherwise it returns at once.
pub fn worker_entry(server: impl FnOnce() -> Server) {
    if let Some(tool) = enter() {
        worker::serve(server(), &tool);
    }
}

/// Notes that this program can be a worker, and gives the tool's name if it is one.
pub(crate) fn enter() -> Option<String> {
    HAS_ENTRY.store(true, Ordering::Relaxed);
    Some(std::env::args_os().next()?.to_str()?.strip_prefix(WORKER_NAME)?.into())
}

fn has_entry() -> bool {
    HAS_ENTRY.load(Ordering::Relaxed)
}
