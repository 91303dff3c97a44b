//! Errors, with what the model may read kept apart from what only the log may.

use std::error::Error;
use std::fmt::{self, Write};
use std::time::Duration;

use callboard_protocol::RpcError;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::Stop;

/// Why a tool, resource or prompt failed.
///
/// Only a message that you pass to a constructor here reaches the client. Any other error, and
/// a bare string too, converts with `?` into a crash: the client learns only that the call
/// failed, and the log gets the cause.
pub struct HandlerError(Box<(Failure, Retry)>);

/// When a step tries again after an error.
#[derive(Clone, Copy)]
pub(crate) enum Retry {
    Usual,
    Never,
    After(Duration),
}

pub(crate) type HandlerResult<T> = Result<T, HandlerError>;
pub(crate) type RpcResult<T> = Result<T, RpcError>;
/// The future of anything that a handler gives.
pub(crate) type Pending<T> = BoxFuture<'static, HandlerResult<T>>;

/// Why a tool failed.
pub type ToolError = HandlerError;
/// Why a resource could not be read.
pub type ResourceError = HandlerError;
/// Why a prompt could not be made.
pub type PromptError = HandlerError;

/// A task's journal keeps the first six, so their JSON is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    Message(String),
    NotFound(String),
    Denied(String),
    InvalidArguments(String),
    Protocol(RpcError),
    Internal(String),
    /// A `#[resolve]` question has no answer yet.
    InputRequired,
    Stopped(Stop),
    /// A task's `#[resolve]` questions are settled, and its body is left for the task to run.
    Rehearsed,
}

impl HandlerError {
    /// A failure that the caller can correct. The model reads the message, so say what to change.
    pub fn new(message: impl Into<String>) -> Self {
        Failure::Message(message.into()).into()
    }

    /// What was asked for does not exist. From a resource, this is the protocol's own error.
    pub fn not_found(message: impl Into<String>) -> Self {
        Failure::NotFound(message.into()).into()
    }

    /// Policy forbids the call. It is counted as `denied`, and the model reads the message.
    pub fn denied(message: impl Into<String>) -> Self {
        Failure::Denied(message.into()).into()
    }

    /// A JSON-RPC error in place of a result: for the client program, not for the model.
    pub fn protocol(error: RpcError) -> Self {
        Failure::Protocol(error).into()
    }

    /// A bug or an outage. Only the log gets the cause.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Failure::Internal(cause.to_string()).into()
    }

    /// Marks it as final: a [`Step`](crate::Step) that gets it fails with no further try.
    #[must_use]
    pub fn permanent(mut self) -> Self {
        self.0.1 = Retry::Never;
        self
    }

    /// Has a [`Step`](crate::Step) wait this long before its next try, in place of its backoff.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.1 = Retry::After(delay);
        self
    }

    pub(crate) fn retry(&self) -> Retry {
        self.0.1
    }

    /// The whole truth, for an operator.
    pub(crate) fn cause(&self) -> String {
        if let Failure::Internal(cause) = &self.0.0 { cause.clone() } else { self.to_string() }
    }

    pub(crate) fn invalid_arguments(problems: impl fmt::Display) -> Self {
        Failure::InvalidArguments(problems.to_string()).into()
    }

    pub(crate) fn into_failure(self) -> Failure {
        self.0.0
    }
}

impl From<Failure> for HandlerError {
    fn from(failure: Failure) -> Self {
        Self(Box::new((failure, Retry::Usual)))
    }
}

impl From<Stop> for HandlerError {
    fn from(stop: Stop) -> Self {
        Failure::Stopped(stop).into()
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Failure::Internal(with_causes(&*error.into())).into()
    }
}

/// An error's message, followed by those of its sources.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let _ = write!(text, ": {cause}");
    }
    text
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

/// Shows no more than a client may read, so that wrapping one error in another leaks nothing.
impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.0 {
            Failure::Message(text) | Failure::NotFound(text) | Failure::Denied(text) => text.fmt(f),
            Failure::InvalidArguments(problems) => write!(f, "invalid arguments: {problems}"),
            Failure::Protocol(error) => error.message.fmt(f),
            Failure::Internal(_) => f.write_str("internal error"),
            Failure::InputRequired => f.write_str("waiting for the client's answer"),
            Failure::Rehearsed => f.write_str("to be run as a task"),
            Failure::Stopped(Stop::TimedOut | Stop::Stalled) => f.write_str("timed out"),
            Failure::Stopped(_) => f.write_str("cancelled"),
        }
    }
}

/// Why a tool, resource or prompt could not be registered.
#[derive(Debug, thiserror::Error)]
#[error("{kind} {name:?}: {reason}")]
pub struct DefinitionError {
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    pub(crate) reason: String,
}
