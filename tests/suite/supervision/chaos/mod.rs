//! Everything at once: mixed calls, panics, hangs, cancels, disconnects and killed actors.
//!
//! `CHAOS_SEED` picks what each client does; how their calls interleave is up to the machine.
//! `CHAOS_SECONDS` makes it a soak, which prints resident memory as it goes:
//!
//! ```text
//! CHAOS_SECONDS=600 cargo test --workspace --test suite chaos -- --nocapture
//! ```

mod caller;
mod dice;
mod ledger;

use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::prelude::*;
use rustix::process::Signal;

use super::rig::*;
use super::system::living;
use crate::support::messages::text_of;
use crate::support::metrics::Scrape;
use crate::support::served::HttpServer;
use crate::support::{ERAS, wait_until};
use caller::Caller;
use dice::Dice;
use ledger::{Ledger, UNSEEN};

const CALLERS: usize = 12;
/// For each caller, unless the run is timed.
const STEPS: u64 = 40;
const DEADLINE_MS: u64 = 400;
const GRACE_MS: u64 = 100;
/// Each keeps its thread for good.
const HANGS: u64 = 3;
/// Keeps within the pool's restart budget.
const KILL_POOL_EVERY: Duration = Duration::from_secs(10);
const MEMORY_SAMPLES: u32 = 20;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a whole number"))
}

#[test]
fn every_call_has_one_outcome_and_everything_returns_to_baseline() {
    let seed = setting("CHAOS_SEED").unwrap_or(1);
    println!("CHAOS_SEED={seed}");
    let (deadline, grace) = (format!("{DEADLINE_MS}ms"), format!("{GRACE_MS}ms"));
    let mut server = on_http(&["--timeout", &deadline, "--cancel-grace", &grace, "--log", "info"]);

    let ledger = storm(&server, Dice(seed), setting("CHAOS_SECONDS").map(Duration::from_secs));
    println!("{ledger:?}");
    assert_back_at_baseline(&server);
    ledger.assert_agrees_with(&server.metrics());
    for outcome in ["ok", "tool_error", "crash", "timeout", "cancelled", UNSEEN] {
        assert!(ledger.total(outcome) > 0, "no call ended as {outcome}");
    }

    for (era, tool) in ERAS.into_iter().flat_map(|era| ACTS.map(|tool| (era, tool))) {
        let calm = ask_until_in_time(&server.client(era), &act(1, tool, json!({ "tag": "calm" })));
        assert_eq!(text_of(&calm), "calm");
    }
    server.signal(Signal::TERM);
    assert_eq!(server.process.wait_for_exit().code(), Some(0));
}

fn storm(server: &HttpServer, mut dice: Dice, length: Option<Duration>) -> Ledger {
    let start = Instant::now();
    let goes_on = move |step| length.map_or(step < STEPS, |length| start.elapsed() < length);
    let mut caller = |name| Caller::new(name, Dice(dice.roll()), server.address, ERAS[name % 2]);
    std::thread::scope(|scope| {
        let run = |mut caller: Caller| {
            scope.spawn(move || {
                (0..).take_while(|&step| goes_on(step)).for_each(|_| caller.step());
                caller.finish()
            })
        };
        let callers: Vec<_> = (0..CALLERS).map(&mut caller).map(run).collect();
        if let Some(length) = length {
            let pid = server.pid();
            scope.spawn(move || report_memory(pid, length));
        }

        let mut saboteur = caller(CALLERS);
        (0..HANGS).for_each(|_| saboteur.hang());
        let mut next_kill = Instant::now();
        loop {
            if next_kill <= Instant::now() {
                saboteur.kill("pool", 0);
                next_kill = Instant::now() + KILL_POOL_EVERY;
            }
            if callers.iter().all(|caller| caller.is_finished()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let ledgers = callers.into_iter().map(|caller| caller.join().expect("a caller failed"));
        ledgers.fold(saboteur.finish(), Ledger::merge)
    })
}

fn report_memory(server: u32, length: Duration) {
    let start = Instant::now();
    for sample in 1..=MEMORY_SAMPLES {
        std::thread::sleep((length * sample / MEMORY_SAMPLES).saturating_sub(start.elapsed()));
        let all = living(|entry| entry.id == server || entry.parent == server);
        let (own, workers): (Vec<_>, Vec<_>) = all.iter().partition(|entry| entry.id == server);
        println!(
            "{:>5} s: server {} KiB resident, {} workers {} KiB",
            start.elapsed().as_secs(),
            own.first().expect("the server is alive").resident_kib,
            workers.len(),
            workers.iter().map(|worker| worker.resident_kib).sum::<u64>(),
        );
    }
}

#[track_caller]
fn assert_back_at_baseline(server: &HttpServer) {
    let gauges = [
        "mcp_tool_in_flight",
        "mcp_sessions",
        "callboard_calls",
        "callboard_pool_queued",
        "callboard_buffered_bytes",
    ];
    gauges.into_iter().for_each(|gauge| server.wait_for_metric(gauge, &[], 0));

    // Only `hang` keeps anything: a thread and a permit for each of its calls that began.
    let hung = server.metric("callboard_stuck_threads", &[("tool", "hang")]);
    assert!(hung <= HANGS);
    server.wait_for_metric("callboard_stuck_threads", &[], hung);
    server.wait_for_metric("callboard_tool_calls", &[], hung);
    server.wait_for_metric("callboard_pool_threads", &[("state", "busy")], hung);

    let (client, pid) = (server.client(Revision::MODERN), server.pid());
    for (kind, count) in [("execution", 0), ("session", 0), ("pool", 1), ("router", 1)] {
        wait_until(&format!("{count} {kind} actors"), || count_actors(&client, kind) == count);
    }
    wait_until("an actor for each worker", || {
        count_actors(&client, "worker") == living(|entry| entry.parent == pid).len() as u64
    });
    assert_eq!(server.check("/readyz"), 200);
}
