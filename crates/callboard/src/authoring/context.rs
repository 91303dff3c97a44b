//! A handler's view of its call.

use std::sync::{Arc, Weak};
use std::time::Instant;

use callboard_protocol::{Capability, Implementation, JsonObject, LogLevel, Revision};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::authoring::error::Failure;
use crate::questions::Question;
use crate::runtime::call::{Call, Purpose};
use crate::runtime::relay::Notice;
use crate::runtime::session::{Session, Standing};
use crate::{Amount, Answer, Claims, Form, HandlerError, Progress, ServerHandle, State};

/// The call that a handler is serving. A parameter of this type is not an argument.
///
/// The methods that are not `async` never wait, so they suit plain and async handlers alike.
#[derive(Clone)]
pub struct Context {
    pub(crate) call: Arc<Call>,
}

impl Context {
    pub(crate) fn new(call: Arc<Call>) -> Self {
        Self { call }
    }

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

    /// Asks the client a [`Question`] and waits for the answer. The call keeps its place and its
    /// deadline meanwhile, and the code before the question does not run again.
    pub async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Answer, HandlerError> {
        self.call.put(question, None).await
    }

    /// Asks the user to fill in a [`Form`] with the fields of `T`.
    pub async fn elicit<T>(&self, message: impl Into<String>) -> Result<Answer<T>, HandlerError>
    where
        T: DeserializeOwned + JsonSchema,
    {
        self.ask(Form::new(message)).await
    }

    /// Waits for a future, such as a question, in a plain `fn` handler. It gives up when the call
    /// is over.
    ///
    /// # Panics
    /// In an `async fn`, which awaits instead.
    pub fn wait<T>(
        &self,
        future: impl Future<Output = Result<T, HandlerError>>,
    ) -> Result<T, HandlerError> {
        tokio::runtime::Handle::current().block_on(self.call.until_stopped(future))?
    }

    /// Who is calling, by the token of this request. A task keeps the claims that it was made
    /// with. There are none on stdio, or where nothing authenticates callers.
    pub fn claims(&self) -> Option<&Claims> {
        self.call.caller().claims().map(|claims| &**claims)
    }

    /// A number for the stdio connection or HTTP session, which means nothing outside this process.
    /// A 2026-07-28 call over HTTP has none, and neither has a task or an isolated tool.
    pub fn session_id(&self) -> Option<u64> {
        self.call.session.as_ref().map(|session| session.number)
    }

    /// A way to tell later whether this call's session is over, for what is kept by
    /// [`session_id`](Self::session_id).
    pub fn watch_session(&self) -> Option<SessionWatch> {
        self.call.session.as_ref().map(|session| SessionWatch(Arc::downgrade(session)))
    }

    /// Whether the client declared a capability.
    pub fn supports(&self, capability: Capability) -> bool {
        self.call.capabilities().has(capability)
    }

    /// The protocol revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.call.input.revision
    }

    /// The name and version that the client gave. Nothing vouches for them.
    pub fn client_info(&self) -> Option<Implementation> {
        self.call.client_info()
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> JsonObject {
        self.call.whole_meta()
    }

    /// The URI being read, in a resource's handler.
    pub fn uri(&self) -> Option<&str> {
        match &self.call.input.purpose {
            Purpose::Read(uri) => Some(uri),
            _ => None,
        }
    }

    /// The number that the server's log knows this call by.
    pub fn call_id(&self) -> u64 {
        self.call.id
    }

    /// Shared state, for handlers and middleware that have no [`State`] parameter.
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>, HandlerError> {
        let missing = || format!("the server has no state of type {}", std::any::type_name::<T>());
        self.call.entry.scope.get().map(State).ok_or_else(|| HandlerError::internal(missing()))
    }

    /// The running server, to change what it offers or to say that a resource changed.
    pub fn server(&self) -> ServerHandle {
        ServerHandle { runtime: self.call.runtime.clone(), scope: self.call.entry.scope.clone() }
    }

    /// Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest of the
    /// call. It suits proxies that cut long requests. For other clients it does nothing.
    pub fn release_connection(&self) {
        if let Some(reply) = &self.call.state.lock().reply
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
        self.call.put(question, Some(key)).await
    }

    #[doc(hidden)]
    pub fn __resolved(&self) -> Result<(), HandlerError> {
        if self.call.is_submission() { Err(Failure::Rehearsed.into()) } else { Ok(()) }
    }

    #[doc(hidden)]
    pub async fn __on_thread<T: Send + 'static>(
        &self,
        body: impl FnOnce() -> Result<T, HandlerError> + Send + 'static,
    ) -> Result<T, HandlerError> {
        self.call.on_thread(body).await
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
