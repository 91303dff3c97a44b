//! What keeps web pages and other machines away from a local server.

use std::net::TcpListener;

use callboard::Revision;

use crate::support::assert_mentions;
use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{ANY_PORT, Process, workbench};
use crate::support::served::HttpServer;

/// Sends a call with each value in `header`. Only the header varies: all go to the one server.
fn check(server: &HttpServer, header: &str, allowed: &[&str], refused: &[&str]) {
    let send = |value| server.send(Request::of(&modern(echo(1, "x"))).header(header, value));
    let flag = format!("--allowed-{}", header.to_lowercase());
    for value in allowed {
        send(value).expect(200);
    }
    for value in refused {
        assert_error(&send(value).expect(403).json(), -32600, &[&flag]);
    }
    assert_eq!(server.metrics().calls("echo", "ok"), allowed.len() as u64);
}

#[test]
fn only_loopback_hosts_are_served_by_default() {
    let allowed = ["localhost:8000", "LOCALHOST", "localhost.", "127.0.0.1:1", "[::1]", "[::1]:80"];
    let refused = [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "localhost@evil.example",
        "localhost:80@evil.example",
        "evil.example#localhost",
        "0.0.0.0",
        "",
    ];
    check(&HttpServer::start(workbench(&[])), "Host", &allowed, &refused);
}

#[test]
fn only_loopback_origins_are_served_by_default() {
    let allowed = ["http://localhost:6274", "https://127.0.0.1", "http://[::1]:3000"];
    let refused = [
        "https://evil.example",
        "http://localhost.evil.example",
        "http://localhost@evil.example",
        "http://evil.example/http://localhost",
        "null",
    ];
    check(&HttpServer::start(workbench(&[])), "Origin", &allowed, &refused);
}

#[test]
fn allowed_hosts_add_to_the_loopback_names() {
    let flags = [
        "--allowed-host",
        "mcp.example,*.pods.example",
        "--allowed-host",
        "one.example:81",
        "--allow-anonymous",
    ];
    let allowed = ["localhost", "MCP.example:443", "a.pods.example", "one.example:81"];
    let refused = ["a.mcp.example", "evilpods.example", "pods.example", "one.example:82"];
    check(&HttpServer::start(workbench(&flags)), "Host", &allowed, &refused);
}

#[test]
fn an_allowed_origin_is_one_scheme_name_and_port() {
    let flags = [
        "--allowed-origin",
        "https://app.example/",
        "--allowed-host",
        "mcp.example",
        "--allow-anonymous",
    ];
    let allowed = ["http://localhost", "https://app.example", "https://APP.example:443"];
    let refused = ["http://app.example", "https://app.example:8443", "https://mcp.example"];
    check(&HttpServer::start(workbench(&flags)), "Origin", &allowed, &refused);
}

#[test]
fn one_good_header_does_not_excuse_a_bad_one() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::LEGACY);
    let post = || client.request(echo(1, "x")).header("Origin", "http://localhost");
    let requests = [
        post().header("Host", "evil.example"),
        post().also("Host", "evil.example"),
        post().also("Origin", "https://evil.example"),
        post().header("Host", "evil.example").header("X-Forwarded-Host", "localhost"),
        post().at("http://evil.example/mcp"),
        post().without("Host"),
        client.get().header("Origin", "https://evil.example"),
    ];
    for request in requests {
        server.send(request).expect(403);
    }
}

#[test]
fn metrics_on_loopback_are_guarded_too() {
    let server = HttpServer::start(workbench(&[]));
    for (header, value) in [("Host", "evil.example"), ("Origin", "https://evil.example")] {
        let scrape = Request::new("GET", "/metrics").header(header, value);
        assert!(!scrape.send(server.process.admin_address()).expect(403).text().contains("mcp_"));
    }
}

#[test]
fn serving_anonymously_beyond_loopback_is_refused_at_start() {
    // With the port taken, not even a broken check could expose the server.
    let taken = TcpListener::bind(ANY_PORT).unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    for switch in ["", "false"] {
        let mut command = workbench(&["--http", &address, "--admin", "off"]);
        command.env("CALLBOARD_ALLOW_ANONYMOUS", switch);
        let mut process = Process::spawn(command);
        assert_eq!(process.wait_for_exit().code(), Some(1));
        assert_mentions(&process.log(), &[&address, "--allow-anonymous"]);
    }
}

#[test]
fn a_server_behind_a_proxy_does_not_start_for_anonymous_callers_unasked() {
    for sign in [
        ["--public-url", "https://example.test/mcp"],
        ["--allowed-host", "localhost,*.example.test"],
    ] {
        let mut command = workbench(&["--http", ANY_PORT]);
        command.args(sign);
        let mut refused = Process::spawn(command);
        assert_eq!(refused.wait_for_exit().code(), Some(1));
        assert_mentions(&refused.log(), &[sign[0], "example.test", "--allow-anonymous"]);
    }
    let local = ["--public-url", "http://127.0.0.1:1/mcp", "--allowed-host", "app.localhost"];
    check(&HttpServer::start(workbench(&local)), "Host", &["app.localhost"], &[]);
}
