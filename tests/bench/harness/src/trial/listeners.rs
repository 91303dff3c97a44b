//! What one notification costs, with a `subscriptions/listen` stream on each connection.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Run, WARM_UP};
use crate::call::Call;
use crate::check::Checker;
use crate::client::Caller;
use crate::figure::{CPU_A_NOTIFICATION, MEMORY_EACH, Sample, column, micros};
use crate::latency::Latencies;
use crate::verify;

pub(super) async fn measure(
    Run { process, server, case, duration, .. }: Run<'_>,
) -> Result<Sample> {
    let target = process.ready_over_http().await?;
    let (ids, count) = (server.ids(), case.transport.width());
    let mut trigger = target.connect_many(1, &ids).await?.remove(0);

    let memory_before = process.usage.resident_kib()?;
    let listen = target.request(Call::Listen);
    let acknowledgement = Checker::with(verify::acknowledgement);
    let mut listeners = Vec::new();
    for _ in 0..count {
        let (id, mut stream) = (ids.next(), target.connect().await?);
        stream.open_stream(&listen.with(id)).await?;
        ensure!(acknowledgement.check(stream.next_events().await?)? == id, "the wrong listener");
        listeners.push((id, stream));
    }

    let (touch, update) = (Caller::new(&target, Call::Touch, &ids), Checker::with(verify::update));
    // Each is heard by all before the next is sent, so that none can be merged with another.
    let mut notify = async |time: Duration| -> Result<Latencies> {
        let (mut latencies, until) = (Latencies::new()?, Instant::now() + time);
        loop {
            let sent = Instant::now();
            touch.call(&mut trigger).await?;
            for (id, stream) in &mut listeners {
                ensure!(update.check(stream.next_events().await?)? == *id, "the wrong listener");
            }
            latencies.record(sent.elapsed())?;
            if Instant::now() >= until {
                return Ok(latencies);
            }
        }
    };
    notify(WARM_UP).await?;
    let cpu_before = process.usage.cpu_time()?;
    let latencies = notify(duration).await?;
    let cpu = micros(process.usage.cpu_time()? - cpu_before) / latencies.count() as f64;

    Ok(vec![
        (CPU_A_NOTIFICATION, cpu / 1e3),
        (column("CPU a listener (µs)", 2), cpu / count as f64),
        (column("Until all have heard, p50 (ms)", 1), latencies.micros_at(0.5) / 1e3),
        (MEMORY_EACH, (process.usage.resident_kib()? - memory_before) / count as f64),
    ])
}
