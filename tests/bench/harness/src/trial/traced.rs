//! What a call costs while spans are exported, and how many of them arrive.

use anyhow::{Result, ensure};

use super::{Run, closed_loop};
use crate::collector::Collector;
use crate::figure::{Sample, column};

pub(super) async fn measure(mut run: Run<'_>) -> Result<Sample> {
    let closed_loop::Observed { mut sample, all_calls, .. } =
        closed_loop::observe(&mut run).await?;
    // The server sends its last spans as it exits.
    run.process.shut_down().await?;
    if let Some(spans) = run.process.collector.as_ref().and_then(Collector::spans) {
        ensure!(spans > 0, "no span of {all_calls} calls arrived");
        let share = spans as f64 / all_calls as f64;
        sample.push((column("Spans received (% of calls)", 1), share * 100.0));
    }
    Ok(sample)
}
