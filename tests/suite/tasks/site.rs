//! A user's state folder, shared by the server processes that a test starts in it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use callboard::Revision;
use callboard::prelude::{Value, json};
use rusqlite::{Connection, OpenFlags};
use rustix::process::Signal;
use tempfile::TempDir;

use super::client::TaskClient;
use crate::support::process::{Process, live_in, workbench};
use crate::support::served::HttpServer;
use crate::support::{FOREVER_MS, GIVE_UP_AFTER, wait_for, wait_until};

pub(super) struct Site(TempDir);

impl Site {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(super) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Where the workbench keeps its store by default.
    pub(super) fn store(&self) -> PathBuf {
        let state = if cfg!(target_os = "macos") { "Library/Application Support" } else { "" };
        self.folder().join(state).join("callboard/workbench.sqlite3")
    }

    /// The command, set to run here.
    pub(super) fn adopt(&self, mut command: Command) -> Command {
        live_in(&mut command, self.folder());
        command.current_dir(self.folder()).env("WORKBENCH_STARTS", self.folder().join("starts"));
        command
    }

    pub(super) fn serve(&self, command: Command) -> Member {
        let HttpServer { process, address } = HttpServer::start(self.adopt(command));
        Member { process, client: TaskClient::connect(address, Revision::MODERN) }
    }

    pub(super) fn workbench(&self) -> Member {
        self.serve(workbench(&[]))
    }

    /// Each start of a job's body so far: its `task`, its `process` and its `run`.
    pub(super) fn all_starts(&self) -> Vec<Value> {
        let lines = std::fs::read_to_string(self.folder().join("starts")).unwrap_or_default();
        lines.lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub(super) fn starts(&self, id: &str) -> Vec<Value> {
        self.all_starts().into_iter().filter(|start| start["task"] == id).collect()
    }

    /// Waits for a task's start with this number, from 1.
    #[track_caller]
    pub(super) fn wait_for_start(&self, id: &str, number: usize) -> Value {
        wait_for("a body to start", || self.starts(id).into_iter().nth(number - 1))
    }

    pub(super) fn database(&self) -> Connection {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
        let database = Connection::open_with_flags(self.store(), flags).unwrap();
        database.busy_timeout(GIVE_UP_AFTER).unwrap();
        database
    }

    /// Keeps every server from writing until it is dropped.
    pub(super) fn lock(&self) -> Connection {
        let database = self.database();
        database.execute_batch("BEGIN IMMEDIATE").unwrap();
        database
    }

    /// Waits until every lease has been over for this long.
    pub(super) fn wait_out_leases(&self, milliseconds: u32) {
        let database = self.database();
        let are_over =
            "SELECT max(lease_ends) + ?1 < unixepoch('subsec') * 1000 FROM callboard_members";
        wait_until("the leases to run out", || {
            database.query_row(are_over, [milliseconds], |row| row.get(0)).unwrap()
        });
    }
}

/// A server process, which also stands for a 2026-07-28 client of it.
pub(super) struct Member {
    pub(super) process: Process,
    client: TaskClient,
}

impl Member {
    pub(super) fn ran(&self, start: &Value) -> bool {
        start["process"] == self.process.id().as_raw_pid()
    }

    /// Waits until a job has reported a step, which it does after its checkpoint, and gives it.
    #[track_caller]
    pub(super) fn step_reached(&self, id: &str) -> u64 {
        let step =
            |task: &Value| task["statusMessage"].as_str()?.split_once(" of ")?.0.parse().ok();
        step(&self.until(id, |task| step(task).is_some())).unwrap()
    }

    #[track_caller]
    pub(super) fn shut_down(mut self) {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.wait_for_exit().code(), Some(0));
    }
}

impl Deref for Member {
    type Target = TaskClient;

    fn deref(&self) -> &TaskClient {
        &self.client
    }
}

/// The arguments of a job that ends at once.
pub(super) fn brief() -> Value {
    json!({ "steps": 1, "step_ms": 0 })
}

/// The arguments of a job that saves checkpoints for longer than any test lasts.
pub(super) fn endless() -> Value {
    json!({ "steps": 1_000_000, "step_ms": 200 })
}

/// The arguments of a job that never gets to its first step.
pub(super) fn silent() -> Value {
    json!({ "steps": 1, "step_ms": FOREVER_MS })
}
