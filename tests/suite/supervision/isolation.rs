//! Isolated tools: what works as it does in process, and what fails one call alone.

use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::prelude::*;
use rustix::process::Signal;

use super::rig::*;
use super::system::*;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, assert_has, assert_mentions, wait_until};

fn isolated(how: &str) -> Value {
    call(1, "isolated", json!({ "how": how }))
}

#[test]
fn a_fatal_fault_fails_that_call_alone_and_its_worker_is_replaced() {
    let (server, gate) = (on_http(&[]), Gate::new());
    let client = server.client(Revision::MODERN);
    let bystanders = ACTS.map(|tool| client.begin(act(1, tool, gate.script(tool))));
    let faults = [
        ("segfault", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("overflow", "overflowed its stack"),
        ("allocate", "passed its memory limit of 256"),
    ];
    for (how, cause) in faults {
        assert_crashed(&ask_until_in_time(&client, &isolated(how)), "isolated");
        server.process.wait_for_log(cause);
        assert_eq!(text_of(&ask_until_in_time(&client, &isolated("ok"))), "done");
    }
    assert_eq!(server.metrics().calls("isolated", "crash"), 4);
    wait_until("each worker's failure to be counted", || {
        server.metric("callboard_actor_failures_total", &[("kind", "worker")]) >= 4
    });

    gate.open();
    for (tool, connection) in ACTS.into_iter().zip(bystanders) {
        assert_eq!(text_of(&connection.response().answer()), tool);
    }
}

#[test]
fn an_endless_loop_times_out_and_its_worker_is_killed() {
    let server = on_http(&["--cancel-grace", "50ms"]);
    let client = server.client(Revision::LEGACY);
    assert_eq!(text_of(&ask_until_in_time(&client, &isolated("ok"))), "done");
    // On a busy machine the deadline can pass before the loop begins, and then nothing is killed.
    wait_until("a worker to be killed", || {
        assert_timed_out(&client.ask(isolated("spin")), "isolated", "1s");
        server.wait_for_metric("callboard_calls", &[], 0);
        assert_eq!(text_of(&ask_until_in_time(&client, &isolated("ok"))), "done");
        server.metric("callboard_actor_failures_total", &[("kind", "worker")]) > 0
    });
    assert_eq!(server.metric("callboard_stuck_threads", &[]), 0);
}

#[test]
fn a_cancel_kills_a_worker_that_ignores_it_along_with_its_children() {
    let mut server = on_stdio(Revision::MODERN, &["--cancel-grace", "50ms"]);
    server.ask(with_progress(call(1, "isolated_spin", json!({}))));
    let worker = worker_of(server.pid(), "isolated_spin");
    let tree = tree_under(worker);
    server.send(cancel(1));
    [worker, tree].into_iter().for_each(wait_for_end_of_group);
    wait_until_reaped(server.pid(), worker);
    assert_ne!(worker_of(server.pid(), "isolated_spin"), worker);
    assert!(server.finish().is_empty());
}

#[test]
fn workers_that_keep_crashing_are_replaced_ever_more_slowly() {
    let server = on_http(&[]);
    let (client, start) = (server.client(Revision::MODERN), Instant::now());
    for _ in 0..8 {
        assert_crashed(&ask_until_in_time(&client, &isolated("abort")), "isolated");
    }
    // A lower bound, which a busy machine cannot break: 10 ms, doubled up to 250 ms.
    assert!(start.elapsed() >= Duration::from_millis(500));
    assert_eq!(text_of(&ask_until_in_time(&client, &isolated("ok"))), "done");
}

#[test]
fn a_warm_worker_serves_call_after_call_with_state_of_its_own() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    let warm = worker_of(server.pid(), "isolated_visit");
    let texts = ["", "two\nlines \"é\" \u{2028} \0 🦀", &"long ".repeat(100_000)];
    for (served, text) in (1..).zip(texts) {
        let visit = server.ask(call(1, "isolated_visit", json!({ "text": text })));
        assert_has(structured(&visit), json!({ "pid": warm, "served": served, "text": text }));
    }
}

#[test]
fn an_isolated_tool_ends_just_as_one_in_process_does() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    let worker = worker_of(server.pid(), "act_isolated");
    let scripts = [
        ("ok", json!({ "tag": "result", "ms": "1" })),
        ("tool_error", json!({ "tag": "a message", "how": "refuse" })),
        ("crash", json!({ "tag": "secret", "how": "panic" })),
        ("invalid_arguments", json!({ "tag": "wrong", "ms": -1 })),
    ];
    for (outcome, script) in scripts {
        let [inside, isolated] = ["act_blocking", "act_isolated"].map(|tool| {
            let response = server.ask(act(1, tool, script.clone()));
            assert_eq!(server.metrics().calls(tool, outcome), 1, "{response}");
            response.to_string().replace(tool, "the tool")
        });
        assert_eq!(isolated, inside);
    }
    assert_eq!(worker_of(server.pid(), "act_isolated"), worker, "none of these costs a worker");
}

#[test]
fn progress_comes_from_a_worker_in_order_and_before_the_result() {
    let server = on_http(&[]);
    for era in ERAS {
        let visit = with_progress(call(1, "isolated_visit", json!({ "steps": 20 })));
        let mut stream = server.client(era).post(visit);
        for step in 1..=20 {
            let report = json!({ "progressToken": "token", "progress": step, "total": 20 });
            assert_has(&stream.message()["params"], report);
        }
        assert_eq!(stream.message()["result"]["isError"], false);
    }
}

#[test]
fn a_worker_asks_the_user_in_either_era() {
    let (visit, yes) = (
        call(1, "isolated_visit", json!({ "ask": true })),
        json!({ "action": "accept", "content": { "ok": true } }),
    );
    for era in ERAS {
        let mut server = on_stdio(era, &[]);
        let question = server.ask(visit.clone());
        assert_mentions(&question.to_string(), &["Go ahead?"]);
        let mut reply = answer(&question, yes.clone());
        if era.is_modern() {
            let asked = question["result"]["inputRequests"].as_object().unwrap();
            reply = visit.clone();
            reply["params"]["inputResponses"][asked.keys().next().unwrap()] = yes.clone();
            reply["params"]["requestState"] = question["result"]["requestState"].clone();
        }
        assert_has(structured(&server.ask(reply)), json!({ "agreed": true, "served": 1 }));
    }
}

#[test]
fn a_worker_that_heeds_a_cancel_is_kept() {
    let mut server = on_stdio(Revision::LEGACY, &["--cancel-grace", FOREVER]);
    let worker = worker_of(server.pid(), "act_isolated");
    server.send(act(1, "act_isolated", json!({ "tag": "first", "how": "tidy" })));
    server.wait_for_step("first", "started");
    server.send(cancel(1));
    server.wait_for_metric("callboard_calls", &[], 0);
    assert_eq!(text_of(&server.ask(act(2, "act_isolated", json!({ "tag": "next" })))), "next");
    assert_eq!(worker_of(server.pid(), "act_isolated"), worker);
}

#[test]
fn calls_at_once_get_a_worker_each_and_one_that_dies_takes_no_other() {
    let (mut server, gate) = (on_stdio(Revision::MODERN, &[]), Gate::new());
    let first = worker_of(server.pid(), "act_isolated");
    for tag in ["first", "second"] {
        server.send(act(tag, "act_isolated", gate.script(tag)));
        server.wait_for_step(tag, "started");
    }
    signal(Signal::KILL, first);
    let lost = server.receive();
    assert_eq!(lost["id"], "first");
    assert_crashed(&lost, "act_isolated");

    gate.open();
    assert_eq!(server.finish().iter().map(text_of).collect::<Vec<_>>(), ["second"]);
    assert_eq!(server.steps("first"), ["started"], "it is not run again");
}
