//! What a call costs, and how much of that is Callboard's rather than its child's.

use anyhow::Result;

use super::{Run, closed_loop};
use crate::figure::{Sample, column};
use crate::server::Role;

pub(super) async fn measure(mut run: Run<'_>) -> Result<Sample> {
    let closed_loop::Observed { mut sample, own_micros, .. } =
        closed_loop::observe(&mut run).await?;
    if run.server.role == Role::Callboard {
        sample.push((column("Callboard's own CPU a call (µs)", 1), own_micros));
    }
    Ok(sample)
}
