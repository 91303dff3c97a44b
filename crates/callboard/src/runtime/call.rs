//! What one call's Execution actor, its handler and its client's messages share.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callboard_protocol::{LongText, outgoing};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::questions::Rounds;
use super::workflow::Workflow;
use super::{Demand, Entry, Holdings, Input, Notice, Progress, Runtime, Seal, ask_raw};
use crate::admission::{Charge, Meter, Unread};
use crate::observer::Event;
use crate::outcome::{HandlerResult, Stop, Stoppable};
use crate::primitives::{Latch, Table, call_id, random};
use crate::session::Reply;
use crate::trace::Trace;

scoped_tls::scoped_thread_local! {
    /// The call whose handler this thread is running. For the log, it costs far less than a span.
    static CURRENT: Call
}

pub(crate) struct Call {
    pub(crate) id: u64,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) entry: Arc<Entry>,
    pub(crate) input: Input,
    pub(crate) started: Instant,
    pub(crate) timeout: Duration,
    pub(crate) trace: Trace,
    pub(crate) conversation: Mutex<Conversation>,
    pub(crate) holdings: Mutex<Holdings>,
    /// Counts its message, and what a handler may read from that at any time, as held.
    pub(crate) charge: Charge,
    pub(crate) meter: Meter,
    pub(crate) signals: Signals,
    pub(crate) workflow: OnceLock<Box<Workflow>>,
}

/// What has passed between a call and its client.
#[derive(Default)]
pub(crate) struct Conversation {
    /// Absent once answered, and while a question has the call parked.
    pub(crate) reply: Option<Box<Reply>>,
    pub(crate) is_concluded: bool,
    /// Whether its counting is left to work that it has started, such as a task.
    pub(crate) is_delegated: bool,
    pub(crate) rounds: Option<Box<Rounds>>,
    /// An argument that is already unescaped. It is kept only until the call first waits.
    pub(crate) long_text: Option<Box<LongText>>,
    /// The furthest that was reported.
    pub(crate) progress: Option<Progress>,
    /// Whether the handler has read or saved a checkpoint, on which what it asks may now depend.
    pub(crate) has_used_checkpoint: bool,
}

#[derive(Default)]
pub(crate) struct Signals {
    stop: Latch,
    /// Raised when the caller's token has expired or been withdrawn.
    pub(crate) lapsed: Latch,
    /// Wakes the Execution actor when a question is asked or answered.
    pub(super) attention: Notify,
}

impl Call {
    #[inline]
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        entry: Arc<Entry>,
        input: Input,
        reply: Option<&Reply>,
    ) -> Self {
        let carried = || Trace::new(None, input.relayed.as_ref().map(|it| &it.invocation.trace));
        Self {
            id: call_id(),
            trace: reply.map_or_else(carried, |reply| reply.trace.clone()).begun(),
            started: reply.map_or_else(Instant::now, |reply| reply.started),
            timeout: entry.timeout,
            conversation: Mutex::default(),
            holdings: Mutex::default(),
            charge: Charge::of(input.message.len()),
            meter: Meter::default(),
            signals: Signals::default(),
            workflow: OnceLock::new(),
            runtime,
            entry,
            input,
        }
    }

    pub(crate) fn workflow(&self) -> &Workflow {
        self.workflow.get_or_init(Box::default)
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.started.elapsed())
    }

    /// When the call times out. `None` if that is too far off to say.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.timeout)
    }

    pub(crate) fn stop_reason(&self) -> Option<Stop> {
        Stop::from_level(self.signals.stop.level())
    }

    pub(crate) async fn stopped(&self) -> Stop {
        self.signals.stop.reaches(1).await;
        self.stop_reason().unwrap_or(Stop::Cancelled)
    }

    pub(crate) async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            stop = self.stopped() => Err(stop),
            output = work => Ok(output),
        }
    }

    /// Runs some of the handler, so that its spans and log lines belong to this call.
    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        self.trace.in_scope(|| CURRENT.set(self, work))
    }

    pub(crate) fn with_current(look: impl FnOnce(&Self)) {
        CURRENT.is_set().then(|| CURRENT.with(look));
    }

    /// Passes on progress or a log message, if the client asked for it.
    pub(crate) fn tell(&self, mut notice: Notice) {
        let mut conversation = self.conversation.lock();
        let mut is_further = false;
        if let Notice::Progress(progress) = &mut notice {
            if !progress.done.is_finite() {
                return;
            }
            progress.total = progress.total.filter(|total| total.is_finite());
            // The protocol allows only increases.
            is_further = conversation.progress.as_ref().is_none_or(|it| progress.done > it.done);
            if is_further || self.input.relayed.is_some() {
                conversation.progress = Some(progress.clone());
            }
        }
        if let Some(relay) = self.input.relay() {
            drop(conversation);
            return relay.tell(notice);
        }
        // Sent under the lock, so that nothing can follow the response.
        let Some(reply) = &conversation.reply else { return };
        let wanted = || self.input.legacy_session().map(|it| it.log_level()).or(reply.log_level);
        let message = match (notice, &reply.progress_token) {
            (Notice::Progress(progress), Some(token)) if is_further => {
                outgoing::notification(outgoing::PROGRESS, |it| {
                    progress.write(reply.revision, token, it)
                })
            }
            (Notice::Log(level, data), _) if wanted().is_some_and(|wanted| level >= wanted) => {
                outgoing::log(level, &self.entry.info.name, &data)
            }
            _ => return,
        };
        if !reply.exchange.outbox.send_lossy(message) {
            self.runtime.observers.emit(Event::NotificationDropped);
        }
    }

    /// Asks the client a question, or the task for its journal.
    pub(crate) async fn request(self: &Arc<Self>, request: Demand) -> HandlerResult<Value> {
        match (request, self.input.relay()) {
            (Demand::Question(question, origin), _) => ask_raw(self, question, origin).await,
            (commit @ Demand::Commit(_), Some(relay)) => relay.clone().request(commit).await,
            (other, Some(relay)) => self.until_stopped(relay.clone().request(other)).await?,
            (_, None) => Ok(Value::Null),
        }
    }

    /// Reads JSON from outside. The outer error is a limit, and the inner one JSON that is no `T`.
    pub(crate) fn parse<'a, T: Deserialize<'a>>(
        &self,
        json: &'a str,
    ) -> Result<serde_json::Result<T>, Unread> {
        self.meter.parse(&self.runtime.admission, json)
    }
}

impl Stoppable for Call {
    fn stop(&self, reason: Stop) {
        self.signals.stop.set_once(reason as u8);
    }

    fn lapse(&self) {
        self.signals.lapsed.raise(1);
    }
}

/// The calls that did not finish in one poll. The others are never seen waiting.
#[derive(Default)]
pub(crate) struct WaitingCalls {
    pub(crate) by_id: Table<u64, Arc<Call>>,
    /// What protects the state by which a client finds its call again. Replicas share one.
    pub(crate) seal: OnceLock<Seal>,
}

impl WaitingCalls {
    pub(crate) fn get(&self, id: u64) -> Option<Arc<Call>> {
        self.by_id.get(&id).map(|call| call.clone())
    }

    pub(crate) fn all(&self) -> Vec<Arc<Call>> {
        self.by_id.iter().map(|call| call.clone()).collect()
    }

    pub(super) fn seal(&self) -> &Seal {
        self.seal.get_or_init(|| Seal::new(random()))
    }
}
