//! How long an issuer's keys are kept, on a clock that moves only when a test moves it.

use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;
use crate::support::process::ANY_PORT;
use crate::support::wait_until;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[tool(name = "whoami")]
async fn anyone() {}

/// A server on a thread of this process, whose time stands still.
struct Frozen {
    address: SocketAddr,
    steps: Option<UnboundedSender<Duration>>,
    stepped: mpsc::Receiver<()>,
    thread: Option<JoinHandle<()>>,
}

impl Frozen {
    fn trusting(issuer: &Issuer) -> Self {
        let server = Server::new("frozen").store("memory").tool(anyone);
        let server = server.public_url(PUBLIC_URL).auth_issuer(&issuer.url);
        let socket = std::net::TcpListener::bind(ANY_PORT).unwrap();
        socket.set_nonblocking(true).unwrap();
        let address = socket.local_addr().unwrap();
        let ((steps, mut asked), (done, stepped)) = (unbounded_channel(), mpsc::channel());
        let serve = async move {
            // While a blocking task runs, tokio does not skip ahead to the next timer.
            let (_serving, over) = mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || over.recv());
            let running = server.start().await.unwrap();
            let routes =
                axum::Router::new().route_service("/mcp", running.service(address).unwrap());
            let socket = tokio::net::TcpListener::from_std(socket).unwrap();
            tokio::spawn(async { axum::serve(socket, routes).await });
            while let Some(step) = asked.recv().await {
                tokio::time::advance(step).await;
                done.send(()).unwrap();
            }
        };
        let thread = std::thread::spawn(|| {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().start_paused(true).build().unwrap().block_on(serve);
        });
        Self { address, steps: Some(steps), stepped, thread: Some(thread) }
    }

    fn advance(&self, step: Duration) {
        self.steps.as_ref().unwrap().send(step).unwrap();
        self.stepped.recv().unwrap();
    }

    fn status_for(&self, token: &str) -> u16 {
        bare().bearer(token).send(self.address).status
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.steps = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[test]
fn a_withdrawn_key_stops_working_after_five_minutes_with_no_token_to_prompt_a_fetch() {
    let key = Key::ed("withdrawn");
    let issuer = Issuer::with_keys(&[key.jwk()]);
    let (server, token) = (Frozen::trusting(&issuer), key.sign(&claims_of(&issuer.url, "ada")));
    assert_eq!(server.status_for(&token), 200);

    issuer.publish(&[Key::ed("new").jwk()]);
    for step in [MINUTE, MINUTE, MINUTE, MINUTE, MINUTE - SECOND] {
        server.advance(step);
        assert_eq!(server.status_for(&token), 200);
    }
    assert_eq!(issuer.requests("/keys").len(), 1);
    server.advance(2 * SECOND);
    wait_until("the key to stop working", || server.status_for(&token) == 401);
}

#[test]
fn keys_outlast_their_issuer_by_an_hour_and_work_again_when_it_is_back() {
    let key = Key::ed("key");
    let issuer = Issuer::with_keys(&[key.jwk()]);
    let claims = claims_of(&issuer.url, "ada");
    let (server, token) = (Frozen::trusting(&issuer), key.sign(&claims));
    assert_eq!(server.status_for(&token), 200);

    issuer.serve("/keys", json!("down for maintenance"));
    server.advance(59 * MINUTE);
    // An unknown key waits for the fetch, which has thus failed by the next line.
    assert_eq!(server.status_for(&Key::ed("unknown").sign(&claims)), 401);
    assert_eq!((issuer.requests("/keys").len(), server.status_for(&token)), (2, 200));

    server.advance(MINUTE + SECOND);
    wait_until("the keys to be too old", || server.status_for(&token) == 503);

    issuer.publish(&[key.jwk()]);
    server.advance(10 * SECOND);
    wait_until("the keys to be fetched", || server.status_for(&token) == 200);
}
