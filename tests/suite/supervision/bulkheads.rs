//! Limits for the server and for each tool, and what one tool cannot do to the others.

use callboard::Revision;
use callboard::prelude::*;

use super::rig::*;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::stdio::StdioServer;
use crate::support::{ERAS, FOREVER_MS, assert_mentions, wait_until};

const THREADS_FOR_ONE_TOOL: u64 = 64;

#[track_caller]
fn assert_other_tools_answer(server: &mut StdioServer) {
    for tool in ACTS {
        assert_eq!(text_of(&server.ask(act("other", tool, json!({ "tag": "fine" })))), "fine");
    }
    assert_eq!((server.check("/healthz"), server.check("/readyz")), (200, 200));
}

#[test]
fn past_the_servers_limits_a_call_is_refused_while_the_admitted_ones_wait() {
    for (era, status) in ERAS.into_iter().zip([503, 200]) {
        let (server, gate) =
            (on_http(&["--max-concurrency", "2", "--max-queue", "1"]), Gate::new());
        let client = server.client(era);
        let admitted = ["act", "act_blocking", "act_alone"].map(|tool| {
            let connection = client.begin(act(tool, tool, gate.script(tool)));
            server.wait_for_in_flight(tool, 1);
            (tool, connection)
        });
        assert_refusal(&client.post(echo(1, "excess")).expect(status).json(), "server_full");
        assert_eq!(server.metrics().calls("echo", "overloaded"), 1);
        assert_eq!(server.metric("callboard_refusals_total", &[("reason", "server_full")]), 1);
        assert!(server.steps("act_alone").is_empty(), "the third call is queued");

        gate.open();
        for (tool, connection) in admitted {
            assert_eq!(text_of(&connection.response().answer()), tool);
        }
        assert_serves(&client);
    }
}

#[test]
fn past_a_tools_limits_only_its_calls_are_refused() {
    let (mut server, gate) = (on_stdio(Revision::MODERN, &[]), Gate::new());
    server.send(act(1, "act_alone", gate.script("first")));
    server.send(act(2, "act_alone", json!({ "tag": "second" })));
    assert_refusal(&server.ask(act(3, "act_alone", json!({ "tag": "third" }))), "tool_full");
    assert_other_tools_answer(&mut server);

    gate.open();
    assert_eq!([server.receive(), server.receive()].each_ref().map(text_of), ["first", "second"]);
    server.finish();
    assert!(server.steps("third").is_empty(), "a refused call never runs");
}

#[test]
fn a_cancelled_call_leaves_the_queue_without_running() {
    let (mut server, gate) = (on_stdio(Revision::LEGACY, &[]), Gate::new());
    server.send(act(1, "act_alone", gate.script("first")));
    server.send(act(2, "act_alone", json!({ "tag": "cancelled" })));
    server.send(cancel(2));
    server.wait_for_calls("act_alone", "cancelled", 1);
    server.wait_for_metric("callboard_calls", &[("state", "queued")], 0);
    server.send(act(3, "act_alone", json!({ "tag": "next" })));

    gate.open();
    assert_eq!(server.finish().iter().map(text_of).collect::<Vec<_>>(), ["first", "next"]);
    assert!(server.steps("cancelled").is_empty());
}

#[test]
fn a_rate_limit_of_the_server_or_of_a_tool_refuses_the_excess_and_says_when_to_retry() {
    for flags in [&[][..], &["--rate-limit", "2/h"]] {
        let server = on_http(flags);
        let client = server.client(Revision::MODERN);
        let tool = if flags.is_empty() { "rationed" } else { "time_left" };
        for _ in 0..2 {
            assert_eq!(client.ask(call(1, tool, json!({})))["result"]["isError"], false);
        }
        let mut refused = client.post(call(1, tool, json!({}))).expect(429);
        let refusal = refused.json();
        assert_refusal(&refusal, "rate_limit");
        let minutes = refusal["error"]["data"]["retryAfterMs"].as_u64().unwrap() / 60_000;
        assert!((25..=30).contains(&minutes), "{refusal}");
        client.post(echo(1, "another tool")).expect(if flags.is_empty() { 200 } else { 429 });
    }
}

#[test]
fn the_defaults_run_ten_thousand_async_calls_at_once() {
    let mut server = on_stdio(Revision::LEGACY, &[]);
    (0..10_000).for_each(|id| server.send(sleep_forever(id)));
    assert_other_tools_answer(&mut server);
    server.wait_for_metric("callboard_calls", &[("state", "running")], 10_000);

    (0..10_000).for_each(|id| server.send(cancel(id)));
    server.wait_for_calls("sleep", "cancelled", 10_000);
    server.wait_for_metric("callboard_calls", &[], 0);
}

#[test]
fn hundreds_of_hung_calls_to_one_blocking_tool_cost_only_that_tool() {
    let mut server = on_stdio(Revision::LEGACY, &["--cancel-grace", "10ms"]);
    let block = |id| call(id, "block", json!({ "ms": FOREVER_MS }));
    (0..300).for_each(|id| server.send(block(id)));
    server.wait_for_in_flight("block", 300);
    server.wait_for_metric("callboard_pool_threads", &[("state", "busy")], THREADS_FOR_ONE_TOOL);
    assert_other_tools_answer(&mut server);

    (0..300).for_each(|id| server.send(cancel(id)));
    server.wait_for_calls("block", "cancelled", 300);
    server.wait_for_metric("callboard_stuck_threads", &[("tool", "block")], THREADS_FOR_ONE_TOOL);
    assert_eq!(server.metric("callboard_stuck_threads", &[]), THREADS_FOR_ONE_TOOL);
    server.wait_for_metric("callboard_calls", &[], 0);
    assert_refusal(&server.ask(block(300)), "tool_stuck");
    assert_other_tools_answer(&mut server);
}

#[test]
fn each_of_hundreds_of_calls_to_a_tool_that_hangs_is_answered() {
    let mut server = on_stdio(Revision::MODERN, &["--cancel-grace", FOREVER]);
    (0..300).for_each(|id| server.send(call(id, "hang", json!({}))));
    let mut responses: Vec<_> = (0..300).map(|_| server.receive()).collect();
    responses.sort_by_key(|response| response["id"].as_u64());
    for (id, response) in responses.iter().enumerate() {
        assert_eq!(response["id"], id);
        assert_timed_out(response, "hang", "300ms");
    }
    assert_other_tools_answer(&mut server);
}

#[test]
fn a_stuck_thread_takes_no_place_in_the_pool_and_is_forgiven_when_it_returns() {
    let flags = ["--max-threads", "1", "--cancel-grace", "10ms"];
    let (mut server, gate) = (on_stdio(Revision::MODERN, &flags), Gate::new());
    server.send(act(1, "act_blocking", gate.script("stuck")));
    server.wait_for_step("stuck", "started");
    server.send(call(2, "block", json!({ "ms": 0 })));
    server.wait_for_metric("callboard_pool_queued", &[], 1);

    server.send(cancel(1));
    assert_eq!(text_of(&server.receive()), "done");
    assert_eq!(server.metric("callboard_stuck_threads", &[("tool", "act_blocking")]), 1);
    gate.open();
    server.wait_for_metric("callboard_stuck_threads", &[], 0);
    server.wait_for_metric("callboard_tool_calls", &[], 0);
    assert!(server.finish().is_empty());
}

#[test]
fn the_pool_grows_and_shrinks_with_demand() {
    let (mut server, gate) = (on_stdio(Revision::MODERN, &[]), Gate::new());
    assert_eq!(server.metric("callboard_pool_threads", &[]), 0);
    (0..20).for_each(|id| server.send(act(id, "act_blocking", gate.script("held"))));
    wait_until("all calls to run at once", || server.steps("held").len() == 20);
    assert_eq!(server.metric("callboard_pool_threads", &[("state", "busy")]), 20);

    gate.open();
    (0..20).for_each(|_| assert_eq!(text_of(&server.receive()), "held"));
    // A trickle of calls must not keep the spare threads alive.
    wait_until("spare threads to retire", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(text_of(&server.ask(call(1, "block", json!({ "ms": 0 })))), "done");
        server.metric("callboard_pool_threads", &[]) <= 2
    });
}

#[test]
fn an_async_tool_that_blocks_the_event_loop_is_named_and_the_others_go_on() {
    let hog = call("hog", "hog", json!({ "ms": FOREVER_MS }));
    let mut server = on_stdio(Revision::LEGACY, &[]);
    server.send(hog.clone());
    assert_mentions(&server.process.wait_for_log("blocking the event loop"), &["\"hog\""]);
    assert_other_tools_answer(&mut server);
    assert_eq!(server.metric("callboard_event_loop_blocks_total", &[("tool", "hog")]), 1);

    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    let _connection = client.begin(hog);
    server.process.wait_for_log("blocking the event loop");
    assert_serves(&client);
}
