//! Legacy HTTP sessions across a restart of their server.
#![cfg(unix)]

use std::path::Path;

use callboard::Revision;
use callboard::prelude::*;
use rustix::process::Signal;

use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{everything, live_in, workbench};
use crate::support::served::{HttpClient, HttpServer};
use crate::support::wait_until;

const SIGNALS: [Signal; 2] = [Signal::TERM, Signal::KILL];

fn start_in(home: &Path, mut command: std::process::Command) -> HttpServer {
    live_in(&mut command, home);
    HttpServer::start(command)
}

fn stop(mut server: HttpServer, signal: Signal) {
    server.process.signal(signal);
    assert_eq!(server.process.wait_for_exit().success(), signal == Signal::TERM);
}

fn ping() -> Value {
    request(1, "ping", json!({}))
}

fn durable(server: &HttpServer) -> f64 {
    server.metrics().value("callboard_sessions_durable", &[])
}

/// Sessions that end by themselves leave the store a moment later.
fn wait_for_stored_sessions(home: &Path, count: i64) {
    let store = rusqlite::Connection::open(home.join("callboard/everything.sqlite3")).unwrap();
    let query = "SELECT count(*) FROM callboard_records WHERE name LIKE 'session %'";
    wait_until("the store to catch up", || {
        store.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap() == count
    });
}

#[test]
fn a_session_keeps_its_revision_log_level_and_subscriptions() {
    for signal in SIGNALS {
        let home = tempfile::tempdir().unwrap();
        let server = start_in(home.path(), everything(&[]));
        let [old, new] = [Revision::V2025_03_26, Revision::LEGACY].map(|it| server.client(it));
        old.ask(request(1, "logging/setLevel", json!({ "level": "debug" })));
        new.ask(request(1, "logging/setLevel", json!({ "level": "error" })));
        for (method, uri) in [("subscribe", "a"), ("subscribe", "b"), ("unsubscribe", "a")] {
            let params = json!({ "uri": format!("test://{uri}") });
            new.ask(request(1, &format!("resources/{method}"), params));
        }
        assert_eq!(durable(&server), 1.0);
        stop(server, signal);

        let server = start_in(home.path(), everything(&[]));
        let [old, new] = [old, new].map(|client| client.at(server.address));
        assert_eq!(old.ask(json!([ping()]))[0]["result"], json!({}));
        assert_error(&new.post(json!([ping()])).answer(), -32600, &["2025-03-26"]);
        for (client, logs) in [(&old, true), (&new, false)] {
            let text = client.post(call(1, "test_tool_with_logging", json!({}))).expect(200).text();
            assert_eq!(text.contains("notifications/message"), logs, "{text}");
        }
        let mut stream = new.stream();
        for uri in ["test://a", "test://b"] {
            old.ask(call(1, "test_trigger_resource_update", json!({ "uri": uri })));
        }
        assert_eq!(stream.message()["params"]["uri"], "test://b");
        assert_eq!(server.metrics().sessions("http"), 2);
    }
}

#[test]
fn a_session_keeps_its_capabilities_through_one_restart_after_another() {
    let home = tempfile::tempdir().unwrap();
    let mut server = start_in(home.path(), workbench(&[]));
    let able = server.client(Revision::LEGACY);
    let (mut unable, mut hello) = (able.clone(), initialize(Revision::LEGACY));
    hello["params"]["capabilities"] = json!({});
    unable.session = server.send(Request::of(&hello)).header("mcp-session-id").map(Into::into);
    for signal in SIGNALS {
        stop(server, signal);
        server = start_in(home.path(), workbench(&[]));
        let [able, unable] = [&able, &unable].map(|client| client.at(server.address));
        let mut asking = able.post(call(1, "confirm", json!({}))).expect(200);
        let yes = json!({ "action": "accept", "content": { "ok": true } });
        able.post(answer(&asking.message(), yes)).expect(202);
        assert_eq!(text_of(&asking.answer()), "1");
        let refusal = unable.post(call(1, "confirm", json!({}))).answer().to_string();
        assert!(refusal.contains("elicitation"), "{refusal}");
    }
}

#[test]
fn a_deleted_session_stays_ended() {
    let home = tempfile::tempdir().unwrap();
    let mut server = start_in(home.path(), everything(&[]));
    let clients = [(); 3].map(|()| server.client(Revision::LEGACY));
    // The second is deleted by a process that has never seen it.
    for (deleted, signal) in SIGNALS.into_iter().enumerate() {
        clients[deleted].at(server.address).delete().expect(200);
        stop(server, signal);
        server = start_in(home.path(), everything(&[]));
    }
    let statuses = clients.map(|client| client.at(server.address).post(ping()).status);
    assert_eq!(statuses, [404, 404, 200]);
}

/// A session of which nothing is asked after `initialize`.
fn unused_session(server: &HttpServer) -> String {
    let hello = server.send(Request::of(&initialize(Revision::LEGACY))).expect(200);
    hello.header("mcp-session-id").unwrap().into()
}

fn status_of(server: &HttpServer, session: &str) -> u16 {
    server.send(Request::of(&ping()).header("Mcp-Session-Id", session)).status
}

#[test]
fn an_expired_session_stays_ended_under_a_longer_limit() {
    let home = tempfile::tempdir().unwrap();
    let server = start_in(home.path(), everything(&["--session-idle", "300ms"]));
    let session = unused_session(&server);
    server.wait_for_sessions("http", 0);
    stop(server, Signal::TERM);
    assert_eq!(status_of(&start_in(home.path(), everything(&[])), &session), 404);
}

#[test]
fn an_evicted_session_stays_ended() {
    let home = tempfile::tempdir().unwrap();
    let server = start_in(home.path(), everything(&["--max-sessions", "1"]));
    let sessions = [(); 2].map(|()| unused_session(&server));
    assert_eq!(status_of(&server, &sessions[0]), 404);
    wait_for_stored_sessions(home.path(), 1);
    stop(server, Signal::KILL);
    let server = start_in(home.path(), everything(&[]));
    assert_eq!(sessions.map(|session| status_of(&server, &session)), [404, 200]);
}

#[test]
fn where_the_default_store_cannot_be_written_sessions_are_kept_in_memory() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let server = start_in(not_a_folder.path(), everything(&[]));
    let [kept, deleted] = [(); 2].map(|()| HttpClient::connect(server.address, Revision::LEGACY));
    let changed = kept.ask(request(1, "logging/setLevel", json!({ "level": "debug" })));
    assert_eq!(changed["result"], json!({}));
    deleted.delete().expect(200);
    deleted.post(ping()).expect(404);
    server.process.wait_for_log("kept in memory and will not survive a restart");
    assert_eq!(durable(&server), 0.0);
    stop(server, Signal::TERM);
    kept.at(start_in(not_a_folder.path(), everything(&[])).address).post(ping()).expect(404);
}
