//! A minimal HTTP/1.1 client. A general one would cost more for each call than the fastest
//! server does, and could not keep it busy from one core.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use httparse::Status;
use memchr::memchr_iter;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::check::excerpt;

const READ_SPACE: usize = 16 << 10;
const MAX_HEADERS: usize = 24;
const CRLF: usize = 2;

/// An item and the number of bytes that it took, or `None` until more arrive.
type Parsed<T> = Result<Option<(usize, T)>>;

pub struct Connection {
    stream: TcpStream,
    unread: BytesMut,
    body: Vec<u8>,
    events: Vec<u8>,
}

pub struct Response<'a> {
    pub status: u16,
    pub session_id: Option<String>,
    /// The body; for an event stream, its events' data, one to a line.
    pub payload: &'a [u8],
}

#[derive(Default)]
struct Head {
    status: u16,
    content_length: usize,
    is_chunked: bool,
    is_event_stream: bool,
    session_id: Option<String>,
}

/// Fetches a page on a connection of its own.
pub async fn get(address: SocketAddr, path: &str) -> Result<String> {
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n");
    let mut connection = Connection::open(address).await?;
    let response = connection.exchange(request.as_bytes()).await?;
    Ok(str::from_utf8(response.payload)?.to_owned())
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: BytesMut::new(), body: Vec::new(), events: Vec::new() })
    }

    /// Closed in the usual way, thousands of connections would use up the ports for a minute.
    pub fn reset_when_dropped(&self) -> Result<()> {
        Ok(self.stream.set_zero_linger()?)
    }

    /// Sends a request and reads the whole response. Any status but 2xx is an error.
    pub async fn exchange(&mut self, request: &[u8]) -> Result<Response<'_>> {
        let response = self.exchange_any(request).await?;
        let status = response.status;
        ensure!(status / 100 == 2, "HTTP {status} `{}`", excerpt(response.payload));
        Ok(response)
    }

    /// The same, whatever the status.
    pub async fn exchange_any(&mut self, request: &[u8]) -> Result<Response<'_>> {
        self.stream.write_all(request).await?;
        let head = self.read(parse_head).await?;
        self.body.clear();
        if head.is_chunked {
            while self.read_chunk().await? > 0 {}
        } else {
            self.read_body(head.content_length).await?;
        }
        let payload = if head.is_event_stream {
            collect_event_data(&self.body, &mut self.events);
            &self.events
        } else {
            &self.body
        };
        Ok(Response { status: head.status, session_id: head.session_id, payload })
    }

    /// Sends a request whose response is an event stream that stays open.
    pub async fn open_stream(&mut self, request: &[u8]) -> Result<()> {
        self.stream.write_all(request).await?;
        let head = self.read(parse_head).await?;
        ensure!(head.is_event_stream && head.is_chunked, "HTTP {} and no stream", head.status);
        self.body.clear();
        Ok(())
    }

    /// Waits for at least one event of an open stream, and returns the data of all that came.
    pub async fn next_events(&mut self) -> Result<&[u8]> {
        self.events.clear();
        while self.events.is_empty() {
            ensure!(self.read_chunk().await? > 0, "the stream ended");
            if self.body.ends_with(b"\n\n") {
                collect_event_data(&self.body, &mut self.events);
                self.body.clear();
            }
        }
        Ok(&self.events)
    }

    /// Adds a chunk to the body and returns its size, which is zero for the last.
    async fn read_chunk(&mut self) -> Result<usize> {
        let size = self.read(parse_chunk_size).await?;
        self.read_body(size + CRLF).await?;
        self.body.truncate(self.body.len() - CRLF);
        Ok(size)
    }

    async fn read_body(&mut self, length: usize) -> Result<()> {
        while self.unread.len() < length {
            self.fill().await?;
        }
        self.body.extend_from_slice(&self.unread[..length]);
        self.unread.advance(length);
        Ok(())
    }

    /// Reads until `parse` finds a whole item, and consumes the bytes that it took.
    async fn read<T>(&mut self, parse: fn(&[u8]) -> Parsed<T>) -> Result<T> {
        loop {
            if !self.unread.is_empty()
                && let Some((length, item)) = parse(&self.unread)?
            {
                self.unread.advance(length);
                return Ok(item);
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> Result<()> {
        self.unread.reserve(READ_SPACE);
        let read = self.stream.read_buf(&mut self.unread).await?;
        ensure!(read > 0, "the server closed the connection");
        Ok(())
    }
}

fn parse_head(bytes: &[u8]) -> Parsed<Head> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(length) = response.parse(bytes)? else {
        return Ok(None);
    };
    let mut head = Head { status: response.code.context("no HTTP status")?, ..Head::default() };
    for header in response.headers {
        let is = |name| header.name.eq_ignore_ascii_case(name);
        if is("content-length") {
            head.content_length = str::from_utf8(header.value)?.parse()?;
        } else if is("transfer-encoding") {
            head.is_chunked = header.value == b"chunked";
        } else if is("content-type") {
            head.is_event_stream = header.value.starts_with(b"text/event-stream");
        } else if is("mcp-session-id") {
            head.session_id = Some(str::from_utf8(header.value)?.to_owned());
        }
    }
    Ok(Some((length, head)))
}

fn parse_chunk_size(bytes: &[u8]) -> Parsed<usize> {
    let parsed = httparse::parse_chunk_size(bytes).ok();
    Ok(match parsed.context("bad chunk size")? {
        Status::Complete((length, size)) => Some((length, size.try_into()?)),
        Status::Partial => None,
    })
}

/// Keeps only the `data` lines, since event ids and comments vary from reply to reply.
fn collect_event_data(stream: &[u8], data: &mut Vec<u8>) {
    data.clear();
    let mut start = 0;
    for end in memchr_iter(b'\n', stream) {
        if let Some(line) = stream[start..=end].strip_prefix(b"data:") {
            data.extend_from_slice(line.trim_ascii_start());
        }
        start = end + 1;
    }
}
