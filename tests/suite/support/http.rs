//! A blocking HTTP/1.1 and SSE client that sends exactly what it is told to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use callboard::serde_json::{self, Value};

use super::GIVE_UP_AFTER;
use super::messages::VERSION;

#[derive(Clone)]
pub(crate) struct Request {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub(crate) fn new(method: &str, target: &str) -> Self {
        let bare =
            Self { method: method.into(), target: target.into(), headers: vec![], body: vec![] };
        bare.header("Host", "localhost")
    }

    /// A POST of any bytes to the MCP endpoint.
    pub(crate) fn post(body: impl Into<Vec<u8>>) -> Self {
        (Self::new("POST", "/mcp").body(body))
            .header("Content-Type", "application/json")
            .header("Accept", "application/json, text/event-stream")
    }

    /// A POST of a message, with the `Mcp-*` headers if its `_meta` names a version.
    pub(crate) fn of(message: &Value) -> Self {
        let (post, params) = (Self::post(message.to_string()), &message["params"]);
        let Some(version) = params["_meta"][VERSION].as_str() else { return post };
        let post = (post.header("MCP-Protocol-Version", version))
            .header("Mcp-Method", message["method"].as_str().unwrap_or_default());
        match params["name"].as_str().or(params["uri"].as_str()).or(params["taskId"].as_str()) {
            Some(name) => post.header("Mcp-Name", name),
            None => post,
        }
    }

    pub(crate) fn at(self, target: &str) -> Self {
        Self { target: target.into(), ..self }
    }

    pub(crate) fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let length = body.len().to_string();
        Self { body, ..self }.header("Content-Length", &length)
    }

    /// Sets a header, in place of any with that name.
    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    /// Adds a header, beside any with that name.
    pub(crate) fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn bearer(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self
    }

    /// The request with its body in chunks of `size` bytes.
    pub(crate) fn chunked(self, size: usize) -> Self {
        let frame = |it: &[u8]| [format!("{:x}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat();
        let body: Vec<_> = self.body.chunks(size).chain([&[][..]]).flat_map(frame).collect();
        self.body(body).without("Content-Length").header("Transfer-Encoding", "chunked")
    }

    pub(crate) fn head(&self) -> String {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        format!("{} {} HTTP/1.1\r\n{}\r\n", self.method, self.target, headers.collect::<String>())
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        [self.head().as_bytes(), &self.body].concat()
    }

    /// Sends the request on a new connection, without waiting for the response.
    #[track_caller]
    pub(crate) fn begin(&self, address: SocketAddr) -> Connection {
        let mut connection = Connection::open(address);
        connection.write(self.bytes());
        connection
    }

    #[track_caller]
    pub(crate) fn send(&self, address: SocketAddr) -> Response {
        let response = self.begin(address).response();
        Response { asked: self.head(), ..response }
    }
}

/// Dropping it, or its [`Response`], disconnects.
pub(crate) struct Connection(BufReader<TcpStream>);

impl Connection {
    #[track_caller]
    pub(crate) fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).expect("the server is listening");
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(GIVE_UP_AFTER)).unwrap();
        stream.set_write_timeout(Some(GIVE_UP_AFTER)).unwrap();
        Self(BufReader::new(stream))
    }

    #[track_caller]
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).expect("the server reads the request");
    }

    /// Waits for the head of the next response.
    #[track_caller]
    pub(crate) fn response(mut self) -> Response {
        let status = self.line().split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.expect("a response starts with its status");
        let mut headers = Vec::new();
        while let Some((name, value)) = self.line().split_once(':') {
            headers.push((name.to_lowercase(), value.trim().to_owned()));
        }
        let (asked, unread) = Default::default();
        Response { status, headers, connection: self, asked, unread, has_ended: false }
    }

    /// Waits for the server to close the connection, and gives what it sent until then.
    #[track_caller]
    pub(crate) fn wait_for_close(mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "it is still open");
        }
        String::from_utf8_lossy(&rest).into()
    }

    #[track_caller]
    fn line(&mut self) -> String {
        let mut line = String::new();
        let count = self.0.read_line(&mut line).expect("the server sends more");
        assert!(count > 0, "the server closed the connection");
        line.trim_end().into()
    }

    #[track_caller]
    fn take(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).expect("the body is whole");
        bytes
    }
}

/// A response whose body is read on demand.
pub(crate) struct Response {
    pub(crate) status: u16,
    headers: Vec<(String, String)>,
    connection: Connection,
    /// The head of the request, to say which of a table's cases failed.
    asked: String,
    unread: Vec<u8>,
    has_ended: bool,
}

/// What a stream has between two blank lines. A comment has no fields.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Event {
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<String>,
    pub(crate) message: Option<Value>,
}

impl Response {
    /// Asserts the status.
    #[track_caller]
    pub(crate) fn expect(mut self, status: u16) -> Self {
        if self.status != status {
            let body = if self.is_stream() { "a stream".into() } else { self.text() };
            panic!("expected {status}, got {} with {body}\nfor {}", self.status, self.asked);
        }
        self
    }

    /// `name` is in lower case.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.header("content-type") == Some("text/event-stream")
    }

    /// The rest of the body.
    #[track_caller]
    pub(crate) fn text(&mut self) -> String {
        while self.read_more() {}
        String::from_utf8(std::mem::take(&mut self.unread)).expect("the body is text")
    }

    /// The body, which must be plain JSON.
    #[track_caller]
    pub(crate) fn json(&mut self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"), "for {}", self.asked);
        serde_json::from_str(&self.text()).expect("the body is JSON")
    }

    /// The last message, whether the body is JSON or a stream.
    #[track_caller]
    pub(crate) fn answer(&mut self) -> Value {
        if self.is_stream() { self.messages().pop().expect("an answer") } else { self.json() }
    }

    /// The next event or comment, or `None` at the end of the stream.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Option<Event> {
        assert!(self.is_stream(), "the response is not a stream");
        let mut event = Event::default();
        loop {
            let line = self.body_line()?;
            let Some((field, value)) = line.split_once(':') else { return Some(event) };
            match (field, value.trim()) {
                ("id", id) => event.id = Some(id.into()),
                ("retry", retry) => event.retry = Some(retry.into()),
                ("data", "") => {}
                ("data", json) => event.message = Some(json.parse().expect("data is JSON")),
                _ => {}
            }
        }
    }

    /// The next event that has a message, or `None` at the end of the stream.
    #[track_caller]
    pub(crate) fn next_delivery(&mut self) -> Option<Event> {
        // Comments would keep the socket's own time limit from ever passing.
        let start = Instant::now();
        loop {
            match self.event()? {
                event if event.message.is_some() => return Some(event),
                _ => assert!(start.elapsed() < GIVE_UP_AFTER, "gave up waiting for a message"),
            }
        }
    }

    /// The next message of a stream.
    #[track_caller]
    pub(crate) fn message(&mut self) -> Value {
        self.next_delivery().and_then(|event| event.message).expect("the stream goes on")
    }

    /// The messages up to the end of a stream.
    #[track_caller]
    pub(crate) fn messages(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.next_delivery()?.message).collect()
    }

    /// The connection, for its next response.
    #[track_caller]
    pub(crate) fn into_connection(mut self) -> Connection {
        self.text();
        self.connection
    }

    #[track_caller]
    fn body_line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect());
                return Some(line.expect("the stream is text").trim_end().into());
            }
            if !self.read_more() {
                return None;
            }
        }
    }

    #[track_caller]
    fn read_more(&mut self) -> bool {
        if self.has_ended {
            return false;
        }
        if self.header("transfer-encoding") == Some("chunked") {
            let size = usize::from_str_radix(&self.connection.line(), 16).expect("a chunk's size");
            self.unread.extend(self.connection.take(size));
            self.connection.line();
            self.has_ended = size == 0;
        } else {
            let size = self.header("content-length").map_or(0, |size| size.parse().unwrap());
            self.unread.extend(self.connection.take(size));
            self.has_ended = true;
        }
        true
    }
}
