//! How soon a new process answers, and what it holds when it has nothing to do.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Run;
use crate::figure::{FIRST_REPLY, IDLE_MEMORY, Sample, micros};
use crate::load::Load;

/// Lets any work that a server put off at start show in its memory.
const IDLE: Duration = Duration::from_millis(500);

pub(super) async fn measure(Run { process, server, case, .. }: Run<'_>) -> Result<Sample> {
    let endpoint = process.listening().await?;
    let mut load = Load::open(endpoint, case.transport, case.call, server.ids()).await?;
    // Given no time, the load is one call.
    load.run(Duration::ZERO).await?;
    let first_reply = process.started.elapsed();
    sleep(IDLE).await;
    Ok(vec![
        (FIRST_REPLY, micros(first_reply) / 1e3),
        (IDLE_MEMORY, process.usage.resident_kib()? / 1024.0),
    ])
}
