//! A server whose event loop is never idle, on several threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::Request;
use callboard::prelude::*;
use callboard::tokio::runtime::Builder;
use callboard::tokio::task::JoinSet;
use callboard::{HttpService, Revision};
use tower_service::Service;

use crate::support::messages::{call, modern};
use crate::support::metrics::Metrics;
use crate::support::process::run_as_program;

const CLIENTS: usize = 2000;
const WARM_CALLS: usize = 10_000;
const CALLS: usize = 50_000;

#[tool]
async fn nothing() {}

/// In a process of its own, so that no other test's memory counts.
#[test]
fn calls_that_have_ended_hold_no_memory() {
    run_as_program(|| {
        Builder::new_multi_thread()
            .worker_threads(4)
            .enable_all()
            .build()
            .unwrap()
            .block_on(flood());
    });
}

async fn flood() {
    let running = Server::new("busy").tool(nothing).start().await.unwrap();
    let (server, made) = (running.handle(), Arc::new(AtomicUsize::new(0)));
    let mut clients = JoinSet::new();
    for _ in 0..CLIENTS {
        let mut service = running.service(([127, 0, 0, 1], 80).into()).unwrap();
        let (server, made) = (server.clone(), made.clone());
        clients.spawn(async move {
            let mut readings = Vec::new();
            while let number @ ..=CALLS = made.fetch_add(1, Ordering::Relaxed) {
                if [WARM_CALLS, CALLS].contains(&number) {
                    let bytes =
                        Metrics(server.metrics()).value("process_resident_memory_bytes", &[]);
                    readings.push((number, bytes as usize));
                }
                call_nothing(&mut service).await;
            }
            readings
        });
    }
    let mut readings = clients.join_all().await.concat();
    readings.sort_unstable();
    let [(_, warm), (_, last)] = readings[..] else { panic!("there are two readings") };
    // An actor that is kept takes several KiB.
    let for_each_call = last.saturating_sub(warm) / (CALLS - WARM_CALLS);
    assert!(for_each_call < 1024, "{for_each_call} bytes for each call");
}

async fn call_nothing(service: &mut HttpService) {
    let request = Request::post("http://localhost/mcp")
        .header("mcp-protocol-version", Revision::MODERN.as_str())
        .header("mcp-method", "tools/call")
        .header("mcp-name", "nothing")
        .body(modern(call(1, "nothing", json!({}))).to_string());
    assert_eq!(service.call(request.unwrap()).await.unwrap().status(), 200);
}
