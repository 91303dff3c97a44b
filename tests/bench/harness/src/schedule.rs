//! Open-loop load: requests leave on a schedule, however slow the replies are.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::http::Connection;

/// Makes `rate` calls a second for `duration`, each on an idle connection, and waits for the last.
///
/// `call` is told when it was due. Timing from then, a stall counts against every call that it
/// held up, including those that had to wait for a connection.
pub async fn run(
    idle: &mut Vec<Connection>,
    rate: u32,
    duration: Duration,
    call: impl AsyncFn(&mut Connection, Instant) -> Result<()>,
) -> Result<()> {
    let period = Duration::from_secs(1) / rate;
    let total = (duration.as_secs_f64() * f64::from(rate)) as u32;
    ensure!(total > 0, "the run is too short for one call");

    let first = Instant::now() + period;
    let mut ticks = metronome(period)?;
    let mut missed = [0; size_of::<u64>()];

    let call = &call;
    let mut calls = FuturesUnordered::new();
    let mut sent = 0;
    while sent < total || !calls.is_empty() {
        let due = first + period * sent;
        if sent < total
            && due <= Instant::now()
            && let Some(mut connection) = idle.pop()
        {
            calls.push(async move { call(&mut connection, due).await.map(|()| connection) });
            sent += 1;
            continue;
        }
        tokio::select! {
            biased;
            Some(connection) = calls.next() => idle.push(connection?),
            tick = ticks.read(&mut missed), if sent < total => { tick?; }
        }
    }
    Ok(())
}

/// Becomes readable once in each period. tokio's own timer counts whole milliseconds, which would
/// hide the differences between servers.
fn metronome(period: Duration) -> Result<Receiver> {
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK)?;
    timer.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty())?;
    Ok(Receiver::from_owned_fd_unchecked(timer.into())?)
}
