//! What a call costs when each reply is followed by the next request.

use std::time::Instant;

use anyhow::Result;

use super::{Run, WARM_UP};
use crate::figure::{CPU, P50, P99, PEAK_MEMORY, RATE, Sample, column, micros};
use crate::load::Load;
use crate::proof;

pub(super) async fn measure(Run { process, server, case, duration }: Run<'_>) -> Result<Sample> {
    let call = server.equivalent(case.call);
    let endpoint = process.ready().await?;
    let mut load = Load::open(endpoint, case.transport, call, server.ids()).await?;

    // Callboard leaves some metrics work until the next scrape. Scraping after the warm-up and
    // again before the last reading of the clock charges it for exactly the timed calls.
    let admin = process.admin.filter(|_| call.is_tool_call());
    let warm_up = load.run(WARM_UP).await?.latencies.count();
    proof::check_calls(admin, warm_up).await?;

    let cpu_before = process.usage.cpu_time()?;
    let started = Instant::now();
    let timed = load.run(duration).await?;
    proof::check_calls(admin, warm_up + timed.latencies.count()).await?;
    let elapsed = started.elapsed();
    let cpu = process.usage.cpu_time()? - cpu_before;

    let calls = timed.latencies.count() as f64;
    Ok(vec![
        (RATE, calls / elapsed.as_secs_f64()),
        (CPU, micros(cpu) / calls),
        (P50, timed.latencies.micros_at(0.5)),
        (P99, timed.latencies.micros_at(0.99)),
        (PEAK_MEMORY, process.usage.peak_mib()?),
        (column("Core busy (%)", 0), cpu.div_duration_f64(elapsed) * 100.0),
        (column("Reply (bytes)", 0), timed.reply_bytes as f64 / calls),
    ])
}
