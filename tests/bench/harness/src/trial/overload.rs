//! How Callboard sheds load that a blocking tool has no room for.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::Run;
use crate::call::Call;
use crate::check::Checker;
use crate::figure::{Sample, column};
use crate::http::Connection;
use crate::latency::Latencies;
use crate::{proof, schedule, verify};

/// The run lasts this many times as long as others, to give memory time to grow.
pub(super) const STRETCH: u32 = 8;
/// Callboard's default limit for one blocking tool.
const THREADS: u32 = 64;
const BLOCK: Duration = Duration::from_millis(100);
const ADMITTED_RATE: u32 = THREADS * 1000 / BLOCK.as_millis() as u32;
const OFFERED_RATE: u32 = 10 * ADMITTED_RATE;
/// The tool's queue fills in under 0.2 s. Until then it takes more than it can keep up with.
const FILLING: Duration = Duration::from_millis(500);
const SERVICE_UNAVAILABLE: u16 = 503;

pub(super) async fn measure(
    Run { process, server, case, duration, .. }: Run<'_>,
) -> Result<Sample> {
    let target = process.ready_over_http().await?;
    let ids = server.ids();
    let mut connections = target.connect_many(case.transport.width(), &ids).await?;
    let greetings = connections.len() as u64;

    let request = target.request(Call::Block(BLOCK));
    let (result, refusal) = (Checker::new(Call::Block(BLOCK)), Checker::with(verify::refusal));
    let (admitted, refused) = (Outcome::new(result)?, Outcome::new(refusal)?);
    let timed_from = Instant::now() + FILLING;
    let last_sent = Cell::new(timed_from);
    let call = async |connection: &mut Connection, due: Instant| {
        last_sent.set(Instant::now());
        let id = ids.next();
        let response = connection.exchange_any(&request.with(id)).await?;
        let outcome = if response.status == SERVICE_UNAVAILABLE { &refused } else { &admitted };
        ensure!(outcome.checker.check(response.payload)? == id, "a reply had the wrong id");
        outcome.total.update(|total| total + 1);
        if due >= timed_from {
            outcome.timed.borrow_mut().record(due.elapsed())?;
        }
        Ok(())
    };
    let duration = duration * STRETCH;
    let peak_after = async |time| {
        sleep(FILLING + time).await;
        process.usage.peak_mib()
    };
    let ((), early, middle) = tokio::try_join!(
        schedule::run(&mut connections, OFFERED_RATE, FILLING + duration, call),
        peak_after(duration / 4),
        peak_after(duration / 2),
    )?;
    let late = process.usage.peak_mib()?;
    proof::check_calls(process.admin, greetings + admitted.total.get()).await?;
    proof::check_total(process.admin, proof::REFUSED, refused.total.get()).await?;

    let (admitted, refused) = (admitted.timed.into_inner(), refused.timed.into_inner());
    ensure!(refused.count() > 0, "nothing was refused");
    let offered = (admitted.count() + refused.count()) as f64;
    // Longer than planned if the schedule could not be kept.
    let seconds = (last_sent.get() - timed_from).as_secs_f64();
    Ok(vec![
        (column("Offered/s", 0), offered / seconds),
        (column("Admitted and correct/s", 0), admitted.count() as f64 / seconds),
        (column("Refused (%)", 1), refused.count() as f64 * 100.0 / offered),
        (column("Refusal p50 (µs)", 0), refused.micros_at(0.5)),
        (column("Refusal p99 (µs)", 0), refused.micros_at(0.99)),
        (column("Peak memory, a quarter in (MiB)", 1), early),
        (column("Halfway (MiB)", 1), middle),
        (column("At the end (MiB)", 1), late),
    ])
}

/// The calls that ended in one way.
struct Outcome {
    checker: Checker,
    total: Cell<u64>,
    timed: RefCell<Latencies>,
}

impl Outcome {
    fn new(checker: Checker) -> Result<Self> {
        Ok(Self { checker, total: Cell::new(0), timed: RefCell::new(Latencies::new()?) })
    }
}
