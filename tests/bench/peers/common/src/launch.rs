//! The command line, the tokio runtime and the HTTP listener.

use std::error::Error;
use std::net::SocketAddr;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tower_service::Service;

pub type BoxError = Box<dyn Error + Send + Sync>;
pub type Exit = Result<(), BoxError>;

pub enum Transport {
    Http(SocketAddr),
    Stdio,
}

/// Runs `serve` on the transport that the command line asks for.
pub fn run(serve: impl AsyncFnOnce(Transport) -> Exit) -> Exit {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let transport = match arguments.as_slice() {
        [] => Transport::Stdio,
        [flag, address] if flag == "--http" => Transport::Http(address.parse()?),
        _ => return Err("expected `--http ADDR`, or no argument for stdio".into()),
    };
    // With one core there is no work to steal, and the simpler scheduler is cheaper.
    let mut runtime = match std::thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    runtime.enable_all().build()?.block_on(serve(transport))
}

/// Serves straight from hyper: the SDKs' own listeners leave Nagle's algorithm on.
pub async fn serve_http<S, B>(address: SocketAddr, service: S) -> Exit
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
