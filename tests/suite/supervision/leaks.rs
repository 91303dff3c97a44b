//! Whatever clients begin and abandon, every budget and table returns to zero.

use std::any::Any;
use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::prelude::*;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::rig::*;
use super::system::{living, resident_kib};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::served::{HttpClient, HttpServer};
use crate::support::{FOREVER_MS, wait_until};

/// Short, so that what is abandoned is reclaimed while the test waits.
const FLAGS: [&str; 10] = [
    "--timeout",
    "1s",
    "--session-idle",
    "3s",
    "--cancel-grace",
    "50ms",
    "--task-ttl",
    "2s",
    "--log",
    "off,callboard::hosting=info",
];

const GAUGES: [&str; 11] = [
    "mcp_tool_in_flight",
    "mcp_sessions",
    "callboard_calls",
    "callboard_tool_calls",
    "callboard_tasks",
    "callboard_pool_queued",
    "callboard_stuck_threads",
    "callboard_buffered_bytes",
    "callboard_table_entries",
    "callboard_event_loop_blocked_threads",
    "callboard_event_loop_stalled_seconds",
];

#[derive(Clone, Copy, Debug)]
enum Move {
    Stream,
    Listen,
    Subscribe,
    Ask,
    AskInWorker,
    Sleep,
    Cancel,
    Crash,
    Children,
    Progress,
    Task,
    AskingTask,
    Delete,
    HangUp,
}

/// A move, whether a legacy client makes it, and how many bytes pad its message.
fn moves() -> impl Strategy<Value = Vec<(Move, bool, usize)>> {
    use Move::*;
    let all = [
        Stream,
        Listen,
        Subscribe,
        Ask,
        AskInWorker,
        Sleep,
        Cancel,
        Crash,
        Children,
        Progress,
        Task,
        AskingTask,
        Delete,
        HangUp,
    ];
    let padding = prop_oneof![4 => Just(0), 1 => 0..300_000usize];
    proptest::collection::vec(
        (proptest::sample::select(all.to_vec()), any::<bool>(), padding),
        30..60,
    )
}

fn seeded(seed: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config {
        cases: 3,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    })
}

/// Makes the moves and walks away from all of it, but for tasks, which wait until they are cancelled.
fn play(server: &HttpServer, moves: Vec<(Move, bool, usize)>) {
    let modern = server.client(Revision::MODERN);
    let mut legacy = server.client(Revision::LEGACY);
    let (mut open, mut tasks) = (Vec::<Box<dyn Any>>::new(), Vec::new());
    for (id, (next, is_legacy, padding)) in (0u64..).zip(moves) {
        let client = if is_legacy { &legacy } else { &modern };
        let padded = |tool, mut arguments: Value| {
            arguments["stray"] = "x".repeat(padding).into();
            call(id, tool, arguments)
        };
        let mut begin = |client: &HttpClient, message| open.push(Box::new(client.begin(message)));
        match next {
            Move::Stream => open.push(Box::new(server.send(legacy.get()))),
            Move::Listen => {
                let wanted = json!({ "toolsListChanged": true, "resourceSubscriptions": ["units://all"], "taskIds": tasks });
                begin(
                    &modern,
                    with_tasks(request(
                        id,
                        "subscriptions/listen",
                        json!({ "notifications": wanted }),
                    )),
                );
            }
            Move::Subscribe => begin(
                &legacy,
                request(id, "resources/subscribe", json!({ "uri": format!("notes://{id}") })),
            ),
            Move::Ask => begin(client, padded("confirm", json!({}))),
            Move::AskInWorker => begin(client, padded("isolated_visit", json!({ "ask": true }))),
            Move::Sleep => begin(client, padded("sleep", json!({ "ms": FOREVER_MS }))),
            Move::Cancel => begin(&legacy, cancel(id.saturating_sub(1))),
            Move::Crash => begin(
                client,
                padded(["crash", "crash_blocking"][id as usize % 2], json!({ "how": "panic" })),
            ),
            Move::Children => begin(client, padded("spawn_tree", json!({}))),
            Move::Progress => {
                begin(client, with_progress(padded("count", json!({ "to": 200, "step_ms": 1 }))))
            }
            Move::Task => begin(client, padded("job", json!({ "steps": 3, "step_ms": 10 }))),
            Move::AskingTask => {
                let made = modern.ask(with_tasks(padded("approve", json!({ "step_ms": 0 }))));
                tasks.extend(made["result"]["taskId"].as_str().map(String::from));
            }
            Move::Delete => {
                is_legacy.then(|| legacy.delete());
                legacy = server.client(Revision::LEGACY);
            }
            Move::HangUp => open.clear(),
        }
    }
    for id in tasks {
        modern.ask(with_tasks(request(1, "tasks/cancel", json!({ "taskId": id }))));
    }
}

#[track_caller]
fn wait_for_rest(server: &HttpServer) {
    let is_at_rest = || {
        let metrics = server.metrics();
        std::thread::sleep(Duration::from_millis(100));
        GAUGES.iter().all(|gauge| metrics.value(gauge, &[]) == 0.0)
    };
    let (start, patience) = (Instant::now(), crate::support::GIVE_UP_AFTER);
    while !is_at_rest() && start.elapsed() < patience {}
    GAUGES.into_iter().for_each(|gauge| server.wait_for_metric(gauge, &[], 0));
    let pid = server.pid();
    wait_until("only workers to be left", || {
        living(|it| it.parent == pid && !it.is_worker()).is_empty()
    });
}

#[test]
fn every_budget_and_table_returns_to_zero() {
    let server = on_http(&FLAGS);
    let verdict = seeded(1).run(&moves(), |moves| {
        play(&server, moves);
        wait_for_rest(&server);
        Ok(())
    });
    verdict.unwrap();
}

/// `SOAK_ROUNDS` makes it longer.
#[test]
#[ignore = "takes over a minute"]
fn a_soak_leaves_memory_descriptors_and_every_gauge_where_they_were() {
    const CLIENTS: u64 = 4;
    const ROUND: Duration = Duration::from_secs(12);
    let rounds = std::env::var("SOAK_ROUNDS").map_or(4, |it| it.parse().unwrap());
    let server = on_http(&FLAGS);
    // Each worker that is kept warm has its pipes and a handle on its process.
    let descriptors = || {
        let workers = server.metric("callboard_child_processes", &[]);
        server.metric("process_open_fds", &[]) - 3 * workers
    };
    let round = |number: u64| {
        let end = Instant::now() + ROUND;
        std::thread::scope(|scope| {
            for seed in number * CLIENTS..(number + 1) * CLIENTS {
                let server = &server;
                scope.spawn(move || {
                    let mut runner = seeded(seed);
                    while Instant::now() < end {
                        play(server, moves().new_tree(&mut runner).unwrap().current());
                        std::thread::sleep(Duration::from_millis(200));
                    }
                });
            }
        });
        wait_for_rest(&server);
        // The allocator gives memory back a moment after it is freed.
        std::thread::sleep(Duration::from_secs(2));
        assert_serves(&server.client(Revision::MODERN));
        let (resident, calls) =
            (resident_kib(server.pid()), server.metric("mcp_tool_calls_total", &[]));
        println!(
            "round {number}: {calls} calls, {resident} KiB resident, {} descriptors",
            descriptors()
        );
        resident
    };

    let first = round(0);
    let at_first = descriptors();
    let least_later = (1..rounds).map(round).skip(1).min().unwrap();
    assert!(least_later < first * 3 / 2, "memory grew from {first} to {least_later} KiB");
    wait_until("the descriptors to be closed", || descriptors() <= at_first);
    for outcome in ["ok", "crash", "timeout", "cancelled", "input_required"] {
        assert!(server.metric("mcp_tool_calls_total", &[("outcome", outcome)]) > 0, "no {outcome}");
    }
}
