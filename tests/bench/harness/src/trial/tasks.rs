//! How many small durable tasks a server takes and completes in a second.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Run, WARM_UP};
use crate::figure::{CORE_BUSY, PEAK_MEMORY, Sample, column, micros};
use crate::latency::Latencies;
use crate::tasks::{BATCH, Clients};

/// The disk's pace varies more than the processor's, so the run is this many times the usual.
const STRETCH: u32 = 2;

pub(super) async fn measure(Run { process, case, duration, .. }: Run<'_>) -> Result<Sample> {
    let target = process.ready_over_http().await?;
    let mut clients = Clients::connect(process, target, case.transport.width()).await?;
    clients.make(BATCH, Instant::now() + WARM_UP, &mut Latencies::new()?).await?;
    let warm_up = clients.made.len();

    let database = process.postgres.as_ref().map(|postgres| postgres.usage);
    let database_cpu = || database.map_or(Ok(Duration::ZERO), |usage| usage.cpu_time());
    let (cpu_before, database_before) = (process.usage.cpu_time()?, database_cpu()?);
    let (mut acknowledgements, mut backlog) = (Latencies::new()?, 0);
    let started = Instant::now();
    let until = started + duration * STRETCH;
    while Instant::now() < until {
        backlog = backlog.max(clients.make(BATCH, until, &mut acknowledgements).await?);
    }
    let elapsed = started.elapsed();
    let cpu = process.usage.cpu_time()? - cpu_before;
    let database_cpu = database_cpu()? - database_before;
    let peak_memory = process.usage.peak_mib()?;

    let made = std::mem::take(&mut clients.made);
    ensure!(made.iter().collect::<HashSet<_>>().len() == made.len(), "two tasks had one id");
    let (warm_up, timed) = made.split_at(warm_up);
    clients.get(warm_up.iter()).await?;
    let lifetimes = clients.get(timed.iter()).await?.lifetimes;

    let count = timed.len() as f64;
    let mut sample = vec![
        (column("Tasks/s", 0), count / elapsed.as_secs_f64()),
        (column("CPU a task (µs)", 1), micros(cpu) / count),
        (column("Acknowledged, p50 (ms)", 1), acknowledgements.micros_at(0.5) / 1e3),
        (column("Completed, p99 (ms)", 0), lifetimes.micros_at(0.99) / 1e3),
        (column("Backlog", 0), backlog as f64),
        (PEAK_MEMORY, peak_memory),
        (CORE_BUSY, cpu.div_duration_f64(elapsed) * 100.0),
    ];
    if database.is_some() {
        sample.push((column("PostgreSQL's CPU a task (µs)", 1), micros(database_cpu) / count));
    }
    Ok(sample)
}
