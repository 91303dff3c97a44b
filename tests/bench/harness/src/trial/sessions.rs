//! What 2025-11-25 sessions cost to open, to keep and to come back to.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Run;
use crate::check::Checker;
use crate::figure::{CPU, CPU_TO_OPEN, MEMORY_EACH, PEAK_MEMORY, Sample, column, micros};
use crate::proof;

/// Lets a server put its sessions to rest, and its allocator give back what they let go.
const IDLE: Duration = Duration::from_secs(3);
/// A server this large gets no more sessions: some would need over 10 GB for them all.
const MOST_KIB: f64 = 2.0 * 1024.0 * 1024.0;
const CHECK_MEMORY_EVERY: usize = 1000;

pub(super) async fn measure(run: Run<'_>, wanted: usize) -> Result<Sample> {
    let Run { process, server, case, .. } = run;
    let target = process.ready_over_http().await?;
    let (ids, usage) = (server.ids(), process.usage);
    let mut connections = target.connect_many(case.transport.width(), &ids).await?;
    // Whatever the first session sets up is not a cost of each.
    target.open_session(&mut connections[0]).await?;

    let (memory_before, cpu_before) = (usage.resident_kib()?, usage.cpu_time()?);
    let opened = Cell::new(0_usize);
    let has_room = || -> Result<bool> {
        let is_check_due = opened.get().is_multiple_of(CHECK_MEMORY_EVERY);
        Ok(opened.get() < wanted && !(is_check_due && usage.resident_kib()? > MOST_KIB))
    };
    let opening = connections.iter_mut().map(async |connection| {
        let mut sessions = Vec::new();
        while has_room()? {
            opened.update(|count| count + 1);
            sessions.push(target.open_session(connection).await?);
        }
        anyhow::Ok(sessions)
    });
    let sessions = try_join_all(opening).await?;
    sleep(IDLE).await;
    let (memory_idle, cpu_idle) = (usage.resident_kib()?, usage.cpu_time()?);

    // A server may save memory by forgetting sessions, so each must still answer.
    let checker = Checker::new(case.call);
    let calling = connections.iter_mut().zip(&sessions).map(async |(connection, sessions)| {
        for session in sessions {
            let id = ids.next();
            let request = target.request_in(session, case.call).with(id);
            let response = connection.exchange(&request).await.context("in an idle session")?;
            ensure!(checker.check(response.payload)? == id, "a reply had the wrong id");
        }
        Ok(())
    });
    try_join_all(calling).await?;
    proof::check_calls(process.admin, opened.get() as u64).await?;
    let cpu_after = usage.cpu_time()?;

    let count = opened.get() as f64;
    Ok(vec![
        (column("Sessions", 0), count),
        (MEMORY_EACH, (memory_idle - memory_before) / count),
        (CPU_TO_OPEN, micros(cpu_idle - cpu_before) / count),
        (CPU, micros(cpu_after - cpu_idle) / count),
        (PEAK_MEMORY, usage.peak_mib()?),
    ])
}
