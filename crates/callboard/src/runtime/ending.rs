//! How a call ends: counted once, answered once.

use callboard_protocol::{
    CacheScope, ObjectWriter, ResourceContents, RpcError, ToolResult, excerpt,
};
use humantime::format_duration;
use serde::{Deserialize, Serialize};

use super::call::{Call, Purpose};
use super::entry::Body;
use super::reply::Reply;
use crate::HandlerError;
use crate::authoring::error::Failure;
use crate::telemetry::metrics::Outcome;

/// Why a call was told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stop {
    /// The client cancelled or went away, and expects no response.
    Cancelled = 1,
    TimedOut,
    ShuttingDown,
    SessionEnded,
    /// A task has said nothing for too long.
    Stalled,
    ByOperator,
    /// It was waiting for an answer, and the waiting room was full.
    Displaced,
}

impl Stop {
    pub(super) fn from_level(level: u8) -> Option<Self> {
        [
            Self::Cancelled,
            Self::TimedOut,
            Self::ShuttingDown,
            Self::SessionEnded,
            Self::Stalled,
            Self::ByOperator,
            Self::Displaced,
        ]
        .into_iter()
        .find(|stop| *stop as u8 == level)
    }
}

pub(crate) enum Output {
    Tool(ToolResult),
    Resource(Vec<ResourceContents>),
    Prompt(crate::PromptResult),
    Completion(Vec<String>),
    /// A result's type, and its members as an object.
    Members(&'static str, String),
}

impl Output {
    pub(crate) fn members(kind: &'static str, write: impl FnOnce(&mut ObjectWriter<'_>)) -> Self {
        let mut json = Vec::with_capacity(512);
        ObjectWriter::write(&mut json, write);
        Self::Members(kind, String::from_utf8(json).expect("JSON is UTF-8"))
    }
}

pub(crate) type Ending = Result<Output, HandlerError>;

impl Call {
    /// Counts and answers the call, unless that has been done.
    pub(crate) fn conclude(&self, ending: Ending) {
        let reply = {
            let mut state = self.state.lock();
            if std::mem::replace(&mut state.is_concluded, true) {
                return;
            }
            state.reply.take()
        };
        if let Some(relayed) = self.relayed() {
            return relayed.relay.clone().conclude(self, ending);
        }
        // Counted first, so that whoever has the answer also finds it in the metrics.
        let (_, answer) = self.account(ending);
        let Some(reply) = reply else { return };
        match answer {
            Answer::Output(output) => self.write(reply, output),
            Answer::Error(error) => reply.error(&error),
            Answer::Questions => self.send_unresolved(reply),
            Answer::Nothing => reply.withhold(),
        }
    }

    /// Logs and counts an ending, and gives what the client may be told of it.
    pub(crate) fn account(&self, ending: Ending) -> (Outcome, Answer) {
        let (outcome, answer) = match ending.map_err(HandlerError::into_failure) {
            Ok(Output::Tool(result)) if result.is_error => {
                (Outcome::ToolError, Answer::Output(Output::Tool(result)))
            }
            Ok(output) => (Outcome::Ok, Answer::Output(output)),
            Err(failure) => self.in_scope(|| self.explain(failure)),
        };
        if !self.is_about_tasks() && !self.is_submission() {
            self.runtime.failures.note_call(self, outcome);
        }
        if let Some(metrics) = self.metrics() {
            metrics.count(outcome);
            metrics.duration.record(self.started.elapsed());
            if let Answer::Output(Output::Tool(result)) = &answer {
                self.runtime.tokens.record_output(&self.entry.name, result, metrics);
            }
            metrics.in_flight.decrement(1);
        } else if let Some(tool) = self.entry.tool().filter(|_| !self.state.lock().has_made_task) {
            tool.metrics.count(outcome);
        }
        (outcome, answer)
    }

    /// Decides what the client is told. Only text that was written for it gets there.
    fn explain(&self, failure: Failure) -> (Outcome, Answer) {
        let (outcome, code, text) = match failure {
            Failure::Message(text) => (Outcome::ToolError, RpcError::INTERNAL_ERROR, Some(text)),
            Failure::NotFound(text) => {
                (Outcome::ToolError, RpcError::RESOURCE_NOT_FOUND, Some(text))
            }
            Failure::Denied(text) => (Outcome::Denied, RpcError::INVALID_PARAMS, Some(text)),
            Failure::InvalidArguments(problems) => {
                let is_read = matches!(self.input.purpose, Purpose::Read(_));
                let code =
                    if is_read { RpcError::RESOURCE_NOT_FOUND } else { RpcError::INVALID_PARAMS };
                (Outcome::InvalidArguments, code, Some(format!("invalid arguments: {problems}")))
            }
            Failure::Internal(cause) => {
                tracing::error!(cause, "{} crashed", self.entry.kind());
                (Outcome::Crash, RpcError::INTERNAL_ERROR, None)
            }
            Failure::Rehearsed => (Outcome::Crash, RpcError::INTERNAL_ERROR, None),
            Failure::Stopped(stop @ (Stop::TimedOut | Stop::Stalled)) => {
                let stall = self.entry.task().and_then(|policy| policy.stall_timeout);
                let limit = if self.is_submission() { self.timeout } else { self.entry.timeout };
                let text = match stall.filter(|_| stop == Stop::Stalled) {
                    Some(limit) => {
                        format!("stalled: it reported nothing for {}", format_duration(limit))
                    }
                    None => format!("timed out after {}", format_duration(limit)),
                };
                tracing::warn!("{text}");
                (Outcome::Timeout, RpcError::TIMED_OUT, Some(text))
            }
            Failure::Stopped(Stop::Cancelled) => return (Outcome::Cancelled, Answer::Nothing),
            Failure::Stopped(stop) => {
                return (Outcome::Cancelled, Answer::Error(interrupted(stop)));
            }
            Failure::InputRequired => return (Outcome::InputRequired, Answer::Questions),
            Failure::Protocol(error) if error.code == RpcError::MISSING_CAPABILITY => {
                if self.input.revision.is_modern() {
                    return (Outcome::Denied, Answer::Error(error));
                }
                (Outcome::Denied, RpcError::INVALID_PARAMS, Some(error.message))
            }
            Failure::Protocol(error)
                if matches!(error.code, RpcError::OVERLOADED | RpcError::RATE_LIMITED) =>
            {
                return (Outcome::Overloaded, Answer::Error(error));
            }
            Failure::Protocol(error) => return (Outcome::ToolError, Answer::Error(error)),
        };
        (outcome, self.phrase(code, text))
    }

    pub(crate) fn tool_error(&self, text: Option<String>) -> ToolResult {
        let detail = text.map(|text| format!(": {text}")).unwrap_or_default();
        ToolResult::error(format!("Error executing tool {}{detail}", self.entry.name))
    }

    fn phrase(&self, code: i32, text: Option<String>) -> Answer {
        if self.entry.tool().is_some() {
            return Answer::Output(Output::Tool(self.tool_error(text)));
        }
        let detail = text.map(|text| format!(": {text}")).unwrap_or_default();
        let name = &self.entry.name;
        match (&self.input.purpose, &self.entry.body) {
            (Purpose::Read(uri), _) => {
                let message = format!("Error reading resource {}{detail}", excerpt(uri));
                Answer::Error(match code {
                    RpcError::RESOURCE_NOT_FOUND => {
                        RpcError::resource_not_found(self.input.revision, uri, message)
                    }
                    _ => RpcError::new(code, message).with_data(serde_json::json!({ "uri": uri })),
                })
            }
            (_, Body::TaskMethods) => Answer::Error(RpcError::new(code, format!("Error{detail}"))),
            (purpose, _) => {
                let doing = if matches!(purpose, Purpose::Invoke) {
                    "getting prompt"
                } else {
                    "completing"
                };
                let is_missing = code == RpcError::RESOURCE_NOT_FOUND;
                let code = if is_missing { RpcError::INVALID_PARAMS } else { code };
                Answer::Error(RpcError::new(code, format!("Error {doing} {name}{detail}")))
            }
        }
    }

    fn write(&self, mut reply: Reply, output: Output) {
        let (runtime, revision) = (&*self.runtime, reply.revision);
        match output {
            Output::Tool(mut result) => {
                reply.is_tool_error = result.is_error;
                let meta = result.meta.take();
                reply.result_of_type(runtime, "complete", meta.as_deref(), |members| {
                    result.write(revision, members);
                });
            }
            Output::Resource(contents) => reply.result(runtime, |result| {
                result.objects("contents", &contents, |one, members| one.write(revision, members));
                // What a person answered is not the same for the next reader.
                let was_asked = self.state.lock().asking.is_some();
                let resource = self.entry.resource().filter(|_| !was_asked);
                let mut cache = resource.map(|resource| resource.cache).unwrap_or_default();
                if !self.entry.scopes.is_empty() {
                    cache.scope = CacheScope::Private;
                }
                cache.write(revision, result);
            }),
            Output::Prompt(crate::PromptResult { description, messages }) => {
                reply.result(runtime, |result| {
                    result.optional("description", description.as_ref());
                    result
                        .objects("messages", messages, |one, members| one.write(revision, members));
                })
            }
            Output::Completion(values) => reply.completion(runtime, &values),
            Output::Members(kind, json) => {
                reply.result_of_type(runtime, kind, None, |result| result.splice(&json))
            }
        }
    }
}

impl Reply {
    pub(crate) fn completion(self, runtime: &super::Runtime, values: &[String]) {
        /// The protocol's limit.
        const MOST: usize = 100;
        self.result(runtime, |result| {
            result.object("completion", |completion| {
                completion.value("values", &values[..values.len().min(MOST)]);
                completion.value("total", &values.len());
                completion.value("hasMore", &(values.len() > MOST));
            });
        });
    }
}

fn interrupted(stop: Stop) -> RpcError {
    let cause = match stop {
        Stop::SessionEnded => "its session ended",
        Stop::ByOperator => "the server's operator cancelled it",
        Stop::Displaced => "too many questions are unanswered",
        _ => "the server is shutting down",
    };
    RpcError::new(RpcError::INTERRUPTED, format!("The call was interrupted because {cause}"))
}

pub(crate) enum Answer {
    Output(Output),
    Error(RpcError),
    Questions,
    Nothing,
}
