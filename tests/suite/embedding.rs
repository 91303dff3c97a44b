//! A server inside a program with its own `main`.

use std::net::SocketAddr;

use callboard::prelude::*;
use callboard::tokio::net::TcpListener;
use callboard::tokio::runtime::Runtime;
use callboard::{Revision, ServeError, tokio};

use crate::support::ERAS;
use crate::support::http::Request;
use crate::support::messages::*;
use crate::support::metrics::Metrics;
use crate::support::process::ANY_PORT;
use crate::support::served::HttpClient;

#[tool]
async fn steps(context: Context) -> &'static str {
    context.progress(1, 1);
    "done"
}

fn server() -> Server {
    Server::new("embedded").store("memory").tool(steps)
}

#[test]
fn the_service_is_mounted_in_axum_beside_other_routes_with_its_guards() {
    let event_loop = Runtime::new().unwrap();
    let (running, address) = event_loop.block_on(async {
        let socket = TcpListener::bind(ANY_PORT).await.unwrap();
        let address = socket.local_addr().unwrap();
        let running = server().max_message(4096).start().await.unwrap();
        let service = running.service(address).unwrap();
        let routes = axum::Router::new()
            .route("/", axum::routing::get(async || "home"))
            .route_service("/mcp", service.clone())
            .nest_service("/api/v1", service);
        tokio::spawn(async { axum::serve(socket, routes).await });
        (running, address)
    });

    assert_eq!(Request::new("GET", "/").send(address).text(), "home");
    for client in ERAS.map(|era| HttpClient::connect(address, era)) {
        let request = client.request(with_progress(call(1, "steps", json!({}))));
        for path in ["/mcp", "/api/v1"] {
            let mut stream = request.clone().at(path).send(address).expect(200);
            assert_eq!(stream.message()["method"], "notifications/progress");
            assert_eq!(text_of(&stream.answer()), "done");
        }
        request.clone().header("Host", "evil.example").send(address).expect(403);
        request.body(vec![b' '; 4097]).send(address).expect(413);
    }
    assert_eq!(Metrics(running.handle().metrics()).calls("steps", "ok"), 4);

    event_loop.block_on(running.shutdown()).unwrap();
    HttpClient::connect(address, Revision::MODERN).post(call(1, "steps", json!({}))).expect(503);
}

#[test]
fn a_started_server_reports_the_addresses_that_it_bound() {
    let event_loop = Runtime::new().unwrap();
    let running = event_loop.block_on(server().http(ANY_PORT).admin(ANY_PORT).start()).unwrap();
    let client = HttpClient::connect(running.http_address().unwrap(), Revision::LEGACY);
    assert_eq!(text_of(&client.ask(call(1, "steps", json!({})))), "done");
    let scrape = Request::new("GET", "/metrics").send(running.admin_address().unwrap()).text();
    assert_eq!(Metrics(scrape).calls("steps", "ok"), 1);
    event_loop.block_on(running.shutdown()).unwrap();
}

#[test]
fn a_service_for_an_address_beyond_loopback_needs_allow_anonymous() {
    let event_loop = Runtime::new().unwrap();
    for is_allowed in [false, true] {
        let running = event_loop.block_on(server().allow_anonymous(is_allowed).start()).unwrap();
        // The service is only told the address. Nothing is bound.
        let cases = [("0.0.0.0:80", false), ("[::]:80", false), ("[::1]:80", true)];
        for (address, is_loopback) in cases {
            let service = running.service(address.parse::<SocketAddr>().unwrap());
            let is_refused = matches!(service, Err(ServeError::Anonymous(_)));
            assert_eq!(is_refused, !is_loopback && !is_allowed, "{address}");
        }
    }
}
