//! The workbench with its handlers' steps in the log, and calls that misbehave.

use std::path::PathBuf;
use std::process::Command;

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{Process, workbench};
use crate::support::served::{HttpClient, HttpServer};
use crate::support::stdio::StdioServer;
use crate::support::{FOREVER_MS, wait_for, wait_until};

/// The tools that follow a script: on the event loop, on a thread and in a worker.
pub(super) const ACTS: [&str; 3] = ["act", "act_blocking", "act_isolated"];

/// A time, as a flag takes it, that outlasts any test.
pub(super) const FOREVER: &str = "10m";

pub(super) fn rigged(flags: &[&str]) -> Command {
    let mut command = workbench(flags);
    // Two threads, so that the tests see the same event loop on any machine.
    command.env("CALLBOARD_LOG", "info,workbench=debug").env("TOKIO_WORKER_THREADS", "2");
    command
}

#[track_caller]
pub(super) fn on_http(flags: &[&str]) -> HttpServer {
    let server = HttpServer::start(rigged(flags));
    // A server that was never ready stops with no delay and no drain.
    wait_until("readiness", || server.check("/readyz") == 200);
    server
}

#[track_caller]
pub(super) fn on_stdio(era: Revision, flags: &[&str]) -> StdioServer {
    StdioServer::connect(rigged(flags), era)
}

/// A call of one of the [`ACTS`].
pub(super) fn act(id: impl Into<Value>, tool: &str, script: Value) -> Value {
    call(id, tool, json!({ "script": script }))
}

pub(super) fn sleep_forever(id: impl Into<Value>) -> Value {
    call(id, "sleep", json!({ "ms": FOREVER_MS }))
}

pub(super) fn kill_actor(kind: &str, index: u64) -> Value {
    call("kill", "kill_actor", json!({ "kind": kind, "index": index }))
}

#[track_caller]
pub(super) fn count_actors(client: &HttpClient, kind: &str) -> u64 {
    let count = client.ask(call(1, "actors", json!({ "kind": kind })));
    structured(&count)["result"].as_u64().expect("a count")
}

pub(super) fn structured(response: &Value) -> &Value {
    &response["result"]["structuredContent"]
}

#[track_caller]
pub(super) fn assert_serves(client: &HttpClient) {
    assert_eq!(text_of(&client.ask(echo("probe", "still here"))), "still here");
}

/// Asserts that the client is told of a crash, and nothing of its cause.
#[track_caller]
pub(super) fn assert_crashed(response: &Value, tool: &str) {
    assert_eq!(text_of(response), format!("Error executing tool {tool}"));
    assert_eq!(response["result"]["isError"], true);
}

#[track_caller]
pub(super) fn assert_timed_out(response: &Value, tool: &str, limit: &str) {
    assert_eq!(text_of(response), format!("Error executing tool {tool}: timed out after {limit}"));
    assert_eq!(response["result"]["isError"], true);
}

/// Asserts a refusal that tells the client to retry.
#[track_caller]
pub(super) fn assert_refusal(response: &Value, reason: &str) {
    let code = if reason == "rate_limit" { RpcError::RATE_LIMITED } else { RpcError::OVERLOADED };
    assert_error(response, code, &["retry"]);
    assert_eq!(response["error"]["data"]["reason"], reason);
    assert!(response["error"]["data"]["retryAfterMs"].as_u64() > Some(0), "{response}");
}

/// Repeats a call whose deadline is so short that a busy machine can miss it.
#[track_caller]
pub(super) fn ask_until_in_time(client: &HttpClient, call: &Value) -> Value {
    wait_for("a call to meet its deadline", || {
        Some(client.ask(call.clone())).filter(|it| !text_of(it).contains("timed out"))
    })
}

/// What the tests ask of a workbench that was started here.
pub(super) trait Watched {
    fn process(&self) -> &Process;

    fn pid(&self) -> u32 {
        self.process().id().as_raw_pid().unsigned_abs()
    }

    #[track_caller]
    fn signal(&self, signal: Signal) {
        self.process().signal(signal);
    }

    /// The steps that scripts with this tag have logged so far.
    fn steps(&self, tag: &str) -> Vec<String> {
        let (log, mark) = (self.process().log(), format!("[{tag}] "));
        let step = |line: &str| Some(line.split_once(&mark)?.1.split(' ').next()?.into());
        log.lines().filter_map(step).collect()
    }

    #[track_caller]
    fn wait_for_step(&self, tag: &str, step: &str) {
        self.process().wait_for_log(&format!("[{tag}] {step}"));
    }

    /// Waits for the handler to be gone, and gives all that it did.
    #[track_caller]
    fn story(&self, tag: &str) -> Vec<String> {
        self.wait_for_step(tag, "dropped");
        self.steps(tag)
    }

    #[track_caller]
    fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.process().metrics().value(name, labels) as u64
    }

    #[track_caller]
    fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], value: u64) {
        let what = format!("{name} with {labels:?} to be {value}");
        wait_until(&what, || self.metric(name, labels) == value);
    }

    /// The status of a health check on the admin address.
    #[track_caller]
    fn check(&self, path: &str) -> u16 {
        Request::new("GET", path).send(self.process().admin_address()).status
    }

    #[track_caller]
    fn wait_until_unready(&self) {
        wait_until("readiness to fail", || self.check("/readyz") == 503);
    }
}

impl Watched for HttpServer {
    fn process(&self) -> &Process {
        &self.process
    }
}

impl Watched for StdioServer {
    fn process(&self) -> &Process {
        &self.process
    }
}

/// Holds scripts until it is opened. It is a file, so it reaches a worker or a draining server.
pub(super) struct Gate(TempDir);

impl Gate {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    /// A script that waits here, and then returns its tag.
    pub(super) fn script(&self, tag: &str) -> Value {
        json!({ "tag": tag, "until": self.file() })
    }

    pub(super) fn open(&self) {
        std::fs::write(self.file(), "").expect("the folder is writable");
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("open")
    }
}
