//! One HTTP connection, dropped when its client stalls but never for how long a tool runs.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::HttpBody;
use super::stalls::{Patience, Stage, Staged, Watch, Watched};
use crate::observer::Event;
use crate::supervision::{Phase, Supervisor};
use crate::transport::LINGER;

pub(crate) type RequestBody = Staged<Incoming>;

/// Room for any token and cookies that a proxy passes on.
const LARGEST_HEAD: usize = 64 << 10;
/// How long the rest of a refused upload is read, since closing on it would destroy the reply.
const DISCARD_FOR: Duration = Duration::from_secs(2);

pub(super) async fn serve<F, Serving>(
    (supervisor, client_timeout): (&Supervisor, Duration),
    mut stream: TcpStream,
    mut drain: oneshot::Receiver<()>,
    serve: F,
) where
    F: Fn(Request<RequestBody>) -> Serving,
    Serving: Future<Output = Response<HttpBody>>,
{
    let _ = stream.set_nodelay(true);
    let watch = Arc::new(Watch::default());
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        watch.enter(Stage::Receiving);
        serve(request.map(|body| Staged::new(body, &watch, Stage::Serving))).map(|mut response| {
            if supervisor.lifecycle.has_reached(Phase::Leaving) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| Staged::new(body, &watch, Stage::Idle)))
        })
    });
    {
        let io = TokioIo::new(Watched { stream: &mut stream, watch: &watch });
        let mut http = http1::Builder::new();
        let mut connection = pin!(http.max_header_size(LARGEST_HEAD).serve_connection(io, service));
        let mut patience = Patience::new(client_timeout);
        let mut check = pin!(tokio::time::sleep(patience.interval));
        let mut is_draining = false;
        loop {
            // The other two keep this task's waker, so a request need not pay for polling them.
            let mut is_watching = false;
            let next = poll_fn(|cx| {
                if connection.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(Wake::Closed);
                }
                if std::mem::replace(&mut is_watching, true)
                    && !check.is_elapsed()
                    && !supervisor.lifecycle.has_reached(Phase::Draining)
                {
                    return Poll::Pending;
                }
                if !is_draining && unconstrained(&mut drain).poll_unpin(cx).is_ready() {
                    return Poll::Ready(Wake::Drain);
                }
                unconstrained(check.as_mut()).poll_unpin(cx).map(|()| Wake::Check)
            });
            match next.await {
                Wake::Closed => break,
                Wake::Drain => (is_draining, patience.interval) = (true, LINGER),
                Wake::Check => {
                    if patience.has_run_out(&watch) {
                        return supervisor.observers.emit(Event::ClientStalled);
                    }
                    match watch.stage() {
                        Stage::New if is_draining => return,
                        Stage::Idle if is_draining || patience.is_long_idle() => {
                            connection.as_mut().graceful_shutdown();
                        }
                        _ => {}
                    }
                }
            }
            check.as_mut().reset(Instant::now() + patience.interval);
        }
    }
    if watch.may_be_sending.load(Relaxed) {
        let discard = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = Box::pin(tokio::time::timeout(DISCARD_FOR, discard)).await;
    }
}

enum Wake {
    Closed,
    Drain,
    Check,
}
