//! How long a call takes at a fixed rate, short of saturation.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Run, WARM_UP};
use crate::client::Caller;
use crate::figure::{CPU, P50, P99, RATE, Sample, micros};
use crate::http::Connection;
use crate::latency::Latencies;
use crate::{proof, schedule};

pub(super) async fn measure(run: Run<'_>, rate: u32) -> Result<Sample> {
    let Run { process, server, case, duration, .. } = run;
    let target = process.ready_over_http().await?;
    let ids = server.ids();
    let mut connections = target.connect_many(case.transport.width(), &ids).await?;
    let caller = Caller::new(&target, case.call, &ids);
    let mut calls = connections.len() as u64;
    let mut load = async |time: Duration| -> Result<(Latencies, Duration)> {
        let latencies = RefCell::new(Latencies::new()?);
        let call = async |connection: &mut Connection, due: Instant| {
            caller.call(connection).await?;
            latencies.borrow_mut().record(due.elapsed())
        };
        let started = Instant::now();
        schedule::run(&mut connections, rate, time, call).await?;
        let elapsed = started.elapsed();
        calls += latencies.borrow().count();
        proof::check_calls(process.admin, calls).await?;
        Ok((latencies.into_inner(), elapsed))
    };

    load(WARM_UP).await?;
    let cpu_before = process.usage.cpu_time()?;
    let (latencies, elapsed) = load(duration).await?;
    let cpu = process.usage.cpu_time()? - cpu_before;
    let calls = latencies.count() as f64;
    Ok(vec![
        (RATE, calls / elapsed.as_secs_f64()),
        (CPU, micros(cpu) / calls),
        (P50, latencies.micros_at(0.5)),
        (P99, latencies.micros_at(0.99)),
    ])
}
