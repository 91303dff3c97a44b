//! Deadlines and cancellation: signal, grace, drop, and an answer on time.

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::rig::*;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, FOREVER_MS, GIVE_UP_AFTER};

const TIDIED: [&str; 4] = ["started", "signalled", "finished", "dropped"];

/// A request to each resource and prompt that behaves as `how` says, the async ones first.
fn other_handlers(how: &str) -> [Value; 4] {
    let read = |kind| request(1, "resources/read", json!({ "uri": format!("act://{kind}/{how}") }));
    let get =
        |name| request(1, "prompts/get", json!({ "name": name, "arguments": { "how": how } }));
    [read("async"), get("act_prompt"), read("blocking"), get("act_prompt_blocking")]
}

#[test]
fn a_deadline_is_ten_minutes_unless_the_server_or_the_tool_sets_another() {
    for (flags, seconds) in [(&[][..], 600), (&["--timeout", "2h"], 7200)] {
        let mut server = on_stdio(Revision::MODERN, flags);
        let left = server.ask(call(1, "time_left", json!({})));
        let left = structured(&left)["result"].as_u64().unwrap();
        assert!((seconds - GIVE_UP_AFTER.as_secs()..=seconds).contains(&left), "{left} s are left");
        assert_timed_out(&server.ask(call(2, "hang", json!({}))), "hang", "300ms");
    }
}

#[test]
fn a_deadline_signals_the_tool_and_lets_it_clean_up() {
    let server = on_http(&["--timeout", "50ms", "--cancel-grace", FOREVER]);
    for era in ERAS {
        let script = json!({ "tag": era, "how": "tidy" });
        assert_timed_out(&server.client(era).ask(act(1, "act", script)), "act", "50ms");
        assert_eq!(server.story(era.as_str()), TIDIED);
    }
    assert_eq!(
        (server.metrics().calls("act", "timeout"), server.metrics().calls("act", "ok")),
        (2, 0)
    );
}

#[test]
fn a_tool_that_outstays_its_grace_is_dropped_and_frees_its_place() {
    let mut server = on_stdio(Revision::MODERN, &["--timeout", "50ms"]);
    let response = server.ask(act(1, "act", json!({ "tag": "slow", "how": "linger" })));
    assert_timed_out(&response, "act", "50ms");
    assert_eq!(server.story("slow"), ["started", "signalled", "dropped"]);
    server.wait_for_metric("callboard_calls", &[], 0);
    assert!(server.finish().is_empty());
}

#[test]
fn the_caller_is_answered_while_a_tool_that_ignores_the_signal_runs_on() {
    let mut server = on_stdio(Revision::LEGACY, &["--timeout", "50ms", "--cancel-grace", FOREVER]);
    for tool in ACTS {
        let response = server.ask(act(1, tool, json!({ "tag": tool, "ms": FOREVER_MS })));
        assert_timed_out(&response, tool, "50ms");
    }
    server.wait_for_step("act", "started");
    assert_eq!(server.steps("act"), ["started"]);
}

#[test]
fn a_deadline_includes_the_time_spent_queued() {
    let mut server = on_stdio(Revision::MODERN, &["--max-concurrency", "1"]);
    server.send(sleep_forever(1));
    assert_timed_out(&server.ask(call(2, "hang", json!({}))), "hang", "300ms");
    server.wait_for_metric("callboard_calls", &[("state", "queued")], 0);
    assert_eq!(server.metric("callboard_pool_threads", &[]), 0, "the call never began");
}

#[test]
fn a_cancel_signals_a_tool_wherever_it_runs_and_nothing_is_sent() {
    for era in ERAS {
        let mut server = on_stdio(era, &["--cancel-grace", FOREVER]);
        for tool in ACTS {
            server.send(act(tool, tool, json!({ "tag": tool, "how": "tidy" })));
            server.wait_for_step(tool, "started");
            server.send(cancel(tool));
            assert_eq!(server.story(tool), TIDIED);
            server.wait_for_calls(tool, "cancelled", 1);
        }
        assert!(server.finish().is_empty());
    }
}

#[test]
fn a_disconnect_signals_a_modern_call_wherever_it_runs() {
    let server = on_http(&["--cancel-grace", FOREVER]);
    let client = server.client(Revision::MODERN);
    for tool in ACTS {
        let connection = client.begin(act(1, tool, json!({ "tag": tool, "how": "tidy" })));
        server.wait_for_step(tool, "started");
        drop(connection);
        assert_eq!(server.story(tool), TIDIED);
        server.wait_for_calls(tool, "cancelled", 1);
    }
}

#[test]
fn a_legacy_call_runs_on_after_a_disconnect() {
    let (server, gate) = (on_http(&[]), Gate::new());
    let connections = ERAS.map(|era| {
        let connection = server.client(era).begin(act(1, "act", gate.script(era.as_str())));
        server.wait_for_step(era.as_str(), "started");
        connection
    });
    // The modern one is dropped last, and shows when the server has noticed.
    connections.into_iter().rev().for_each(drop);
    server.wait_for_calls("act", "cancelled", 1);
    gate.open();
    server.wait_for_calls("act", "ok", 1);
    assert_eq!(server.story(Revision::LEGACY.as_str()), ["started", "finished", "dropped"]);
}

#[test]
fn resources_and_prompts_have_deadlines() {
    let mut server = on_stdio(Revision::MODERN, &["--timeout", "50ms", "--cancel-grace", "10ms"]);
    for request in other_handlers("linger") {
        assert_error(&server.ask(request), RpcError::TIMED_OUT, &["timed out after 50ms"]);
    }
    server.wait_for_metric("callboard_calls", &[], 0);
    assert!(server.finish().is_empty());
}

#[test]
fn resources_and_prompts_are_signalled_by_a_cancel() {
    for request in other_handlers("tidy") {
        let mut server = on_stdio(Revision::LEGACY, &["--cancel-grace", FOREVER]);
        server.send(request);
        server.wait_for_step("tidy", "started");
        server.send(cancel(1));
        assert_eq!(server.story("tidy"), TIDIED);
        assert!(server.finish().is_empty());
    }
}

#[test]
fn a_panic_in_a_resource_or_a_prompt_fails_that_request_and_tells_no_secret() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    for (panics, works) in other_handlers("panic").into_iter().zip(other_handlers("answer")) {
        let response = server.ask(panics);
        assert_error(&response, RpcError::INTERNAL_ERROR, &[]);
        assert!(!response.to_string().contains("hunter2"), "{response}");
        assert!(server.ask(works)["result"].is_object());
    }
    server.process.wait_for_log("hunter2");
}
