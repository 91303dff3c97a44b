//! Who may use the admin address, and the console's API.

use std::net::{Ipv4Addr, SocketAddr};

use callboard::Revision;
use callboard::prelude::*;

use super::{TRACE, in_trace};
use crate::support::http::{Connection, Request};
use crate::support::messages::*;
use crate::support::metrics::Scrape;
use crate::support::process::{ANY_PORT, Process, workbench};
use crate::support::served::{HttpClient, HttpServer};
use crate::support::{ERAS, FOREVER_MS, assert_has, assert_mentions, wait_for};

const TOKEN: &str = "Bearer open-sesame";

fn get(path: &str) -> Request {
    Request::new("GET", path)
}

fn cancel_call(id: &Value) -> Request {
    Request::new("POST", &format!("/api/cancel/{id}")).body("")
}

fn state(admin: SocketAddr) -> Value {
    get("/api/state").header("Authorization", TOKEN).send(admin).expect(200).json()
}

/// Waits until there is one call, and it is running.
#[track_caller]
fn only_call(admin: SocketAddr) -> Value {
    wait_for("one running call", || {
        let mut state = state(admin);
        (state["running"] == 1)
            .then(|| state["calls"][0].take())
            .filter(|it| it["state"] == "running")
    })
}

fn begin_sleep(client: &HttpClient) -> Connection {
    client.begin(call(1, "sleep", json!({ "ms": FOREVER_MS })))
}

/// A server whose admin address is bound beyond loopback, and the way to it by loopback.
fn exposed(flags: &[&str]) -> (Process, SocketAddr) {
    let process =
        Process::spawn(workbench(&[&["--http", ANY_PORT, "--admin", "0.0.0.0:0"], flags].concat()));
    let admin = (Ipv4Addr::LOCALHOST, process.admin_address().port()).into();
    wait_for("readiness", || (get("/readyz").send(admin).status == 200).then_some(()));
    (process, admin)
}

#[test]
fn a_cancelled_call_is_answered_and_counted() {
    let server = HttpServer::start(workbench(&[]));
    let admin = server.process.admin_address();
    for (count, era) in (1..).zip(ERAS) {
        let sleeping = begin_sleep(&server.client(era));
        let call = only_call(admin);
        assert_has(&call, json!({ "kind": "tool", "name": "sleep" }));
        get(&format!("/api/cancel/{}", call["id"])).send(admin).expect(404);
        cancel_call(&call["id"]).send(admin).expect(204);
        assert_error(
            &sleeping.response().answer(),
            callboard::RpcError::INTERRUPTED,
            &["operator"],
        );
        assert_eq!(server.metrics().calls("sleep", "cancelled"), count);
        assert_eq!(state(admin)["running"], 0);
    }
    for id in [json!(u64::MAX), json!(-1), json!(1e30)] {
        cancel_call(&id).send(admin).expect(404);
    }
}

#[test]
fn a_cancelled_task_ends_for_good() {
    let server = HttpServer::start(workbench(&[]));
    let (admin, client) = (server.process.admin_address(), server.client(Revision::MODERN));
    let job = call(1, "job", json!({ "steps": 1_000_000, "step_ms": 50 }));
    let id = client.ask(with_tasks(job))["result"]["taskId"].take();
    let task = wait_for("progress", || Some(only_call(admin)).filter(|it| it["done"].is_number()));
    assert_has(&task, json!({ "kind": "task", "name": "job", "attempt": 1, "total": 1_000_000 }));
    assert!(!state(admin).to_string().contains(id.as_str().unwrap()), "the id is a credential");

    cancel_call(&task["id"]).send(admin).expect(204);
    let found = client.ask(with_tasks(request(1, "tasks/get", json!({ "taskId": id }))));
    assert_eq!(found["result"]["status"], "cancelled");
    server.wait_for_calls("job", "cancelled", 1);
}

#[test]
fn other_origins_can_neither_read_nor_cancel() {
    let server = HttpServer::start(workbench(&["--allowed-origin", "https://app.example"]));
    let admin = server.process.admin_address();
    let _sleeping = begin_sleep(&server.client(Revision::MODERN));
    let id = only_call(admin)["id"].take();
    let (host, mcp_origin) = (admin.to_string(), format!("http://{}", server.address));
    let cases: [&[(&str, &str)]; 8] = [
        &[("Origin", "https://other.example")],
        &[("Origin", "https://app.example")],
        &[("Origin", "null")],
        &[("Origin", &mcp_origin)],
        &[("Origin", &mcp_origin), ("Sec-Fetch-Site", "same-site")],
        &[("Sec-Fetch-Site", "same-site")],
        &[("Sec-Fetch-Site", "cross-site")],
        // A page whose own name was made to resolve to loopback.
        &[("Host", "other.example"), ("Sec-Fetch-Site", "same-origin")],
    ];
    for headers in cases {
        for request in [get("/api/state"), cancel_call(&id), Request::new("OPTIONS", "/api/state")]
        {
            let request = request.header("Host", &host);
            let request = headers.iter().fold(request, |it, (name, value)| it.header(name, value));
            assert_eq!(request.send(admin).expect(403).header("access-control-allow-origin"), None);
        }
    }
    let scrape = get("/metrics").header("Origin", &mcp_origin).send(admin);
    assert_eq!(scrape.header("access-control-allow-origin"), None);
    get("/metrics").header("Host", "other.example").send(admin).expect(403);
    let page = get("/").send(admin).expect(200);
    assert_mentions(page.header("content-security-policy").unwrap(), &["frame-ancestors 'none'"]);

    assert_eq!(only_call(admin)["id"], id);
    let own = cancel_call(&id).header("Host", &host).header("Origin", &format!("http://{host}"));
    own.send(admin).expect(204);
}

#[test]
fn a_token_guards_the_api_on_any_address_and_nothing_else() {
    let flags = ["--admin-token", "open-sesame"];
    let local = HttpServer::start(workbench(&flags)).process;
    let on_loopback = local.admin_address();
    for (process, admin) in [(local, on_loopback), exposed(&flags)] {
        let _sleeping = begin_sleep(&HttpClient::connect(process.http_address(), Revision::MODERN));
        let id = only_call(admin)["id"].take();
        for request in [get("/api/state"), get("/api/state?token=open-sesame"), cancel_call(&id)] {
            request.send(admin).expect(401);
            for wrong in ["Bearer", "Bearer open", "Bearer open-sesame2", "Basic open-sesame"] {
                request.clone().header("Authorization", wrong).send(admin).expect(401);
            }
            let request = request.header("Authorization", TOKEN);
            request.header("Origin", "https://other.example").send(admin).expect(403);
        }
        for path in ["/", "/metrics", "/healthz"] {
            assert!(!get(path).send(admin).expect(200).text().contains("open-sesame"));
        }
        cancel_call(&id).header("Authorization", TOKEN).send(admin).expect(204);
    }
}

#[test]
fn beyond_loopback_without_a_token_there_are_only_metrics_and_health() {
    // An empty variable or flag is no token.
    let (process, admin) = exposed(&["--admin-token", ""]);
    for path in ["/metrics", "/healthz", "/readyz"] {
        get(path).header("Host", "pod.example").send(admin).expect(200);
    }
    for request in [get("/"), get("/api/state"), get("//api/state/"), cancel_call(&json!(1))] {
        request.clone().header("Authorization", "Bearer ").send(admin).expect(403);
        assert_mentions(&request.send(admin).expect(403).text(), &["--admin-token"]);
    }
    assert!(!process.log().contains("serving the console"));
}

#[test]
fn the_mcp_address_serves_none_of_it() {
    let server = HttpServer::start(workbench(&[]));
    for request in [get("/metrics"), get("/api/state"), cancel_call(&json!(1))] {
        server.send(request).expect(404);
    }
}

#[test]
fn only_the_latest_failures_are_kept_and_none_has_its_cause() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(Revision::MODERN);
    for _ in 0..110 {
        client.ask(call(1, "convert", json!({ "value": "hunter2" })));
    }
    client.ask(in_trace(TRACE, call(1, "crash", json!({ "how": "error" }))));
    let state = state(server.process.admin_address());
    assert_eq!(state["failures"].as_array().unwrap().len(), 100);
    let newest = &state["failures"][0];
    assert_has(newest, json!({ "name": "crash", "outcome": "crash", "traceId": TRACE }));
    assert!(!state.to_string().contains("hunter2"));
    server.process.wait_for_log(&format!("tool=\"crash\" call={} ", newest["call"]));
}
