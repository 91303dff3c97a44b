//! Clients with the tasks extension, which make small tasks and ask after them.

mod stock;
mod verify;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;

pub use self::stock::Stocks;
use crate::check::excerpt;
use crate::client::Target;
use crate::http::Connection;
use crate::latency::Latencies;
use crate::process::Process;
use crate::proof;
use crate::protocol::Ids;

const TOOL: &str = "job_once";
/// The default queue's length, so that a server that falls behind is timed rather than refusing.
pub const BATCH: usize = 10_000;
const POLL: Duration = Duration::from_millis(5);

pub struct Clients {
    target: Target,
    admin: SocketAddr,
    connections: Vec<Connection>,
    ids: Ids,
    /// Every task that these clients have made.
    pub made: Vec<String>,
}

impl Clients {
    pub async fn connect(process: &Process, target: Target, count: usize) -> Result<Self> {
        let admin = process.admin.context("tasks need Callboard over HTTP")?;
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(target.connect().await?);
        }
        Ok(Self { target, admin, connections, ids: Ids::increasing(), made: Vec::new() })
    }

    /// Makes tasks until there are `most` more or the time is up, then waits for them to end.
    /// Returns how many had not ended when the last was acknowledged.
    pub async fn make(
        &mut self,
        most: usize,
        until: Instant,
        latencies: &mut Latencies,
    ) -> Result<usize> {
        let params = json!({"name": TOOL, "arguments": {"steps": 1, "step_ms": 0}});
        let left = Cell::new(most);
        let tally = RefCell::new((&mut self.made, latencies));
        let making = self.connections.iter_mut().map(async |connection| {
            while left.get() > 0 && Instant::now() < until {
                left.update(|left| left - 1);
                let id = self.ids.next();
                let request = self.target.request_with_tasks("tools/call", TOOL, &params, id);
                let sent = Instant::now();
                let reply = connection.exchange(&request).await?.payload;
                let (made, latencies) = &mut *tally.borrow_mut();
                latencies.record(sent.elapsed())?;
                made.push(verify::created(reply, id).with_context(|| bad(reply))?);
            }
            anyhow::Ok(())
        });
        try_join_all(making).await?;

        let backlog = self.unfinished().await?;
        let mut unfinished = backlog;
        while unfinished > 0 {
            sleep(POLL).await;
            unfinished = self.unfinished().await?;
        }
        Ok(backlog)
    }

    /// Gets each of `tasks`, which must have completed with the right result.
    pub async fn get<'a>(&mut self, tasks: impl Iterator<Item = &'a String>) -> Result<Gotten> {
        let tasks = RefCell::new(tasks);
        let next = || tasks.borrow_mut().next();
        let gotten =
            RefCell::new(Gotten { latencies: Latencies::new()?, lifetimes: Latencies::new()? });
        let getting = self.connections.iter_mut().map(async |connection| {
            while let Some(task) = next() {
                let (id, params) = (self.ids.next(), json!({"taskId": task}));
                let request = self.target.request_with_tasks("tasks/get", task, &params, id);
                let sent = Instant::now();
                let reply = connection.exchange(&request).await?.payload;
                let mut gotten = gotten.borrow_mut();
                gotten.latencies.record(sent.elapsed())?;
                let lifetime = verify::completed(reply, id, task).with_context(|| bad(reply))?;
                gotten.lifetimes.record(lifetime)?;
            }
            anyhow::Ok(())
        });
        try_join_all(getting).await?;
        Ok(gotten.into_inner())
    }

    async fn unfinished(&self) -> Result<usize> {
        let finished = proof::read(self.admin, proof::FINISHED_JOBS).await?;
        Ok(self.made.len().saturating_sub(finished as usize))
    }
}

pub struct Gotten {
    /// From each request to its reply.
    pub latencies: Latencies,
    /// From each task's creation to its completion, by the server's clock.
    pub lifetimes: Latencies,
}

fn bad(reply: &[u8]) -> String {
    format!("bad reply `{}`", excerpt(reply))
}
