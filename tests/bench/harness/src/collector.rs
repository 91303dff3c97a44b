//! An OTLP receiver that counts the spans of `convert` calls, on the load generator's core.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

/// A span's name as protobuf has it: field 5, its length, and the text.
const SPAN_NAME: &[u8] = b"\x2a\x12tools/call convert";
const ACCEPTED: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Type: application/x-protobuf\r\nContent-Length: 0\r\n\r\n";

pub struct Collector {
    pub address: SocketAddr,
    state: State,
}

enum State {
    Live {
        spans: Arc<AtomicUsize>,
        _serving: JoinSet<Result<()>>,
    },
    /// The port is bound and not listening, so it refuses connections and no program can take it.
    Dead {
        _port: TcpSocket,
    },
}

impl Collector {
    pub fn live() -> Result<Self> {
        let (socket, address) = bind()?;
        let (spans, mut serving) = (Arc::default(), JoinSet::new());
        serving.spawn(serve(socket.listen(16)?, Arc::clone(&spans)));
        Ok(Self { address, state: State::Live { spans, _serving: serving } })
    }

    pub fn dead() -> Result<Self> {
        let (socket, address) = bind()?;
        Ok(Self { address, state: State::Dead { _port: socket } })
    }

    /// How many have arrived, if any can.
    pub fn spans(&self) -> Option<usize> {
        match &self.state {
            State::Live { spans, .. } => Some(spans.load(Ordering::Relaxed)),
            State::Dead { .. } => None,
        }
    }
}

fn bind() -> Result<(TcpSocket, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

async fn serve(listener: TcpListener, spans: Arc<AtomicUsize>) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        connections.spawn(receive(listener.accept().await?.0, Arc::clone(&spans)));
    }
}

async fn receive(stream: TcpStream, spans: Arc<AtomicUsize>) -> Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut body = vec![0; read_head(&mut stream).await?];
        stream.read_exact(&mut body).await?;
        spans.fetch_add(memmem::find_iter(&body, SPAN_NAME).count(), Ordering::Relaxed);
        stream.write_all(ACCEPTED).await?;
    }
}

/// Returns the length of the body.
async fn read_head(stream: &mut BufReader<TcpStream>) -> Result<usize> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head).await? > 0, "the exporter left");
    }
    ensure!(head.starts_with("POST /v1/traces "), "not an export of traces");
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
    Ok(length.context("no length")?.trim().parse()?)
}
