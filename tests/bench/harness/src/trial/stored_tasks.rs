//! How soon a server with a stocked store answers `tasks/get`, and what that then costs.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Run, WARM_UP};
use crate::figure::{CORE_BUSY, CPU, FIRST_REPLY, P50, P99, PEAK_MEMORY, RATE, Sample, micros};
use crate::process::Endpoint;
use crate::tasks::Clients;

/// A prime, so that every task gets its turn, and never just after its neighbour in the store.
const STRIDE: usize = 7919;

pub(super) async fn measure(run: Run<'_>) -> Result<Sample> {
    let Run { process, case, duration, stored, .. } = run;
    let mut scattered = (1..).map(|turn| &stored[turn * STRIDE % stored.len()]);
    let Endpoint::Http(target) = process.listening().await? else { bail!("this trial needs HTTP") };
    let mut first = Clients::connect(process, target, 1).await?;
    first.get(scattered.by_ref().take(1)).await?;
    let first_reply = process.started.elapsed();

    let target = process.ready_over_http().await?;
    let mut clients = Clients::connect(process, target, case.transport.width()).await?;
    let mut get_for = async |time: Duration| {
        let until = Instant::now() + time;
        clients.get(scattered.by_ref().take_while(|_| Instant::now() < until)).await
    };
    get_for(WARM_UP).await?;
    let cpu_before = process.usage.cpu_time()?;
    let started = Instant::now();
    let latencies = get_for(duration).await?.latencies;
    let elapsed = started.elapsed();
    let cpu = process.usage.cpu_time()? - cpu_before;

    let calls = latencies.count() as f64;
    Ok(vec![
        (FIRST_REPLY, micros(first_reply) / 1e3),
        (RATE, calls / elapsed.as_secs_f64()),
        (CPU, micros(cpu) / calls),
        (P50, latencies.micros_at(0.5)),
        (P99, latencies.micros_at(0.99)),
        (PEAK_MEMORY, process.usage.peak_mib()?),
        (CORE_BUSY, cpu.div_duration_f64(elapsed) * 100.0),
    ])
}
