//! What an upstream's process says unasked, and which call it belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callboard::{Context, LogLevel, Progress, RawQuestion, RpcError, ServerHandle};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::json::{read_aside, read_flat};
use super::outbox::Outbox;
use super::pool::Caller;

/// Each is held until the client answers it, and no client can put so many to its user at once.
const MOST_QUESTIONS_OF_A_CALL: usize = 64;

pub(super) struct Inbox {
    pub(super) server: String,
    /// Woken when one of the process's lists has changed.
    pub(super) lists_changed: Notify,
    pub(super) outbox: Arc<Outbox>,
    handle: ServerHandle,
    /// What a caller needs for all that the server offers.
    scopes: Vec<String>,
    /// By call id, which is also the progress token, so the oldest comes first.
    calls: Mutex<BTreeMap<u64, Waiting>>,
    has_spoken: AtomicBool,
}

/// The members of notifications that are read, each still as its JSON.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Notice<'a> {
    level: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    uri: Option<&'a RawValue>,
    progress_token: Option<&'a RawValue>,
    progress: Option<&'a RawValue>,
    total: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
}

/// `None` for a member that is absent or of another type.
fn member<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Option<T> {
    read_flat(json?.get()).ok()
}

struct Waiting {
    context: Context,
    open_questions: usize,
}

/// A call's place in the inbox, until this is dropped.
pub(super) struct Attendance<'a>(&'a Inbox, u64);

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().remove(&self.1);
    }
}

impl Inbox {
    pub(super) fn new(upstream: &super::Upstream, outbox: Arc<Outbox>) -> Self {
        Self {
            server: upstream.name.clone(),
            lists_changed: Notify::new(),
            outbox,
            handle: upstream.handle.clone(),
            scopes: upstream.config.scopes.clone(),
            calls: Mutex::default(),
            has_spoken: false.into(),
        }
    }

    pub(super) fn note_sign_of_life(&self) {
        self.has_spoken.store(true, Relaxed);
    }

    pub(super) fn take_sign_of_life(&self) -> bool {
        self.has_spoken.swap(false, Relaxed)
    }

    pub(super) fn attend(&self, context: &Context) -> Attendance<'_> {
        let waiting = Waiting { context: context.clone(), open_questions: 0 };
        self.calls.lock().insert(context.call_id(), waiting);
        Attendance(self, context.call_id())
    }

    pub(super) fn load(&self) -> usize {
        self.calls.lock().len()
    }

    pub(super) fn oldest_call(&self) -> Option<u64> {
        self.calls.lock().keys().next().copied()
    }

    pub(super) async fn receive(
        self: &Arc<Self>,
        method: &str,
        id: Option<RequestId>,
        params: &str,
    ) {
        if id.is_some() {
            self.outbox.room_for_an_answer().await;
        }
        let notice = || read_flat::<Notice<'_>>(params).unwrap_or_default();
        match (method, id) {
            ("ping", Some(id)) => self.outbox.answer(&id, Ok(json!({}))),
            ("elicitation/create" | "sampling/createMessage", Some(id)) => {
                self.ask(id, method.into(), params.into());
            }
            (_, Some(id)) => self.outbox.answer(&id, Err(RpcError::method_not_found(method))),
            ("notifications/progress", _) => _ = self.report(&notice()),
            ("notifications/message", _) => {
                let Notice { level, data, .. } = notice();
                let context = addressee(&mut self.calls.lock()).map(|call| call.context.clone());
                if let Some((context, level)) = context.zip(member::<LogLevel>(level)) {
                    let data = read_aside::<Value>(data.map_or("null", RawValue::get));
                    context.log(
                        level,
                        data.unwrap_or("[a log message that is too large to pass on]".into()),
                    );
                }
            }
            ("notifications/resources/updated", _) => {
                // Another server's template may match the URI, and let anyone subscribe to it.
                let is_guarded = |uri: &String| {
                    let needed = self.handle.scopes_to_subscribe(uri);
                    self.scopes.iter().all(|scope| needed.contains(scope))
                };
                member(notice().uri)
                    .filter(is_guarded)
                    .inspect(|it| self.handle.resource_updated(it));
            }
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => {}
        }
    }

    fn report(&self, notice: &Notice<'_>) -> Option<()> {
        let context = self.calls.lock().get(&member(notice.progress_token)?)?.context.clone();
        let progress = Progress::new(member::<f64>(notice.progress)?);
        let progress = member::<f64>(notice.total).into_iter().fold(progress, Progress::of);
        context
            .report(member::<String>(notice.message).into_iter().fold(progress, Progress::message));
        Some(())
    }

    fn ask(self: &Arc<Self>, id: RequestId, method: String, params: String) {
        let context = match self.open_question() {
            Ok(context) => context,
            Err(why) => return self.outbox.answer(&id, Err(RpcError::internal(why))),
        };
        let inbox = self.clone();
        tokio::spawn(async move {
            let ask =
                async { context.ask(RawQuestion::new(method, context.parse_json(&params)?)).await };
            let answer = ask.await;
            if let Some(call) = inbox.calls.lock().get_mut(&context.call_id()) {
                call.open_questions = call.open_questions.saturating_sub(1);
            }
            inbox.outbox.answer(&id, answer.map_err(|error| RpcError::internal(error.to_string())));
        });
    }

    fn open_question(&self) -> Result<Context, String> {
        let mut calls = self.calls.lock();
        let call = addressee(&mut calls).ok_or(
            "Callboard cannot tell which client to ask: no call is running, or the calls of \
             several clients share this process",
        )?;
        if call.open_questions == MOST_QUESTIONS_OF_A_CALL {
            return Err(format!(
                "The client has yet to answer {MOST_QUESTIONS_OF_A_CALL} questions"
            ));
        }
        call.open_questions += 1;
        Ok(call.context.clone())
    }
}

/// On stdio, a question or a log message does not name its call. It is passed on only when every
/// call that it could belong to is the same caller's.
fn addressee(calls: &mut BTreeMap<u64, Waiting>) -> Option<&mut Waiting> {
    let mut callers = calls.values().map(|call| Caller::of(&call.context));
    let first = callers.next()?;
    if !callers.all(|other| other.is_some() && other == first) {
        return None;
    }
    calls.values_mut().rev().min_by_key(|call| call.open_questions)
}
