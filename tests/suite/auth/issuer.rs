//! An issuer on loopback, which serves the documents that it is given and notes each request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use callboard::prelude::*;
use callboard::tokio::net::TcpListener;
use callboard::tokio::runtime::{Builder, Runtime};
use callboard::tokio::time::sleep;

use crate::support::process::ANY_PORT;

pub(super) const DISCOVERY: &str = "/.well-known/oauth-authorization-server";

pub(super) struct Issuer {
    pub(super) url: String,
    site: Arc<Mutex<Site>>,
    _event_loop: Runtime,
}

#[derive(Default)]
struct Site {
    documents: HashMap<String, String>,
    requests: Vec<(String, Bytes)>,
    is_stalled: bool,
}

impl Issuer {
    /// One that answers everything with 404.
    pub(super) fn empty() -> Self {
        let event_loop =
            Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = event_loop.block_on(TcpListener::bind(ANY_PORT)).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let site = Arc::<Mutex<Site>>::default();
        let served = site.clone();
        let routes = axum::Router::new()
            .fallback(move |uri: Uri, body: Bytes| answer(served.clone(), uri, body));
        event_loop.spawn(async { axum::serve(socket, routes).await });
        Self { url, site, _event_loop: event_loop }
    }

    pub(super) fn with_keys(keys: &[Value]) -> Self {
        let issuer = Self::empty();
        issuer.describe(DISCOVERY, &issuer.url);
        issuer.publish(keys);
        issuer
    }

    pub(super) fn describe(&self, path: &str, name: &str) {
        self.serve(path, json!({ "issuer": name, "jwks_uri": self.keys_url() }));
    }

    pub(super) fn publish(&self, keys: &[Value]) {
        self.serve("/keys", json!({ "keys": keys }));
    }

    pub(super) fn serve(&self, path: &str, document: Value) {
        self.site.lock().unwrap().documents.insert(path.into(), document.to_string());
    }

    /// While it is stalled, requests are noted and left to wait.
    pub(super) fn stall(&self, is_stalled: bool) {
        self.site.lock().unwrap().is_stalled = is_stalled;
    }

    pub(super) fn keys_url(&self) -> String {
        format!("{}/keys", self.url)
    }

    /// The body of each request for `path` so far.
    pub(super) fn requests(&self, path: &str) -> Vec<Bytes> {
        let site = self.site.lock().unwrap();
        site.requests.iter().filter(|(at, _)| at == path).map(|(_, body)| body.clone()).collect()
    }
}

async fn answer(site: Arc<Mutex<Site>>, uri: Uri, body: Bytes) -> Result<String, StatusCode> {
    site.lock().unwrap().requests.push((uri.path().into(), body));
    while site.lock().unwrap().is_stalled {
        sleep(Duration::from_millis(10)).await;
    }
    site.lock().unwrap().documents.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
}
