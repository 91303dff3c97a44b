//! Stopping: readiness, the delay, the drain, the clean-up and the exit.

use std::io::Write;
use std::net::TcpStream;

use callboard::prelude::*;
use callboard::{Revision, RpcError};
use rustix::process::Signal;

use super::rig::*;
use super::system::*;
use crate::support::http::{Connection, Request};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{ANY_PORT, Process};
use crate::support::served::HttpServer;
use crate::support::{ERAS, FOREVER_MS, wait_for, wait_until};

const PATIENT: [&str; 2] = ["--drain-timeout", FOREVER];
const HASTY: [&str; 4] = ["--drain-timeout", "50ms", "--cancel-grace", "50ms"];

#[track_caller]
fn assert_clean_exit(process: &mut Process) {
    assert_eq!(process.wait_for_exit().code(), Some(0));
}

#[track_caller]
fn wait_until_draining(server: &HttpServer) {
    wait_until("connections to be refused", || TcpStream::connect(server.address).is_err());
}

/// Starts a call in each era on each executor, and gives each with its tag.
#[track_caller]
fn begin_all(server: &HttpServer, gate: &Gate) -> Vec<(String, Connection)> {
    let begin = |(era, tool)| {
        let tag = format!("{era} {tool}");
        let connection = server.client(era).begin(act(1, tool, gate.script(&tag)));
        server.wait_for_step(&tag, "started");
        (tag, connection)
    };
    ERAS.into_iter().flat_map(|era| ACTS.map(|tool| (era, tool))).map(begin).collect()
}

#[test]
fn a_signal_fails_readiness_and_serving_goes_on_until_a_second_cuts_the_delay_short() {
    for stop in [Signal::TERM, Signal::INT] {
        let mut server = on_http(&["--shutdown-delay", FOREVER]);
        server.signal(stop);
        server.wait_until_unready();
        server.send(Request::new("GET", "/readyz")).expect(503);
        assert_eq!(server.check("/healthz"), 200);
        for (era, tool) in ERAS.into_iter().flat_map(|era| ACTS.map(|tool| (era, tool))) {
            let response = server.client(era).ask(act(1, tool, json!({ "tag": "late" })));
            assert_eq!(text_of(&response), "late");
        }
        server.signal(stop);
        assert_clean_exit(&mut server.process);
    }
}

#[test]
fn the_delay_ends_by_itself() {
    let mut server = on_http(&["--shutdown-delay", "200ms"]);
    let start = std::time::Instant::now();
    server.signal(Signal::TERM);
    assert_clean_exit(&mut server.process);
    assert!(start.elapsed().as_millis() >= 200);
}

#[test]
fn the_end_of_input_fails_readiness_and_lets_calls_finish() {
    let (mut process, gate) = (Process::spawn(rigged(&["--admin", ANY_PORT])), Gate::new());
    let (mut input, output) = process.take_pipes();
    writeln!(input, "{}", modern(act(1, "act_isolated", gate.script("last")))).unwrap();
    process.wait_for_log("[last] started");
    drop(input);
    let readiness = || Request::new("GET", "/readyz").send(process.admin_address()).status;
    wait_until("readiness to fail", || readiness() == 503);

    gate.open();
    assert_clean_exit(&mut process);
    assert_eq!(text_of(&std::io::read_to_string(output).unwrap().parse().unwrap()), "last");
}

#[test]
fn a_signal_drains_stdio_and_refuses_what_comes_too_late() {
    for era in ERAS {
        let (mut server, gate) = (on_stdio(era, &PATIENT), Gate::new());
        server.ask(with_progress(act(1, "act", gate.script("last"))));
        server.signal(Signal::TERM);
        let refusal = wait_for("a refusal", || {
            Some(server.ask(echo(2, "late"))).filter(|it| it["error"].is_object())
        });
        assert_refusal(&refusal, "shutting_down");
        gate.open();
        assert_eq!(text_of(&server.receive()), "last");
        assert_clean_exit(&mut server.process);
    }
}

#[test]
fn a_drain_stops_accepting_closes_what_is_idle_and_lets_calls_of_both_eras_finish() {
    let (mut server, gate) = (on_http(&PATIENT), Gate::new());
    let calls = begin_all(&server, &gate);
    let [modern, legacy] = ERAS.map(|era| server.client(era));
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let mut listen = modern.post(request("listen", "subscriptions/listen", filter));
    listen.message();
    let mut stream = legacy.stream();
    let idle = [Connection::open(server.address), modern.post(echo(1, "")).into_connection()];

    server.signal(Signal::TERM);
    wait_until_draining(&server);
    assert_eq!(listen.answer()["id"], "listen");
    assert!(stream.messages().is_empty());
    idle.into_iter().for_each(|connection| assert_eq!(connection.wait_for_close(), ""));
    assert_eq!((server.check("/readyz"), server.check("/healthz")), (503, 200));

    gate.open();
    for (tag, connection) in calls {
        assert_eq!(text_of(&connection.response().answer()), tag);
    }
    assert_clean_exit(&mut server.process);
}

#[test]
fn no_request_that_was_already_sent_is_dropped() {
    let mut server = on_http(&PATIENT);
    let clients = ERAS.map(|era| server.client(era));
    let mut kept_alive = clients[0].post(echo(1, "")).into_connection();
    // A stopped server finds the requests and the signal all at once, with nothing yet accepted.
    server.signal(Signal::STOP);
    wait_until_stopped(server.pid());
    kept_alive.write(clients[0].request(echo(1, "sent")).bytes());
    let mut sent: Vec<_> = (0..60).map(|n| clients[n % 2].begin(echo(n, "sent"))).collect();
    sent.push(kept_alive);
    let (whole, mut halfway) =
        (clients[0].request(echo(1, "sent")).bytes(), Connection::open(server.address));
    halfway.write(&whole[..whole.len() - 1]);
    server.signal(Signal::TERM);
    server.signal(Signal::CONT);

    sent.into_iter().for_each(|it| assert_eq!(text_of(&it.response().answer()), "sent"));
    wait_until_draining(&server);
    halfway.write(&whole[whole.len() - 1..]);
    assert_eq!(text_of(&halfway.response().answer()), "sent");
    assert_clean_exit(&mut server.process);
}

#[test]
fn a_queued_call_gets_its_turn_during_the_drain() {
    let (mut server, gate) = (on_http(&PATIENT), Gate::new());
    let client = server.client(Revision::MODERN);
    let calls = [1, 2].map(|id| client.begin(act(id, "act_alone", gate.script("in turn"))));
    server.wait_for_in_flight("act_alone", 2);
    server.signal(Signal::TERM);
    wait_until_draining(&server);
    gate.open();
    calls.into_iter().for_each(|it| assert_eq!(text_of(&it.response().answer()), "in turn"));
    assert_clean_exit(&mut server.process);
}

#[test]
fn calls_that_outlast_the_drain_get_an_error_and_stuck_threads_do_not_hold_up_the_exit() {
    let (mut server, gate) = (on_http(&HASTY), Gate::new());
    let calls = begin_all(&server, &gate);
    server.signal(Signal::TERM);
    for (_, connection) in calls {
        assert_error(&connection.response().answer(), RpcError::INTERRUPTED, &["shutting down"]);
    }
    assert_clean_exit(&mut server.process);
    assert_eq!(server.steps("state"), ["closed", "dropped"]);
}

#[test]
fn the_state_is_cleaned_up_after_the_last_call_has_cleaned_up() {
    let mut server =
        on_stdio(Revision::MODERN, &["--drain-timeout", "1ms", "--cancel-grace", FOREVER]);
    server.ask(with_progress(act(1, "act", json!({ "tag": "last", "how": "tidy" }))));
    assert_error(&server.finish()[0], RpcError::INTERRUPTED, &["shutting down"]);
    let log = server.process.log();
    let order = ["[last] signalled", "[last] finished", "[state] closed", "[state] dropped"];
    assert!(order.map(|step| log.find(step).expect(step)).is_sorted());
}

#[test]
fn a_blocked_event_loop_thread_does_not_hold_up_the_exit() {
    let mut server = on_http(&HASTY);
    let _hog = server.client(Revision::MODERN).begin(call(1, "hog", json!({ "ms": FOREVER_MS })));
    server.process.wait_for_log("blocking the event loop");
    server.signal(Signal::TERM);
    assert_clean_exit(&mut server.process);
    assert_eq!(server.steps("state"), ["closed", "dropped"]);
}

#[test]
fn a_stdio_client_that_never_reads_does_not_hold_up_the_exit() {
    let mut process = Process::spawn(rigged(&HASTY));
    let (mut input, _unread) = process.take_pipes();
    writeln!(input, "{}", modern(echo(1, &"x".repeat(1 << 20)))).unwrap();
    drop(input);
    assert_clean_exit(&mut process);
}

#[test]
fn workers_finish_their_calls_when_the_whole_process_tree_is_signalled() {
    for stop in [Signal::TERM, Signal::INT] {
        let (mut server, gate) = (on_http(&PATIENT), Gate::new());
        let (calls, pid) = (begin_all(&server, &gate), server.pid());
        let workers = living(|entry| entry.parent == pid);
        server.signal(stop);
        workers.iter().for_each(|worker| signal(stop, worker.id));
        wait_until_draining(&server);

        gate.open();
        for (tag, connection) in calls {
            assert_eq!(text_of(&connection.response().answer()), tag);
        }
        assert_clean_exit(&mut server.process);
        workers.iter().for_each(|worker| wait_for_end_of_group(worker.id));
    }
}
