//! Commands that a tool starts through its context.

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::Signal;

use super::rig::*;
use super::system::*;
use crate::support::messages::*;
use crate::support::{ERAS, FOREVER_MS, assert_mentions, wait_until};

fn spawn_tree() -> Value {
    call(1, "spawn_tree", json!({}))
}

/// The group that `leave_tree` started, which may be gone before `ps` could find it.
#[track_caller]
fn logged_tree(server: &impl Watched) -> u32 {
    let rest = server.process().wait_for_log("[tree] leads group ");
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_ends(server: &impl Watched, tree: u32) {
    wait_for_end_of_group(tree);
    wait_until_reaped(server.pid(), tree);
}

#[test]
fn a_group_is_asked_to_end_when_its_call_completes() {
    let mut server = on_stdio(Revision::MODERN, &["--cancel-grace", FOREVER]);
    assert_eq!(text_of(&server.ask(call(1, "leave_tree", json!({})))), "done");
    server.wait_for_step("tree", "terminated");
    assert_ends(&server, logged_tree(&server));
}

#[test]
fn a_group_that_ignores_the_request_is_killed_after_the_grace() {
    let mut server = on_stdio(Revision::MODERN, &["--cancel-grace", "100ms"]);
    assert_eq!(text_of(&server.ask(call(1, "leave_tree", json!({ "stubborn": true })))), "done");
    assert_ends(&server, logged_tree(&server));
}

#[test]
fn a_cancel_ends_the_calls_group_and_no_other() {
    for era in ERAS {
        let mut server = on_stdio(era, &[]);
        server.send(spawn_tree());
        let tree = tree_under(server.pid());
        server.send(call(2, "leave_tree", json!({ "ms": FOREVER_MS })));
        let other = logged_tree(&server);
        assert_ne!(tree, other);

        server.send(cancel(1));
        assert_ends(&server, tree);
        assert_eq!(tree_under(server.pid()), other);
        server.send(cancel(2));
        assert_ends(&server, other);
    }
}

#[test]
fn a_disconnect_or_a_killed_actor_ends_the_group() {
    let server = on_http(&[]);
    let client = server.client(Revision::MODERN);
    let connection = client.begin(spawn_tree());
    let tree = tree_under(server.pid());
    client.ask(kill_actor("execution", 0));
    assert_crashed(&connection.response().answer(), "spawn_tree");
    assert_ends(&server, tree);

    let connection = client.begin(spawn_tree());
    let tree = tree_under(server.pid());
    drop(connection);
    assert_ends(&server, tree);
}

#[test]
fn a_timeout_ends_the_group() {
    let mut server = on_stdio(Revision::LEGACY, &["--timeout", "100ms"]);
    let response = server.ask(call(1, "leave_tree", json!({ "ms": FOREVER_MS })));
    assert_timed_out(&response, "leave_tree", "100ms");
    assert_ends(&server, logged_tree(&server));
}

#[test]
fn shutdown_ends_even_a_stubborn_group() {
    let mut server =
        on_stdio(Revision::MODERN, &["--drain-timeout", "1ms", "--cancel-grace", "100ms"]);
    server.send(call(1, "leave_tree", json!({ "stubborn": true, "ms": FOREVER_MS })));
    let tree = tree_under(server.pid());
    assert_error(&server.finish()[0], RpcError::INTERRUPTED, &["shutting down"]);
    wait_for_end_of_group(tree);
}

#[test]
fn a_group_started_in_a_worker_ends_with_its_call_and_the_worker_stays() {
    let mut server = on_stdio(Revision::LEGACY, &[]);
    let question = server.ask(call(1, "isolated_visit", json!({ "spawn": true, "ask": true })));
    let worker = worker_of(server.pid(), "isolated_visit");
    let tree = tree_under(worker);
    let yes = json!({ "action": "accept", "content": { "ok": true } });
    assert_eq!(structured(&server.ask(answer(&question, yes)))["pid"], worker);
    wait_for_end_of_group(tree);
    wait_until_reaped(worker, tree);
    assert_eq!(worker_of(server.pid(), "isolated_visit"), worker);
}

#[test]
fn a_group_started_in_a_worker_ends_when_the_worker_dies() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    server.ask(with_progress(call(1, "isolated_spin", json!({}))));
    let worker = worker_of(server.pid(), "isolated_spin");
    let tree = tree_under(worker);
    signal(Signal::KILL, worker);
    assert_crashed(&server.receive(), "isolated_spin");
    wait_for_end_of_group(tree);
}

#[test]
fn output_gives_the_status_and_both_streams_even_when_they_overfill_a_pipe() {
    let mut server = on_stdio(Revision::MODERN, &[]);
    let written = json!({ "stdout": 300_000, "stderr": 200_000, "code": 3 });
    assert_eq!(structured(&server.ask(call(1, "run_writer", written.clone()))), &written);
}

#[test]
fn output_is_bounded_and_a_command_that_passes_the_bound_is_ended() {
    let mut server = on_stdio(Revision::MODERN, &["--max-message", "64KiB"]);
    let mut write = |stdout: u64, stderr: u64| {
        server.ask(call(1, "run_writer", json!({ "stdout": stdout, "stderr": stderr })))
    };
    let most = 64 << 10;
    assert_eq!(
        structured(&write(most, most)),
        &json!({ "stdout": most, "stderr": most, "code": 0 })
    );
    for (stdout, stderr) in [(most + 1, 1), (1, most + 1), (1 << 50, 1)] {
        assert_mentions(text_of(&write(stdout, stderr)), &["a command wrote more than 64"]);
    }
    let pid = server.pid();
    wait_until("the commands to end", || {
        living(|it| it.parent == pid && !it.is_worker()).is_empty()
    });
}
