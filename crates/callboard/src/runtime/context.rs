//! A handler's view of its call.

use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::Instant;

use callboard_protocol::{Capability, Implementation, JsonObject, LogLevel, Raw, Revision};
use callboard_schema::all_finite;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::questions::ask_typed;
use super::{
    Answer, Call, Form, Notice, Progress, Question, ServerHandle, State, on_thread, workflow,
};
use crate::admission::Unread;
use crate::caller::{Caller, Claims};
use crate::outcome::{Failure, HandlerError, Stop};
use crate::primitives::Amount;
use crate::session::{Session, Standing};
use crate::supervision::{Child, offload};

/// The call that a handler is serving. A parameter of this type is not an argument.
///
/// The methods that are not `async` never wait, so they suit plain and async handlers alike.
#[derive(Clone)]
pub struct Context {
    pub(crate) call: Arc<Call>,
}

impl Context {
    /// Reports that `done` out of `total` is finished. See [`report`](Self::report).
    pub fn progress(&self, done: impl Amount, total: impl Amount) {
        self.report(Progress::new(done).of(total));
    }

    /// Reports progress, if the client asked for that. A report that is no further on than the
    /// last is dropped, as the protocol demands.
    pub fn report(&self, progress: Progress) {
        self.call.tell(Notice::Progress(progress));
    }

    /// Sends a log message to the client, if it asked for this level. The server's own log is
    /// written with `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Serialize) {
        if let Ok(data) = serde_json::to_value(data) {
            self.call.tell(Notice::Log(level, data));
        }
    }

    /// Whether the call is over: cancelled, timed out, or caught by shutdown.
    pub fn is_cancelled(&self) -> bool {
        self.call.stop_reason().is_some()
    }

    /// Fails once the call is over, so that a loop can leave with `?`.
    pub fn check_cancelled(&self) -> Result<(), HandlerError> {
        self.call.stop_reason().map_or(Ok(()), |stop| Err(stop.into()))
    }

    /// Waits until the call is over. An async handler then has a short grace before it is dropped.
    pub async fn cancelled(&self) {
        self.call.stopped().await;
    }

    /// When the call times out, if ever.
    pub fn deadline(&self) -> Option<Instant> {
        self.call.deadline()
    }

    /// Asks the client a [`Question`] and waits for the answer. The call keeps its deadline
    /// meanwhile, and the code before the question does not run again.
    pub async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Answer, HandlerError> {
        ask_typed(&self.call, question, None).await
    }

    /// Asks the user to fill in a [`Form`] with the fields of `T`.
    pub async fn elicit<T>(&self, message: impl Into<String>) -> Result<Answer<T>, HandlerError>
    where
        T: DeserializeOwned + JsonSchema,
    {
        self.ask(Form::new(message)).await
    }

    /// Waits for a future, such as a step or a question, in a plain `fn` handler. It gives up when the call
    /// is over.
    ///
    /// # Panics
    /// In an `async fn`, which awaits instead.
    pub fn wait<T>(
        &self,
        future: impl IntoFuture<Output = Result<T, HandlerError>>,
    ) -> Result<T, HandlerError> {
        workflow::block_on(&self.call, future.into_future())
    }

    /// Who is calling, by the token of this request. A task keeps the claims that it was made
    /// with. There are none on stdio, or where nothing authenticates callers.
    pub fn claims(&self) -> Option<&Claims> {
        self.call.input.caller.claims().map(|claims| &**claims)
    }

    /// Whether the caller is the user who started the server on stdio, and so is its only one.
    pub fn is_local(&self) -> bool {
        matches!(self.call.input.caller, Caller::Local)
    }

    /// A number for the stdio connection or HTTP session, which means nothing outside this process.
    /// A 2026-07-28 call over HTTP has none, and neither has a task or an isolated tool.
    pub fn session_id(&self) -> Option<u64> {
        self.call.input.session.as_ref().map(|session| session.number)
    }

    /// A way to tell later whether this call's session is over, for what is kept by
    /// [`session_id`](Self::session_id).
    pub fn watch_session(&self) -> Option<SessionWatch> {
        self.call.input.session.as_ref().map(|session| SessionWatch(Arc::downgrade(session)))
    }

    /// Whether the client declared a capability.
    pub fn supports(&self, capability: Capability) -> bool {
        self.call.input.capabilities().has(capability)
    }

    /// The protocol revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.call.input.revision
    }

    /// The name and version that the client gave. Nothing vouches for them.
    pub fn client_info(&self) -> Option<Implementation> {
        self.call.input.client_info()
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> JsonObject {
        let json = self.call.input.raw_meta().map_or("{}", Raw::get);
        offload(json.len(), || serde_json::from_str(json)).unwrap_or_default()
    }

    /// The URI being read, in a resource's handler.
    pub fn uri(&self) -> Option<&str> {
        self.call.input.uri()
    }

    /// The number that the server's log knows this call by.
    pub fn call_id(&self) -> u64 {
        self.call.id
    }

    /// Shared state, for handlers and middleware that have no [`State`] parameter.
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>, HandlerError> {
        let missing = || format!("the server has no state of type {}", std::any::type_name::<T>());
        self.call.entry.mount.get().map(State).ok_or_else(|| HandlerError::internal(missing()))
    }

    /// The running server, to change what it offers or to say that a resource changed.
    pub fn server(&self) -> ServerHandle {
        ServerHandle { runtime: self.call.runtime.clone(), mount: self.call.entry.mount.clone() }
    }

    /// Starts a command in a process group of its own. When the call is over, however it ended,
    /// what is left of the group gets SIGTERM, and SIGKILL after the server's
    /// [`cancel_grace`](crate::Server::cancel_grace).
    pub fn spawn(&self, command: &mut Command) -> Result<Child, HandlerError> {
        self.check_cancelled()?;
        let (child, owner) = self.call.runtime.processes.start(command).map_err(|error| {
            let program = command.as_std().get_program();
            HandlerError::internal(format!("cannot start {program:?}: {error}"))
        })?;
        let call = self.call.clone();
        tokio::spawn(owner.keep_until(async move { _ = call.stopped().await }));
        Ok(child)
    }

    /// Runs a command as [`spawn`](Self::spawn) does, and gives its status and what it wrote.
    /// It fails if either stream passes the server's [`max_message`](crate::Server::max_message).
    pub async fn output(
        &self,
        command: &mut Command,
    ) -> Result<std::process::Output, HandlerError> {
        let child = self.spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        child.output(self.call.runtime.settings.max_message).await
    }

    /// Reads JSON that came from outside, such as another server's reply, as a client's is read:
    /// within the limit on memory, and without holding up other calls.
    pub fn parse_json<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, HandlerError> {
        let failed = |unread| match unread {
            Unread::TooDense(why) => HandlerError::new(format!("a reply has {why}")),
            // Some of the work has been done, so the client is not told that it may retry.
            Unread::Refused(_) => HandlerError::new("the server has no room to read a reply"),
        };
        Ok(self.call.parse(json).map_err(failed)??)
    }

    /// Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest of the
    /// call. It suits proxies that cut long requests. For other clients it does nothing.
    pub fn release_connection(&self) {
        if let Some(reply) = &self.call.conversation.lock().reply
            && reply.revision.has_stream_polling()
        {
            reply.exchange.outbox.ask_release();
        }
    }

    #[doc(hidden)]
    pub async fn __resolve<Q: Question>(
        &self,
        key: &str,
        question: Q,
    ) -> Result<Q::Answer, HandlerError> {
        ask_typed(&self.call, question, Some(key)).await
    }

    #[doc(hidden)]
    pub fn __resolved(&self) -> Result<(), HandlerError> {
        if self.call.input.is_for_handler() { Ok(()) } else { Err(Failure::Rehearsed.into()) }
    }

    #[doc(hidden)]
    pub async fn __on_thread<T: Send + 'static>(
        &self,
        body: impl FnOnce() -> Result<T, HandlerError> + Send + 'static,
    ) -> Result<T, HandlerError> {
        on_thread(&self.call, body).await
    }
}

/// What a task's handler can do beyond any other.
impl Context {
    /// The id of the task that this call runs, if it does. It is the same in every attempt and in
    /// the task's clean-up. Whoever knows it may be able to read the result.
    pub fn task_id(&self) -> Option<&str> {
        self.call.input.task_run().map(|run| run.lineage.undoes.as_deref().unwrap_or(&run.task))
    }

    /// Which attempt at a [`resumable`](crate::Tool::resumable) task this is, from 1. Only a
    /// server's death starts another: a graceful restart continues the same one.
    pub fn attempt(&self) -> u32 {
        self.call.input.task_run().map_or(1, |run| run.number.try_into().unwrap_or(u32::MAX))
    }

    /// Whether this run was stopped only so that another can go on with the task, as in a restart
    /// or a long sleep.
    /// What a cancelled run would undo, such a run should keep.
    pub fn is_handed_over(&self) -> bool {
        let is_resumable = self.call.input.task_run().is_some_and(|run| run.is_resumable);
        is_resumable && matches!(self.call.stop_reason(), Some(Stop::ShuttingDown | Stop::Parked))
    }

    /// The last [`checkpoint`](Self::checkpoint) of the task's earlier runs, if there was one.
    pub fn resumed<T: DeserializeOwned>(&self) -> Result<Option<T>, HandlerError> {
        self.call.conversation.lock().has_used_checkpoint = true;
        workflow::note_resumed(&self.call);
        let saved = self.call.input.task_run().and_then(|run| run.checkpoint.as_deref());
        saved.map(serde_json::from_str).transpose().map_err(|error| {
            HandlerError::internal(format!("the task's checkpoint does not fit its type: {error}"))
        })
    }

    /// Saves where a resumable task would continue from, and returns once that is durable. It
    /// waits out a store that is unavailable, and fails if the task is no longer this run's.
    /// For any other tool it saves nothing.
    pub fn checkpoint<T: Serialize>(
        &self,
        state: &T,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send + use<'_, T> {
        self.call.conversation.lock().has_used_checkpoint = true;
        let json = serde_json::to_string(state).map_err(HandlerError::from).and_then(|json| {
            match json.contains("null") && !all_finite(state) {
                true => Err(HandlerError::internal("a checkpoint has a number that is not finite")),
                false => Ok(json),
            }
        });
        async { workflow::checkpoint(&self.call, json?).await }
    }
}

/// A session, from [`Context::watch_session`]. This does not keep it alive.
#[derive(Clone)]
pub struct SessionWatch(Weak<Session>);

impl SessionWatch {
    /// Whether the session has been deleted, has expired or has lost its connection.
    pub fn has_ended(&self) -> bool {
        self.0.upgrade().is_none_or(|session| session.standing() == Standing::Ended)
    }
}

/// An argument of a prompt or a resource template that the user is typing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompletionRequest {
    /// The argument's name.
    pub argument: String,
    /// What has been typed so far.
    pub value: String,
    /// The other arguments that are already filled in.
    pub filled: std::collections::HashMap<String, String>,
}
