//! One run: a fresh server, a warm-up, and a timed stretch of load.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::cores::Cores;
use crate::load::Load;
use crate::process::Process;
use crate::proof;
use crate::server::Server;
use crate::workload::Workload;

/// Long enough to fill buffers, pools and lazily built tables.
const WARM_UP: Duration = Duration::from_millis(300);

pub struct Setup {
    pub cores: Cores,
    pub target_dir: PathBuf,
    pub duration: Duration,
}

pub struct Sample {
    pub calls_per_second: f64,
    pub cpu_micros_per_call: f64,
    pub p99_millis: f64,
    pub peak_memory_mib: f64,
    /// How much of its core the server used. Well under 100, something else set the pace.
    pub busy_percent: f64,
    pub reply_bytes: f64,
}

pub async fn run(setup: &Setup, server: &Server, workload: &Workload) -> Result<Sample> {
    let mut process = Process::start(server, workload.transport, &setup.target_dir, &setup.cores)?;
    let sample =
        sample(&mut process, server, workload, setup.duration).await.map_err(|error| match process
            .last_log_line()
        {
            Some(line) => anyhow!("{error:#} (its log ends `{line}`)"),
            None => error,
        });
    let stopped = process.stop().await;
    sample.and_then(|sample| stopped.map(|()| sample))
}

async fn sample(
    process: &mut Process,
    server: &Server,
    workload: &Workload,
    duration: Duration,
) -> Result<Sample> {
    let call = server.call_for(workload);
    let endpoint = process.ready().await?;
    let mut load = Load::open(endpoint, workload.transport, call, server.ids()).await?;

    // Callboard leaves some metrics work until the next scrape. Scraping after the warm-up and
    // again before the last reading of the clock charges it for exactly the timed calls.
    let check_metrics = async |calls| match process.admin {
        Some(admin) if call.is_tool_call() => proof::check_metrics(admin, calls).await,
        _ => Ok(()),
    };
    let warm_up = load.run(WARM_UP).await?;
    check_metrics(warm_up.calls()).await?;

    let cpu_before = process.cpu_time()?;
    let started = Instant::now();
    let timed = load.run(duration).await?;
    check_metrics(warm_up.calls() + timed.calls()).await?;
    let seconds = started.elapsed().as_secs_f64();
    let cpu_seconds = (process.cpu_time()? - cpu_before).as_secs_f64();

    let calls = timed.calls() as f64;
    Ok(Sample {
        calls_per_second: calls / seconds,
        cpu_micros_per_call: cpu_seconds * 1e6 / calls,
        p99_millis: timed.p99().as_secs_f64() * 1e3,
        peak_memory_mib: process.peak_memory_kib()? as f64 / 1024.0,
        busy_percent: cpu_seconds * 100.0 / seconds,
        reply_bytes: timed.reply_bytes as f64 / calls,
    })
}
