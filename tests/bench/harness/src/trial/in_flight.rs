//! The memory that a waiting call holds, with its connection.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep_until;

use super::Run;
use crate::call::Call;
use crate::client::Caller;
use crate::figure::{MEMORY_EACH, PEAK_MEMORY, Sample, column};
use crate::proof;

const SLEEP: Duration = Duration::from_secs(10);
/// Late enough that a slow server has started every call, and turned it into an event stream.
const READ_AFTER: Duration = Duration::from_secs(8);

pub(super) async fn measure(Run { process, server, case, .. }: Run<'_>) -> Result<Sample> {
    let target = process.ready_over_http().await?;
    let (ids, calls) = (server.ids(), case.transport.width());
    let _first = target.connect_many(1, &ids).await?;
    let before = process.usage.resident_kib()?;
    let mut connections = target.connect_many(calls, &ids).await?;

    let sleeper = Caller::new(&target, Call::Sleep(SLEEP), &ids);
    let started = Instant::now();
    let answers = try_join_all(connections.iter_mut().map(async |connection| {
        let sent = Instant::now();
        sleeper.call(connection).await?;
        ensure!(sent.elapsed() >= SLEEP, "a call was answered without sleeping");
        Ok(Instant::now())
    }));
    let reading = async {
        sleep_until((started + READ_AFTER).into()).await;
        let (read_at, resident) = (Instant::now(), process.usage.resident_kib()?);
        proof::check_total(process.admin, proof::SLEEPING, calls as u64).await?;
        ensure!(started.elapsed() < SLEEP, "memory was read too late");
        Ok((read_at, resident))
    };
    let (answered_at, (read_at, resident)) = tokio::try_join!(answers, reading)?;

    // A call fell asleep at least `SLEEP` before its answer, and none can have woken by the
    // reading. That needs no help from the server.
    let asleep = answered_at.iter().filter(|&&answered| answered <= read_at + SLEEP).count();
    ensure!(asleep == calls, "only {asleep} calls were surely in flight when memory was read");
    Ok(vec![
        (column("In flight", 0), asleep as f64),
        (column("Answered", 0), answered_at.len() as f64),
        (MEMORY_EACH, (resident - before) / calls as f64),
        (PEAK_MEMORY, process.usage.peak_mib()?),
    ])
}
