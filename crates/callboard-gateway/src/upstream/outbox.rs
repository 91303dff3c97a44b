//! The lines that an upstream's process has yet to read, and the requests that await its answer.
//!
//! Both are bounded even if it stops reading. A request leaves with its call, a cancel exists only
//! for a request that was written, and answers hold up the reading of more requests.

use std::collections::{BTreeMap, HashMap};

use callboard::RpcError;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

/// The ids below this are the handshake's.
const FIRST_ID: u64 = 100;
/// What a pipe holds. A line that has been taken for writing can no longer be withdrawn.
const BATCH_BYTES: usize = 64 << 10;
/// Thousands of ordinary answers, so only a process that is not reading gets here.
const MOST_UNREAD_ANSWER_BYTES: usize = 1 << 20;

/// The JSON of a result, or an error.
pub(super) type Response = Result<String, RpcError>;

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    queued: Notify,
    taken: Notify,
}

#[derive(Default)]
struct State {
    lines_so_far: u64,
    /// By serial number, which is also a request's id.
    unsent: BTreeMap<u64, Line>,
    awaited: HashMap<u64, oneshot::Sender<Response>>,
    answer_bytes: usize,
    is_closed: bool,
}

struct Line {
    text: String,
    is_answer: bool,
}

/// Withdraws or cancels a request that nobody waits for any more.
struct Pending<'a>(&'a Outbox, u64);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Self(outbox, id) = *self;
        let is_unanswered = outbox.state.lock().awaited.remove(&id).is_some();
        if is_unanswered {
            outbox.cancel(id);
        }
    }
}

impl Outbox {
    /// Gives `None` if the process ends first.
    pub(super) async fn request(&self, method: &str, params: &str) -> Option<Response> {
        let (sender, outcome) = oneshot::channel();
        let _pending = Pending(self, self.queue_request(method, params, Some(sender)));
        outcome.await.ok()
    }

    /// Queues a request whose answer nobody waits for, and gives its id.
    pub(super) fn request_aside(&self, method: &str, params: &str) -> u64 {
        self.queue_request(method, params, None)
    }

    /// Takes a request back, and says whether that was in time.
    pub(super) fn withdraw(&self, id: u64) -> bool {
        self.state.lock().unsent.remove(&id).is_some()
    }

    /// Takes a request back, or else tells the process to stop it.
    pub(super) fn cancel(&self, id: u64) {
        if !self.withdraw(id) {
            let (method, params) = ("notifications/cancelled", json!({ "requestId": id }));
            self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
        }
    }

    /// Hands an outcome to its request, or gives it back if nobody waits for it.
    pub(super) fn settle(&self, id: u64, outcome: Response) -> Option<Response> {
        let mut state = self.state.lock();
        let Some(waiter) = state.awaited.remove(&id) else { return Some(outcome) };
        // A process can guess an id, and so answer a request that it has not read.
        state.unsent.remove(&id);
        waiter.send(outcome).err()
    }

    pub(super) fn send(&self, message: &Value) {
        self.queue(Line { text: message.to_string(), is_answer: false });
    }

    /// Answers one of the process's own requests.
    pub(super) fn answer(&self, id: &RequestId, outcome: Result<Value, RpcError>) {
        let response = match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        };
        self.queue(Line { text: response.to_string(), is_answer: true });
    }

    /// Waits while the process has too many answers to read. Only its reader may call this.
    pub(super) async fn room_for_an_answer(&self) {
        while self.state.lock().answer_bytes > MOST_UNREAD_ANSWER_BYTES {
            self.taken.notified().await;
        }
    }

    /// Waits for lines to write. Only the process's writer may call this.
    pub(super) async fn next_batch(&self) -> String {
        while self.state.lock().unsent.is_empty() {
            self.queued.notified().await;
        }
        let (mut state, mut batch) = (self.state.lock(), String::new());
        while batch.len() < BATCH_BYTES
            && let Some((_, line)) = state.unsent.pop_first()
        {
            batch.extend([&line.text, "\n"]);
            if line.is_answer {
                state.answer_bytes -= line.text.len();
                self.taken.notify_one();
            }
        }
        batch
    }

    /// Fails the requests that wait, and all later ones.
    pub(super) fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
        self.taken.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    fn queue_request(
        &self,
        method: &str,
        params: &str,
        waiter: Option<oneshot::Sender<Response>>,
    ) -> u64 {
        let id = self.state.lock().next_serial();
        let mut text =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        // In JSON these can only be spacing, which a client over HTTP may have used.
        let breaks = ['\n', '\r'];
        if text.contains(breaks) {
            text = text.replace(breaks, " ");
        }
        let mut state = self.state.lock();
        if !state.is_closed {
            state.awaited.extend(waiter.map(|waiter| (id, waiter)));
            state.unsent.insert(id, Line { text, is_answer: false });
            self.queued.notify_one();
        }
        id
    }

    fn queue(&self, line: Line) {
        let mut state = self.state.lock();
        if !state.is_closed {
            let serial = state.next_serial();
            state.answer_bytes += if line.is_answer { line.text.len() } else { 0 };
            state.unsent.insert(serial, line);
            self.queued.notify_one();
        }
    }
}

impl State {
    fn next_serial(&mut self) -> u64 {
        self.lines_so_far += 1;
        FIRST_ID + self.lines_so_far
    }
}
