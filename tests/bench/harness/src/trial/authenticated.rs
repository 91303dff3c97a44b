//! What a call costs on a server that is shown to demand credentials.

use anyhow::{Result, ensure};

use super::{Run, closed_loop};
use crate::figure::Sample;
use crate::protocol::FIRST_ID;

const UNAUTHORIZED: u16 = 401;

pub(super) async fn measure(mut run: Run<'_>) -> Result<Sample> {
    let sample = closed_loop::observe(&mut run).await?.sample;
    let anonymous = run.process.ready_over_http().await?;
    let request = anonymous.request(run.case.call).with(FIRST_ID);
    let status = anonymous.connect().await?.exchange_any(&request).await?.status;
    ensure!(status == UNAUTHORIZED, "a call with no credentials got HTTP {status}");
    Ok(sample)
}
