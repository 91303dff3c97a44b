//! Workers that are killed, and workers whose server is.

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::Signal;

use super::rig::*;
use super::system::*;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::served::HttpClient;
use crate::support::{FOREVER_MS, assert_has};

const ISOLATED_TOOLS: [&str; 6] = [
    "act_isolated",
    "isolated",
    "isolated_spin",
    "isolated_visit",
    "job_isolated",
    "trip_isolated",
];

fn visit(client: &HttpClient) -> Value {
    structured(&client.ask(call(1, "isolated_visit", json!({})))).clone()
}

#[test]
fn an_idle_worker_that_is_killed_is_replaced_unasked_and_costs_no_call() {
    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    let killed = worker_of(server.pid(), "isolated_visit");
    assert_has(&visit(&client), json!({ "pid": killed, "served": 1 }));

    signal(Signal::KILL, killed);
    wait_until_reaped(server.pid(), killed);
    let next = worker_of(server.pid(), "isolated_visit");
    assert_has(&visit(&client), json!({ "pid": next, "served": 1 }));
    for counter in ["callboard_actor_failures_total", "callboard_actor_restarts_total"] {
        server.wait_for_metric(counter, &[("kind", "worker")], 1);
    }
}

#[test]
fn a_call_that_comes_just_after_its_worker_died_gets_another() {
    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    for _ in 0..3 {
        let killed = visit(&client)["pid"].as_u64().expect("the call is served") as u32;
        signal(Signal::KILL, killed);
        wait_until_reaped(server.pid(), killed);
    }
    assert_eq!(visit(&client)["served"], 1);
    assert_eq!(server.metrics().calls("isolated_visit", "crash"), 0);
}

#[test]
fn killing_a_worker_actor_ends_its_process_and_fails_only_the_call_that_it_had() {
    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    let workers = ISOLATED_TOOLS.map(|tool| worker_of(server.pid(), tool));
    visit(&client);
    let mut spinning = client.post(with_progress(call(1, "isolated_spin", json!({}))));
    spinning.message();
    let tree = tree_under(worker_of(server.pid(), "isolated_spin"));

    // From the newest down, so that replacements do not shift the rest.
    for index in (0..count_actors(&client, "worker")).rev() {
        assert_eq!(structured(&client.ask(kill_actor("worker", index)))["result"], true);
    }
    assert_crashed(&spinning.answer(), "isolated_spin");
    wait_for_end_of_group(tree);
    workers.into_iter().for_each(|worker| wait_until_reaped(server.pid(), worker));
    assert_eq!(visit(&client)["served"], 1);
    let killed = ISOLATED_TOOLS.len() as u64;
    server.wait_for_metric("callboard_actor_restarts_total", &[("kind", "worker")], killed);
    assert_eq!(server.metric("callboard_actor_failures_total", &[("kind", "worker")]), killed);
}

#[test]
fn no_worker_outlives_a_killed_server_whether_idle_blocked_or_spinning() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    let workers = ISOLATED_TOOLS.map(|tool| worker_of(server.pid(), tool));
    server.ask(call(1, "isolated_visit", json!({})));
    server.ask(with_progress(act(2, "act_isolated", json!({ "tag": "", "ms": FOREVER_MS }))));
    server.ask(with_progress(call(3, "isolated_spin", json!({}))));
    let tree = tree_under(worker_of(server.pid(), "isolated_spin"));

    server.signal(Signal::KILL);
    workers.into_iter().chain([tree]).for_each(wait_for_end_of_group);
    assert_eq!(server.process.wait_for_exit().code(), None);
}

#[test]
fn a_clean_shutdown_leaves_no_worker_even_if_one_spins() {
    let mut server =
        on_stdio(Revision::MODERN, &["--drain-timeout", "1ms", "--cancel-grace", "100ms"]);
    let workers = ISOLATED_TOOLS.map(|tool| worker_of(server.pid(), tool));
    server.ask(with_progress(call(1, "isolated_spin", json!({}))));
    let tree = tree_under(worker_of(server.pid(), "isolated_spin"));

    assert_error(&server.finish()[0], RpcError::INTERRUPTED, &["shutting down"]);
    workers.into_iter().chain([tree]).for_each(wait_for_end_of_group);
}
