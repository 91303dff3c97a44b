//! A hosted process's three streams, as a transport for rmcp's client.
//!
//! rmcp's typed messages would drop unknown members and round large numbers, and its handlers run
//! out of order. So once the handshake is over, requests and results cross it as JSON text, and
//! whatever the process says unasked goes straight to its [`Inbox`].

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, CustomRequest, CustomResult, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::inbox::Inbox;

/// Twice what Callboard takes from a client by default.
const LONGEST_MESSAGE: u64 = 64 << 20;
const LONGEST_LOG_LINE: u64 = 16 << 10;
/// How many places in a line of junk are tried as the start of a message.
const STARTS_TO_TRY: usize = 8;
/// A process with this many calls has work for a while, so its replies can gather. Waking for each
/// one costs more than handling it. The pause adds up to 2 ms to a call.
const BUSY_FROM: usize = 32;
const GATHER_FOR: Duration = Duration::from_millis(1);
const SHORT_REPLY: usize = 4 << 10;

/// Neither queue needs a bound of its own: each entry belongs to a call that was admitted.
pub(super) struct Pipes {
    pub(super) outgoing: UnboundedSender<String>,
    pub(super) responses: UnboundedReceiver<ServerJsonRpcMessage>,
}

#[derive(Clone)]
struct RawParams(String);

/// A request whose parameters are sent as they are. Its result comes back for [`raw_result`].
pub(super) fn raw_request(method: &str, params: String) -> ClientRequest {
    let mut request = CustomRequest::new(method, None);
    request.extensions.insert(RawParams(params));
    ClientRequest::CustomRequest(request)
}

pub(super) fn raw_result(result: ServerResult) -> Option<String> {
    match result {
        ServerResult::CustomResult(CustomResult(Value::String(json))) => Some(json),
        _ => None,
    }
}

impl rmcp::transport::Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let line = if let JsonRpcMessage::Request(outer) = &message
            && let ClientRequest::CustomRequest(request) = &outer.request
            && let Some(RawParams(params)) = request.extensions.get()
        {
            let (id, method) = (json!(outer.id), &request.method);
            let line =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
            // In JSON these can only be spacing, which a client over HTTP may have used.
            let breaks = ['\n', '\r'];
            if line.contains(breaks) { line.replace(breaks, " ") } else { line }
        } else {
            json!(message).to_string()
        };
        std::future::ready(self.outgoing.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.responses.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) async fn write_lines(mut stdin: ChildStdin, mut lines: UnboundedReceiver<String>) {
    while let Some(mut batch) = lines.recv().await {
        batch.push('\n');
        while let Ok(line) = lines.try_recv() {
            batch.extend([&line, "\n"]);
        }
        if stdin.write_all(batch.as_bytes()).await.is_err() {
            return;
        }
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(rename = "jsonrpc")]
    _version: Cow<'a, str>,
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<rmcp::ErrorData>,
}

/// Reads until the process can no longer be understood, and says why.
pub(super) async fn read_messages(
    stdout: ChildStdout,
    inbox: Arc<Inbox>,
    responses: UnboundedSender<ServerJsonRpcMessage>,
) -> &'static str {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    while let Some(bytes) = next_line(&mut stdout, LONGEST_MESSAGE).await {
        if bytes.len() as u64 == LONGEST_MESSAGE {
            return "it wrote a line of over 64 MiB";
        }
        let line = String::from_utf8_lossy(&bytes);
        // A `print` with no newline leaves its text in front of the next message.
        let found = line.match_indices('{').take(STARTS_TO_TRY).find_map(|(start, _)| {
            Some((start, serde_json::from_str::<Message<'_>>(&line[start..]).ok()?))
        });
        let junk = line[..found.as_ref().map_or(line.len(), |(start, _)| *start)].trim();
        if !junk.is_empty() {
            let junk = &junk[..junk.floor_char_boundary(LONGEST_LOG_LINE as usize)];
            tracing::warn!(server = inbox.server, "not a message, on stdout: {junk}");
        }
        let Some((start, message)) = found else { continue };
        inbox.note_sign_of_life();
        let response = match message {
            Message { method: Some(method), id, params, .. } => {
                inbox.receive(method, id, params);
                continue;
            }
            _ if !inbox.is_open() => serde_json::from_str(&line[start..]).ok(),
            Message { id, error: Some(error), .. } => Some(JsonRpcMessage::error(error, id)),
            Message { id, result, .. } => id.map(|id| {
                let json = CustomResult(result.map_or("{}", RawValue::get).into());
                JsonRpcMessage::response(ServerResult::CustomResult(json), id)
            }),
        };
        response.into_iter().for_each(|response| _ = responses.send(response));
        // A long reply may have filled the pipe, and a pause would then hold the process up.
        let has_caught_up = stdout.buffer().is_empty() && bytes.len() < SHORT_REPLY;
        if has_caught_up && inbox.calls_waiting() >= BUSY_FROM {
            tokio::time::sleep(GATHER_FOR).await;
        }
    }
    "it closed its output"
}

pub(super) async fn log_lines(stderr: ChildStderr, server: String) {
    let mut stderr = BufReader::new(stderr);
    while let Some(line) = next_line(&mut stderr, LONGEST_LOG_LINE).await {
        tracing::info!(server, "{}", String::from_utf8_lossy(&line).trim_end());
    }
}

async fn next_line(stream: &mut BufReader<impl AsyncRead + Unpin>, limit: u64) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let count = stream.take(limit).read_until(b'\n', &mut line).await.ok()?;
    (count > 0).then_some(line)
}
