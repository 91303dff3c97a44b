//! Workflows: how many durable steps a server does in a second, and what a sleeping task holds.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Run;
use crate::check::excerpt;
use crate::client::Target;
use crate::figure::{STEPS, Sample, column};
use crate::http::{self, Connection};
use crate::server::Role;

const POLL: Duration = Duration::from_millis(100);
const WARM_UP_STEPS: u64 = 5;

/// Runs one workflow to its end, and checks its result.
async fn flow(connection: &mut Connection, target: &Target, role: Role, steps: u64) -> Result<()> {
    let (request, pointer) = match role {
        Role::Callboard => {
            let params = json!({"name": "flow", "arguments": {"steps": steps, "step_ms": 0}});
            (target.plain_request("flow", &params), "/result/structuredContent/sum")
        }
        _ => {
            let head =
                "POST /flow/run HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
            let length = steps.to_string().len();
            (format!("{head}\r\nContent-Length: {length}\r\n\r\n{steps}").into(), "")
        }
    };
    let reply = connection.exchange(&request).await?.payload;
    let sum =
        serde_json::from_slice::<Value>(reply).ok().and_then(|it| it.pointer(pointer)?.as_u64());
    ensure!(sum == Some((0..steps).sum()), "bad reply `{}`", excerpt(reply));
    Ok(())
}

pub(super) async fn measure(run: Run<'_>, steps: u64) -> Result<Sample> {
    let (target, role) = (run.process.ready_over_http().await?, run.server.role);
    // Restate listens before it knows of the service.
    while role != Role::Callboard
        && flow(&mut target.connect().await?, &target, role, 1).await.is_err()
    {
        sleep(POLL).await;
    }
    let mut connections =
        try_join_all((0..run.case.transport.width()).map(|_| target.connect())).await?;
    try_join_all(connections.iter_mut().map(|it| flow(it, &target, role, WARM_UP_STEPS))).await?;

    let (started, done) = (Instant::now(), Cell::new(0));
    let repeat = async |connection: &mut Connection| {
        while started.elapsed() < run.duration {
            flow(connection, &target, role, steps).await?;
            done.update(|done| done + steps);
        }
        anyhow::Ok(())
    };
    try_join_all(connections.iter_mut().map(repeat)).await?;
    Ok(vec![(STEPS, done.get() as f64 / started.elapsed().as_secs_f64())])
}

pub(super) async fn sleepers(run: Run<'_>, count: usize) -> Result<Sample> {
    /// The default queue's length.
    const BATCH: usize = 10_000;
    let target = run.process.ready_over_http().await?;
    let admin = run.process.admin.context("tasks need Callboard over HTTP")?;
    let mut connections =
        try_join_all((0..run.case.transport.width()).map(|_| target.connect())).await?;
    let params = json!({"name": "nap", "arguments": {"ms": 86_400_000}});
    let request = target.request_with_tasks("tools/call", "nap", &params, 1);

    let (before, started, made) = (run.process.usage.resident_kib()?, Instant::now(), Cell::new(0));
    let shows = async |state: &str, count: usize| {
        let line = format!("callboard_tasks{{tool=\"nap\",state=\"{state}\"}} {count}");
        anyhow::Ok(http::get(admin, "/metrics").await?.lines().any(|it| it == line))
    };
    while made.get() < count {
        let most = count.min(made.get() + BATCH);
        let submit = async |connection: &mut Connection| {
            while made.get() < most {
                made.update(|made| made + 1);
                connection.exchange(&request).await?;
            }
            anyhow::Ok(())
        };
        try_join_all(connections.iter_mut().map(submit)).await?;
        while !(shows("queued", 0).await? && shows("running", 0).await?) {
            sleep(POLL).await;
        }
    }
    let rate = count as f64 / started.elapsed().as_secs_f64();
    while !shows("waiting", count).await? {
        sleep(POLL).await;
    }
    let cpu = run.process.usage.cpu_time()?;
    sleep(run.duration * 2).await;
    let busy = (run.process.usage.cpu_time()? - cpu).div_duration_f64(run.duration * 2);
    Ok(vec![
        (column("Tasks/s", 0), rate),
        (column("Memory added (MiB)", 1), (run.process.usage.resident_kib()? - before) / 1024.0),
        (column("Core busy at rest (%)", 1), busy * 100.0),
    ])
}
