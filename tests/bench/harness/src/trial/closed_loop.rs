//! What a call costs when each reply is followed by the next request.

use std::time::Instant;

use anyhow::Result;

use super::{Run, WARM_UP};
use crate::figure::{CORE_BUSY, CPU, P50, P99, PEAK_MEMORY, RATE, Sample, column, micros};
use crate::load::Load;
use crate::proof;

pub(super) struct Observed {
    pub sample: Sample,
    /// The warm-up's too.
    pub all_calls: u64,
    /// CPU for a call, without that of the server's children.
    pub own_micros: f64,
}

pub(super) async fn measure(mut run: Run<'_>) -> Result<Sample> {
    Ok(observe(&mut run).await?.sample)
}

pub(super) async fn observe(run: &mut Run<'_>) -> Result<Observed> {
    let Run { process, server, case, duration, .. } = run;
    let call = server.equivalent(case.call);
    let endpoint = process.ready().await?;
    let mut load = Load::open(endpoint, case.transport, call, server.ids()).await?;

    // Callboard leaves some metrics work until the next scrape. Scraping after the warm-up and
    // again before the last reading of the clock charges it for exactly the timed calls.
    let admin = process.admin.filter(|_| call.is_tool_call());
    let warm_up = load.run(WARM_UP).await?.latencies.count();
    proof::check_calls(admin, warm_up).await?;

    let cpu_before = process.usage.cpu_time()?;
    let own_before = process.usage.own_cpu_time()?;
    let started = Instant::now();
    let timed = load.run(*duration).await?;
    let all_calls = warm_up + timed.latencies.count();
    proof::check_calls(admin, all_calls).await?;
    let elapsed = started.elapsed();
    let own = process.usage.own_cpu_time()? - own_before;
    let cpu = process.usage.cpu_time()? - cpu_before;

    let calls = timed.latencies.count() as f64;
    let sample = vec![
        (RATE, calls / elapsed.as_secs_f64()),
        (CPU, micros(cpu) / calls),
        (P50, timed.latencies.micros_at(0.5)),
        (P99, timed.latencies.micros_at(0.99)),
        (PEAK_MEMORY, process.usage.peak_mib()?),
        (CORE_BUSY, cpu.div_duration_f64(elapsed) * 100.0),
        (column("Reply (bytes)", 0), timed.reply_bytes as f64 / calls),
    ];
    Ok(Observed { sample, all_calls, own_micros: micros(own) / calls })
}
