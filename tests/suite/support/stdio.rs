//! Driving a server over its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use callboard::Revision;
use callboard::serde_json::{self, Value};

use super::GIVE_UP_AFTER;
use super::messages::{in_revision, initialize, initialized};
use super::metrics::{Metrics, Scrape};
use super::process::{ANY_PORT, Process};

/// A server on stdio, with an admin address for its metrics.
pub(crate) struct StdioServer {
    pub(crate) process: Process,
    revision: Revision,
    input: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
}

impl StdioServer {
    /// Starts the server and sends nothing. Messages are then sent as they are given.
    pub(crate) fn start(mut command: Command) -> Self {
        command.args(["--admin", ANY_PORT]);
        let mut process = Process::spawn(command);
        let (input, output) = process.take_pipes();
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });
        Self { process, revision: Revision::LEGACY, input: Some(input), lines }
    }

    /// Starts the server and does what `revision` needs: the handshake, or `_meta` on each request.
    #[track_caller]
    pub(crate) fn connect(command: Command, revision: Revision) -> Self {
        println!("as a {revision} client on stdio");
        let mut server = Self { revision, ..Self::start(command) };
        if !revision.is_modern() {
            let hello = server.ask(initialize(revision));
            assert_eq!(hello["result"]["protocolVersion"], revision.as_str());
            server.send(initialized());
        }
        server
    }

    /// Writes bytes as they are, with no line ending.
    #[track_caller]
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let input = self.input.as_mut().expect("the input is open");
        input.write_all(bytes.as_ref()).expect("the server reads its input");
    }

    #[track_caller]
    pub(crate) fn send(&mut self, message: Value) {
        self.write(format!("{}\n", in_revision(self.revision, message)));
    }

    /// Sends a message and gives the next one from the server.
    #[track_caller]
    pub(crate) fn ask(&mut self, message: Value) -> Value {
        self.send(message);
        self.receive()
    }

    #[track_caller]
    pub(crate) fn receive(&mut self) -> Value {
        self.next_message().expect("the server's output is open")
    }

    /// Closes the input, asserts a clean exit, and gives the messages that were still to come.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> Vec<Value> {
        self.input = None;
        let rest = std::iter::from_fn(|| self.next_message()).collect();
        assert_eq!(self.process.wait_for_exit().code(), Some(0));
        rest
    }

    /// Kills the server, and gives the whole messages that it had written and were still to come.
    pub(crate) fn kill(&mut self) -> Vec<Value> {
        self.process.kill();
        self.lines.iter().filter_map(|line| serde_json::from_slice(&line).ok()).collect()
    }

    #[track_caller]
    fn next_message(&mut self) -> Option<Value> {
        match self.lines.recv_timeout(GIVE_UP_AFTER) {
            Ok(line) => Some(serde_json::from_slice(&line).unwrap_or_else(|_| {
                panic!("standard output has {:?}", String::from_utf8_lossy(&line))
            })),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for a message"),
        }
    }
}

impl Scrape for StdioServer {
    fn metrics(&self) -> Metrics {
        self.process.metrics()
    }
}
