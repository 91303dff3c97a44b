//! Actors that are killed: what is restarted, what is answered, and when the server gives up.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Revision, RpcError};
use rustix::process::Signal;

use super::rig::*;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, FOREVER_MS, assert_mentions, wait_until};

const RESTART_BUDGET: u64 = 10;

fn held(id: impl Into<Value>, tool: &str, tag: &str) -> Value {
    act(id, tool, json!({ "tag": tag, "ms": FOREVER_MS }))
}

#[track_caller]
fn wait_for_restarts(server: &impl Watched, kind: &str, count: u64) {
    server.wait_for_metric("callboard_actor_restarts_total", &[("kind", kind)], count);
}

#[test]
fn a_killed_execution_is_answered_once_and_never_run_again() {
    let mut server = on_http(&[]);
    let killer = server.client(Revision::MODERN);
    for (era, tool) in ERAS.into_iter().flat_map(|era| ACTS.map(|tool| (era, tool))) {
        let tag = format!("{era} {tool}");
        let mut stream = server.client(era).post(with_progress(held(1, tool, &tag)));
        stream.message();
        server.wait_for_step(&tag, "started");
        killer.ask(kill_actor("execution", 0));
        let [response] = &stream.messages()[..] else { panic!("expected one response") };
        assert_crashed(response, tool);
        wait_until("the actor to be gone", || count_actors(&killer, "execution") == 0);
    }
    server.wait_for_metric("callboard_actor_failures_total", &[("kind", "execution")], 6);
    server.signal(Signal::TERM);
    assert!(server.process.wait_for_exit().success());
    assert_eq!(server.process.log().matches("] started").count(), 6);
}

#[test]
fn a_killed_session_actor_is_restarted_and_only_its_calls_fail() {
    let (server, gate) = (on_http(&[]), Gate::new());
    let [killer, victim] = ERAS.map(|era| server.client(era));
    let lost = ACTS.map(|tool| victim.begin(held(tool, tool, tool)));
    ACTS.into_iter().for_each(|tool| server.wait_for_step(tool, "started"));
    let bystander = server.client(Revision::LEGACY).begin(act(1, "act", gate.script("other")));
    server.wait_for_step("other", "started");

    killer.ask(kill_actor("session", 0));
    for (tool, connection) in ACTS.into_iter().zip(lost) {
        assert_crashed(&connection.response().answer(), tool);
    }
    wait_for_restarts(&server, "session", 1);
    assert_serves(&victim);
    gate.open();
    assert_eq!(text_of(&bystander.response().answer()), "other");
    assert_eq!(server.story("act"), ["started", "dropped"]);
    assert_eq!(server.metrics().sessions("http"), 2);
}

#[test]
fn a_stdio_connection_survives_its_session_actor() {
    for era in ERAS {
        let mut server = on_stdio(era, &[]);
        server.ask(with_progress(held(1, "act", "lost")));
        let responses = [server.ask(kill_actor("session", 0)), server.receive()];
        assert_crashed(responses.iter().find(|it| it["id"] == 1).expect("an answer"), "act");
        wait_for_restarts(&server, "session", 1);
        assert_eq!(text_of(&server.ask(echo(2, "again"))), "again");
        assert!(server.finish().is_empty());
        assert_eq!(server.steps("lost"), ["started", "dropped"]);
    }
}

#[test]
fn an_http_session_past_its_restart_budget_is_ended_and_the_server_goes_on() {
    let server = on_http(&[]);
    let [killer, victim] = ERAS.map(|era| server.client(era));
    // An open stream keeps the actor awake.
    let mut stream = victim.stream();
    for restarts in 1..=RESTART_BUDGET {
        killer.ask(kill_actor("session", 0));
        wait_for_restarts(&server, "session", restarts);
        assert_serves(&victim);
    }
    killer.ask(kill_actor("session", 0));
    assert!(stream.messages().is_empty());
    server.wait_for_sessions("http", 0);
    victim.post(echo(1, "gone")).expect(404);
    assert_serves(&server.client(Revision::LEGACY));
    assert_eq!(server.check("/readyz"), 200);
}

#[test]
fn a_stdio_session_past_its_restart_budget_fails_the_server() {
    let mut server = on_stdio(Revision::LEGACY, &[]);
    for restarts in 1..=RESTART_BUDGET {
        server.ask(kill_actor("session", 0));
        wait_for_restarts(&server, "session", restarts);
    }
    // A client on stdio cannot open another session, so only a new process can serve it.
    server.send(kill_actor("session", 0));
    assert_eq!(server.process.wait_for_exit().code(), Some(1));
    assert_mentions(&server.process.log(), &["Session actor keeps failing"]);
}

#[test]
fn a_killed_pool_actor_is_restarted_and_loses_no_call() {
    let (mut server, gate) = (on_stdio(Revision::MODERN, &[]), Gate::new());
    for round in 1..=3 {
        // Every thread is busy, so each call needs the actor to start another.
        server.send(act(round, "act_blocking", gate.script(&format!("call {round}"))));
        assert_eq!(server.ask(kill_actor("pool", 0))["id"], "kill");
        wait_for_restarts(&server, "pool", round);
        server.wait_for_step(&format!("call {round}"), "started");
    }
    gate.open();
    let mut answers: Vec<_> = server.finish().iter().map(|it| text_of(it).to_owned()).collect();
    answers.sort();
    assert_eq!(answers, ["call 1", "call 2", "call 3"]);
    assert_eq!(server.process.log().matches("] started").count(), 3);
}

#[test]
fn past_the_pools_restart_budget_readiness_fails_calls_drain_and_the_exit_is_not_zero() {
    let (mut server, gate) = (on_http(&[]), Gate::new());
    let client = server.client(Revision::MODERN);
    let running = client.begin(act(1, "act_blocking", gate.script("last")));
    server.wait_for_step("last", "started");
    for restarts in 1..=RESTART_BUDGET {
        client.ask(kill_actor("pool", 0));
        wait_for_restarts(&server, "pool", restarts);
        assert_eq!(server.check("/readyz"), 200);
    }
    client.ask(kill_actor("pool", 0));
    server.wait_until_unready();
    assert_eq!(server.check("/healthz"), 503);

    gate.open();
    assert_eq!(text_of(&running.response().answer()), "last");
    assert_eq!(server.process.wait_for_exit().code(), Some(1));
    assert_mentions(&server.process.log(), &["ThreadPool actor keeps failing"]);
}

#[test]
fn without_its_router_the_server_answers_every_call_and_exits_non_zero() {
    let mut server = on_http(&["--shutdown-delay", FOREVER]);
    let clients = ERAS.map(|era| server.client(era));
    let lost = clients.each_ref().map(|client| client.begin(sleep_forever(1)));
    server.wait_for_in_flight("sleep", 2);

    clients[0].ask(kill_actor("router", 0));
    lost.into_iter().for_each(|it| assert_crashed(&it.response().answer(), "sleep"));
    server.wait_until_unready();
    for client in clients {
        let late = client.post(echo(2, "late")).answer();
        assert!(late["result"]["isError"] == true || late["error"]["code"] == RpcError::OVERLOADED);
    }
    server.signal(Signal::TERM);
    assert_eq!(server.process.wait_for_exit().code(), Some(1));
    assert_mentions(&server.process.log(), &["the Router actor stopped"]);
}

#[test]
fn background_work_is_restarted_and_tasks_run_after_it() {
    #[tool(task)]
    async fn job() -> &'static str {
        "done"
    }
    let mut client = TestClient::new(Server::new("jobs").store("memory").tool(job));
    assert_eq!(client.call("job", json!({})).text(), "done");

    let server = client.server().clone();
    let background = || server.actors().into_iter().filter(|it| it.kind.label() == "background");
    let killed = background().filter(|actor| server.kill_actor(actor.id)).count();
    assert!(killed > 0);
    wait_until("each to be restarted", || {
        let restarts = client.metrics().value("callboard_actor_restarts_total", &[]);
        restarts == killed as f64 && background().count() == killed
    });
    assert_eq!(client.call("job", json!({})).text(), "done");
}

#[test]
fn what_is_supervised_starts_again_after_a_failure_or_a_panic_until_it_is_dropped() {
    let client = TestClient::new(Server::new("keeper"));
    let (server, lives) = (client.server(), Arc::new(AtomicU64::new(0)));
    let supervised = server.supervise("flaky", move |status| {
        let life = lives.fetch_add(1, Relaxed);
        async move {
            match life {
                0 => return "it did not start".to_owned(),
                1 => panic!("on purpose"),
                _ => status.up(life),
            }
            std::future::pending().await
        }
    });
    wait_until("its third life", || supervised.current() == Some(2));
    let restarts = [("kind", "upstream")];
    assert_eq!(client.metrics().value("callboard_actor_restarts_total", &restarts), 2.0);

    drop(supervised);
    wait_until("its actor to end", || {
        server.actors().iter().all(|it| it.kind.label() != "upstream")
    });
    assert_eq!(client.metrics().value("callboard_actor_restarts_total", &restarts), 2.0);
}
