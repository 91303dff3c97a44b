//! What a hosted process says unasked, and which call it belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callboard::{Context, Progress, RawQuestion, RpcError, ServerHandle};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::pool::Caller;

pub(super) struct Inbox {
    pub(super) server: String,
    /// Woken when one of the process's lists has changed.
    pub(super) lists_changed: Notify,
    handle: ServerHandle,
    outgoing: UnboundedSender<String>,
    /// By call id, which is also the progress token, so the oldest comes first.
    calls: Mutex<BTreeMap<u64, Waiting>>,
    is_open: AtomicBool,
    has_spoken: AtomicBool,
}

struct Waiting {
    context: Context,
    is_being_asked: bool,
}

/// A call's place in the inbox, until this is dropped.
pub(super) struct Attendance<'a>(&'a Inbox, u64);

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().remove(&self.1);
    }
}

impl Inbox {
    pub(super) fn new(
        server: &str,
        handle: ServerHandle,
        outgoing: UnboundedSender<String>,
    ) -> Self {
        Self {
            server: server.into(),
            lists_changed: Notify::new(),
            handle,
            outgoing,
            calls: Mutex::default(),
            is_open: false.into(),
            has_spoken: false.into(),
        }
    }

    /// Marks the end of the handshake.
    pub(super) fn open(&self) {
        self.is_open.store(true, Relaxed);
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub(super) fn calls_waiting(&self) -> usize {
        self.calls.lock().len()
    }

    pub(super) fn note_sign_of_life(&self) {
        self.has_spoken.store(true, Relaxed);
    }

    pub(super) fn take_sign_of_life(&self) -> bool {
        self.has_spoken.swap(false, Relaxed)
    }

    pub(super) fn attend(&self, context: &Context) -> Attendance<'_> {
        let waiting = Waiting { context: context.clone(), is_being_asked: false };
        self.calls.lock().insert(context.call_id(), waiting);
        Attendance(self, context.call_id())
    }

    pub(super) fn load(&self) -> usize {
        self.calls.lock().len()
    }

    pub(super) fn oldest_call(&self) -> Option<u64> {
        self.calls.lock().keys().next().copied()
    }

    pub(super) fn receive(self: &Arc<Self>, method: String, id: Option<RequestId>, params: Value) {
        match (method.as_str(), id) {
            ("ping", Some(id)) => self.respond(&id, Ok(json!({}))),
            ("elicitation/create" | "sampling/createMessage", Some(id)) => {
                self.ask(id, RawQuestion::new(method, params));
            }
            (_, Some(id)) => self.respond(&id, Err(RpcError::method_not_found(&method))),
            ("notifications/progress", _) => _ = self.report(&params),
            ("notifications/message", _) => {
                let level = serde_json::from_value(params["level"].clone());
                if let (Some(context), Ok(level)) = (self.addressee(false), level) {
                    context.log(level, &params["data"]);
                }
            }
            ("notifications/resources/updated", _) => {
                params["uri"].as_str().into_iter().for_each(|it| self.handle.resource_updated(it));
            }
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => {}
        }
    }

    fn report(&self, params: &Value) -> Option<()> {
        let context = self.calls.lock().get(&params["progressToken"].as_u64()?)?.context.clone();
        let progress = Progress::new(params["progress"].as_f64()?);
        let progress = params["total"].as_f64().into_iter().fold(progress, Progress::of);
        context.report(params["message"].as_str().into_iter().fold(progress, Progress::message));
        Some(())
    }

    /// On stdio, a question or a log message does not name its call. It is passed on only when
    /// every call that it could belong to is the same caller's.
    fn addressee(&self, is_question: bool) -> Option<Context> {
        let mut calls = self.calls.lock();
        let mut callers = calls.values().map(|call| Caller::of(&call.context));
        let first = callers.next()?;
        if !callers.all(|other| other.is_some() && other == first) {
            return None;
        }
        let call = calls.values_mut().rev().min_by_key(|call| call.is_being_asked)?;
        call.is_being_asked |= is_question;
        Some(call.context.clone())
    }

    fn ask(self: &Arc<Self>, id: RequestId, question: RawQuestion) {
        let Some(context) = self.addressee(true) else {
            let why = "Callboard cannot tell which client to ask: no call is running, or the \
                       calls of several clients share this process";
            return self.respond(&id, Err(RpcError::internal(why)));
        };
        let inbox = self.clone();
        tokio::spawn(async move {
            let answer = context.ask(question).await;
            if let Some(call) = inbox.calls.lock().get_mut(&context.call_id()) {
                call.is_being_asked = false;
            }
            inbox.respond(&id, answer.map_err(|error| RpcError::internal(error.to_string())));
        });
    }

    fn respond(&self, id: &RequestId, outcome: Result<Value, RpcError>) {
        let response = match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        };
        let _ = self.outgoing.send(response.to_string());
    }
}
