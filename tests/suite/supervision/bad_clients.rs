//! Clients that stall, hoard or flood.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::rig::*;
use super::system::{resident_kib, worker_of};
use crate::support::http::{Connection, Request};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::served::HttpServer;
use crate::support::{ERAS, FOREVER_MS, wait_until};

/// Long enough that a busy machine does not make the good clients look stalled.
const IMPATIENT: [&str; 2] = ["--client-timeout", "2s"];
const STALLED: &str = "callboard_stalled_connections_total";
const BUFFERED: &str = "callboard_buffered_bytes";

/// More than the sockets at both ends can hold.
const BEYOND_SOCKETS: usize = 8 << 20;

fn under_ulimit(options: &str) -> Command {
    let (plain, mut shell) = (rigged(&[]), Command::new("sh"));
    shell.arg("-c").arg(format!(r#"ulimit {options} && exec "$0" "$@""#)).arg(plain.get_program());
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

#[test]
fn stalled_requests_are_dropped_while_slower_tools_run_on() {
    let (server, gate) = (on_http(&IMPATIENT), Gate::new());
    let clients = ERAS.map(|era| server.client(era));
    let slow = clients[0].request(act(1, "act", gate.script("slow")));
    let waiting = [
        clients[1].begin(act(1, "act", gate.script("slow"))),
        slow.begin(server.address),
        // With no stream, nothing at all crosses this connection meanwhile.
        slow.header("Accept", "application/json").begin(server.address),
    ];
    server.wait_for_in_flight("act", 3);

    let whole = clients[0].request(echo(1, "never whole")).bytes();
    let stalled = [0, 30, whole.len() - 1].map(|sent| {
        let mut connection = Connection::open(server.address);
        connection.write(&whole[..sent]);
        connection
    });
    let mut trickle = TcpStream::connect(server.address).unwrap();
    trickle.write_all(b"POST /mcp HTTP/1.1\r\nX-Endless: ").unwrap();
    wait_until("a trickling client to be dropped", || {
        std::thread::sleep(Duration::from_millis(50));
        trickle.write_all(b"a").is_err()
    });
    stalled.into_iter().for_each(|connection| assert_eq!(connection.wait_for_close(), ""));
    server.wait_for_metric(STALLED, &[], 4);

    gate.open();
    waiting.into_iter().for_each(|it| assert_eq!(text_of(&it.response().answer()), "slow"));
    assert_eq!(server.metrics().calls("echo", "ok"), 0);
}

#[test]
fn a_reader_that_never_reads_is_dropped_and_its_reply_is_freed() {
    let server = on_http(&IMPATIENT);
    let client = server.client(Revision::MODERN);
    let deaf = client.begin(echo(1, &"x".repeat(BEYOND_SOCKETS)));
    server.wait_for_calls("echo", "ok", 1);
    assert_serves(&client);
    server.wait_for_metric(STALLED, &[], 1);
    server.wait_for_metric(BUFFERED, &[], 0);
    assert!(deaf.wait_for_close().len() < BEYOND_SOCKETS);
}

#[test]
fn the_bytes_of_all_clients_calls_share_one_bound() {
    let server = on_http(&["--max-buffered", "1MiB", "--cancel-grace", "10ms"]);
    let client = server.client(Revision::MODERN);
    let large = act(1, "act", json!({ "tag": "x".repeat(300 << 10), "ms": FOREVER_MS }));
    let admitted = [1, 2, 3].map(|count| {
        let connection = client.begin(large.clone());
        server.wait_for_in_flight("act", count);
        connection
    });
    for era in ERAS {
        assert_refusal(&server.client(era).post(large.clone()).json(), "memory");
    }
    assert!((800 << 10..=1 << 20).contains(&server.metric(BUFFERED, &[])));
    assert_serves(&client);

    drop(admitted);
    server.wait_for_metric(BUFFERED, &[], 0);
    assert_eq!(text_of(&client.ask(echo(1, &"x".repeat(300 << 10)))).len(), 300 << 10);
}

#[test]
fn unfinished_uploads_count_against_the_bound() {
    let server = on_http(&["--max-buffered", "1MiB"]);
    let client = server.client(Revision::MODERN);
    let upload = client.request(echo(1, &"x".repeat(700 << 10)));
    let (whole, mut unfinished) = (upload.bytes(), Connection::open(server.address));
    unfinished.write(&whole[..whole.len() - 1]);
    wait_until("the upload to be held", || server.metric(BUFFERED, &[]) >= 690 << 10);

    assert_refusal(&server.send(upload.clone()).expect(503).json(), "memory");
    drop(unfinished);
    server.wait_for_metric(BUFFERED, &[], 0);
    server.send(upload).expect(200);
}

#[test]
fn unread_replies_count_against_the_bound() {
    let server = on_http(&["--max-buffered", "9MiB"]);
    let client = server.client(Revision::MODERN);
    let large = echo(1, &"x".repeat(BEYOND_SOCKETS));
    let unread = client.post(large).expect(200);
    assert_refusal(&client.post(echo(2, &"x".repeat(2 << 20))).json(), "memory");
    drop(unread);
    server.wait_for_metric(BUFFERED, &[], 0);
}

#[test]
fn an_endless_stdio_line_is_refused_without_being_kept_and_serving_goes_on() {
    let mut server = on_stdio(Revision::LEGACY, &["--max-message", "64KiB"]);
    let (before, mebibyte) = (resident_kib(server.pid()), vec![b'x'; 1 << 20]);
    (0..48).for_each(|_| server.write(&mebibyte));
    assert!(resident_kib(server.pid()) < before + (24 << 10));
    server.write("\n");
    assert_error(&server.receive(), RpcError::INVALID_REQUEST, &["too large"]);
    assert_eq!(text_of(&server.ask(echo(1, "next"))), "next");
}

#[test]
fn a_flood_of_sessions_stays_under_the_cap_and_evicts_none_in_use() {
    let (server, gate) = (on_http(&["--max-sessions", "16"]), Gate::new());
    let [idle, listening, calling] = [(); 3].map(|()| server.client(Revision::LEGACY));
    assert_serves(&idle);
    let _stream = listening.stream();
    let call = calling.begin(act(1, "act", gate.script("in use")));
    server.wait_for_in_flight("act", 1);

    let hello = Request::of(&initialize(Revision::LEGACY));
    (0..300).for_each(|_| drop(server.send(hello.clone()).expect(200)));
    assert_eq!(server.metrics().sessions("http"), 16);
    gate.open();
    assert_eq!(text_of(&call.response().answer()), "in use");
    [idle, listening, calling, server.client(Revision::LEGACY)].iter().for_each(assert_serves);
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let server = HttpServer::start(under_ulimit("-n 48"));
    // With the workers' pipes open, descriptors run out before the limit on connections does.
    worker_of(server.pid(), "isolated_visit");
    let client = server.client(Revision::MODERN);
    let mut early = client.post(echo(1, "before")).into_connection();
    let flood: Vec<_> = (0..100).map(|_| Connection::open(server.address)).collect();
    server.process.wait_for_log("cannot accept connections");

    // This tool needs descriptors for its pipes.
    early.write(client.request(call(2, "run_writer", json!({}))).bytes());
    let mut response = early.response();
    assert_crashed(&response.answer(), "run_writer");
    let mut early = response.into_connection();
    early.write(client.request(echo(3, "meanwhile")).bytes());
    assert_eq!(text_of(&early.response().answer()), "meanwhile");

    let late = client.begin(echo(4, "afterwards"));
    drop(flood);
    assert_eq!(text_of(&late.response().answer()), "afterwards");
    assert_eq!(server.check("/readyz"), 200);
}

#[test]
fn the_soft_limit_on_descriptors_is_raised_at_start() {
    let server = HttpServer::start(under_ulimit("-S -n 48"));
    let client = server.client(Revision::MODERN);
    let _held: Vec<_> = (0..100).map(|id| client.begin(sleep_forever(id))).collect();
    server.wait_for_in_flight("sleep", 100);
}

#[test]
fn connections_past_the_limit_wait_their_turn_and_the_admin_address_answers() {
    let server = on_http(&["--max-connections", "2"]);
    let client = server.client(Revision::MODERN);
    let held = [1, 2].map(|id| client.begin(sleep_forever(id)));
    server.wait_for_in_flight("sleep", 2);
    let waiting = client.begin(echo(3, "my turn"));
    assert_eq!(server.check("/healthz"), 200);
    assert_eq!(server.metrics().calls("echo", "ok"), 0);
    drop(held);
    assert_eq!(text_of(&waiting.response().answer()), "my turn");
}
