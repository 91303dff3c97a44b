//! Reading and writing the three streams of an upstream's process.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use callboard::__private::Lines;
use callboard::RpcError;
use callboard_protocol::Frame;
use rmcp::model::RequestId;
use serde::Deserialize;

use serde_json::value::RawValue;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::handshake::Responses;
use super::inbox::Inbox;
use super::json::{read_aside, read_flat};
use super::outbox::Response;

/// Time to read what a process wrote just before it ended.
pub(super) const LAST_WORDS: Duration = Duration::from_millis(250);
/// Twice what Callboard takes from a client by default.
const LONGEST_MESSAGE: usize = 64 << 20;
/// A longer one is logged in pieces.
const LONGEST_LOG_LINE: usize = 16 << 10;
/// How many places in a line of junk are tried as the start of a message.
const STARTS_TO_TRY: usize = 8;
/// A process with this many calls has work for a while, so its replies can gather. Waking for each
/// one costs more than handling it. The pause adds up to 2 ms to a call.
const BUSY_FROM: usize = 32;
const GATHER_FOR: Duration = Duration::from_millis(1);
const SHORT_REPLY: usize = 4 << 10;

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(rename = "jsonrpc")]
    _version: Cow<'a, str>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<Refusal<'a>>,
}

#[derive(Deserialize)]
struct Refusal<'a> {
    code: i32,
    message: String,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

impl Message<'_> {
    fn id(&self) -> Option<RequestId> {
        read_aside(self.id?.get())
    }

    /// A response's request and outcome. Some servers give a number back as a string.
    fn into_response(self) -> Option<(u64, Response)> {
        let id = match self.id()? {
            RequestId::Number(id) => id.try_into().ok()?,
            RequestId::String(id) => id.parse().ok()?,
        };
        let outcome = match self.error {
            Some(Refusal { code, message, data }) => {
                Err(RpcError { code, message, data: data.and_then(|data| read_aside(data.get())) })
            }
            None => Ok(self.result.map_or("{}", RawValue::get).into()),
        };
        Some((id, outcome))
    }
}

/// Carries messages both ways until that is no longer possible, and says why.
pub(super) async fn converse(
    mut stdin: ChildStdin,
    stdout: ChildStdout,
    inbox: Arc<Inbox>,
    handshake: Responses,
) -> &'static str {
    let outbox = &inbox.outbox;
    let writing = async {
        while stdin.write_all(outbox.next_batch().await.as_bytes()).await.is_ok() {}
        tokio::time::sleep(LAST_WORDS).await;
    };
    let why = tokio::select! {
        why = read_messages(stdout, &inbox, handshake) => why,
        () = writing => "it closed its input",
    };
    outbox.close();
    why
}

async fn read_messages(
    stdout: ChildStdout,
    inbox: &Arc<Inbox>,
    handshake: Responses,
) -> &'static str {
    let mut stdout = Lines::new(stdout, LONGEST_MESSAGE);
    while let Some(frame) = stdout.next().await {
        let Frame::Line(bytes) = frame else { return "it wrote a line of over 64 MiB" };
        let line = String::from_utf8_lossy(bytes);
        // A `print` with no newline leaves its text in front of the next message.
        let found = line
            .match_indices('{')
            .take(STARTS_TO_TRY)
            .find_map(|(start, _)| Some((start, read_flat::<Message<'_>>(&line[start..]).ok()?)));
        let junk = line[..found.as_ref().map_or(line.len(), |(start, _)| *start)].trim();
        if !junk.is_empty() {
            let junk = &junk[..junk.floor_char_boundary(LONGEST_LOG_LINE)];
            tracing::warn!(server = inbox.server, "not a message, on stdout: {junk}");
        }
        let Some((start, message)) = found else { continue };
        inbox.note_sign_of_life();
        if let Some(method) = &message.method {
            inbox.receive(method, message.id(), message.params.map_or("{}", RawValue::get)).await;
            continue;
        }
        if !handshake.is_closed()
            && let Some(response) = read_aside(&line[start..])
        {
            let _ = handshake.try_send(response);
        }
        if let Some((id, outcome)) = message.into_response()
            && let Some(Err(error)) = inbox.outbox.settle(id, outcome)
        {
            tracing::debug!(server = inbox.server, "request {id} failed: {error}");
        }
        // A long reply may have filled the pipe, and a pause would then hold the process up.
        let has_caught_up = bytes.len() < SHORT_REPLY && !stdout.has_line();
        if has_caught_up && inbox.load() >= BUSY_FROM {
            tokio::time::sleep(GATHER_FOR).await;
        }
    }
    "it closed its output"
}

pub(super) async fn log_lines(stderr: ChildStderr, server: String) {
    let mut stderr = Lines::new(stderr, LONGEST_MESSAGE);
    while let Some(frame) = stderr.next().await {
        let line = if let Frame::Line(line) = frame { line } else { b"[a line of over 64 MiB]" };
        for piece in line.chunks(LONGEST_LOG_LINE) {
            tracing::info!(server, "{}", String::from_utf8_lossy(piece));
        }
    }
}
