//! An OTLP receiver on loopback.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use callboard::serde_json::{self, Value, json};
use callboard::tokio::net::TcpListener;
use callboard::tokio::runtime::{Builder, Runtime};

use crate::support::process::ANY_PORT;
use crate::support::wait_for;

pub(super) struct Collector {
    address: SocketAddr,
    exports: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
    _event_loop: Runtime,
}

impl Collector {
    pub(super) fn start() -> Self {
        let event_loop =
            Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = event_loop.block_on(TcpListener::bind(ANY_PORT)).unwrap();
        let (address, exports) = (socket.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let kept = exports.clone();
        let keep = move |headers: HeaderMap, body: Bytes| {
            kept.lock().unwrap().push((headers, body));
            std::future::ready(())
        };
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(keep));
        event_loop.spawn(async { axum::serve(socket, routes).await });
        Self { address, exports, _event_loop: event_loop }
    }

    /// The command, set to export here.
    pub(super) fn watch(&self, command: Command) -> Command {
        export_to(self.address, command)
    }

    pub(super) fn exports(&self) -> Vec<(HeaderMap, Bytes)> {
        self.exports.lock().unwrap().clone()
    }

    /// The spans so far, each with its `attributes` and its `resource` as plain objects.
    pub(super) fn spans(&self) -> Vec<Value> {
        let mut spans = Vec::new();
        for (_, body) in self.exports() {
            let export: Value = serde_json::from_slice(&body).expect("the export is JSON");
            for source in items(&export["resourceSpans"]) {
                for span in items(&source["scopeSpans"]).flat_map(|scope| items(&scope["spans"])) {
                    let mut span = span.clone();
                    span["attributes"] = attributes(&span);
                    span["resource"] = attributes(&source["resource"]);
                    spans.push(span);
                }
            }
        }
        spans
    }

    /// Waits for so many spans with this name, and gives them in the order of their arrival.
    #[track_caller]
    pub(super) fn named<const COUNT: usize>(&self, name: &str) -> [Value; COUNT] {
        let found = wait_for(&format!("{COUNT} spans named {name}"), || {
            let spans = self.spans().into_iter().filter(|span| span["name"] == name);
            Some(spans.collect::<Vec<_>>()).filter(|spans| spans.len() >= COUNT)
        });
        found.try_into().expect("no more spans than were expected")
    }

    /// Waits for the span with this name in a trace.
    #[track_caller]
    pub(super) fn span(&self, trace: &str, name: &str) -> Value {
        wait_for(&format!("the span {name} in trace {trace}"), || {
            self.spans().into_iter().find(|span| span["traceId"] == trace && span["name"] == name)
        })
    }
}

/// The command, set to export JSON promptly, whatever the tests' own environment says.
pub(super) fn export_to(address: SocketAddr, mut command: Command) -> Command {
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("OTEL_") {
            command.env_remove(name);
        }
    }
    command.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("http://{address}")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_SCHEDULE_DELAY", "20"),
        ("NO_PROXY", "127.0.0.1"),
    ]);
    command
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn attributes(owner: &Value) -> Value {
    let plain = |attribute: &Value| {
        let typed = attribute["value"].as_object().and_then(|typed| typed.values().next());
        (attribute["key"].as_str().unwrap().to_owned(), json!(typed))
    };
    items(&owner["attributes"]).map(plain).collect()
}
