//! How a call ends: counted once, answered once.

use callboard_protocol::{
    CacheScope, ObjectWriter, ResourceContents, RpcError, ToolResult, excerpt,
};
use humantime::format_duration;
use serde_json::json;

use super::questions::send_unresolved;
use super::{Call, PromptResult, Purpose};
use crate::observer::{CallReport, Event};
use crate::outcome::{Failure, HandlerError, HandlerResult, Outcome, RpcResult, Stop};
use crate::session::Reply;

/// What a call gives when it succeeds.
pub(crate) enum Output {
    Tool(ToolResult),
    Resource(Vec<ResourceContents>),
    Prompt(PromptResult),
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

/// What the client is told, unless that is nothing or the call's open questions.
type Told = Option<Result<Output, RpcError>>;

/// Counts and answers the call, unless that has been done.
pub(super) fn conclude(call: &Call, result: HandlerResult<Output>) {
    let mut conversation = call.conversation.lock();
    if std::mem::replace(&mut conversation.is_concluded, true) {
        return;
    }
    let reply = conversation.reply.take();
    drop(conversation);
    if let Some(relay) = call.input.relay() {
        return relay.clone().conclude(call, result);
    }
    // Counted first, so that whoever has the answer also finds it in the metrics.
    match (account(call, result), reply) {
        (_, None) => {}
        ((_, Some(Ok(output))), Some(reply)) => write(call, reply, output),
        ((_, Some(Err(error))), Some(reply)) => reply.error(&error),
        ((Outcome::InputRequired, None), Some(reply)) => send_unresolved(call, reply),
        ((_, None), Some(reply)) => reply.withhold(),
    }
}

/// Logs a call's end, and gives what the client may be told of it.
pub(crate) fn judge(call: &Call, result: HandlerResult<Output>) -> (Outcome, Told) {
    match result.map_err(HandlerError::into_failure) {
        Ok(Output::Tool(it)) if it.is_error => (Outcome::ToolError, Some(Ok(Output::Tool(it)))),
        Ok(output) => (Outcome::Ok, Some(Ok(output))),
        Err(failure) => call.in_scope(|| explain(call, failure)),
    }
}

/// The same, and counts it.
pub(crate) fn account(call: &Call, result: HandlerResult<Output>) -> (Outcome, Told) {
    let (outcome, told) = judge(call, result);
    let Call { id, trace, runtime, .. } = call;
    let (id, handler) = (*id, &*call.entry.info);
    if call.input.is_for_handler() {
        let result = if let Some(Ok(Output::Tool(result))) = &told { Some(result) } else { None };
        let report =
            CallReport { id, handler, outcome, elapsed: call.started.elapsed(), result, trace };
        runtime.observers.emit(Event::CallEnded(&report));
    } else if !call.conversation.lock().is_delegated {
        runtime.observers.emit(Event::CallCounted(handler, outcome));
    }
    (outcome, told)
}

/// Decides what the client is told. Only text that was written for it gets there.
fn explain(call: &Call, failure: Failure) -> (Outcome, Told) {
    use RpcError as E;
    let (outcome, code, text) = match failure {
        Failure::Message(text) => (Outcome::ToolError, E::INTERNAL_ERROR, Some(text)),
        Failure::NotFound(text) => (Outcome::ToolError, E::RESOURCE_NOT_FOUND, Some(text)),
        Failure::Denied(text) => (Outcome::Denied, E::INVALID_PARAMS, Some(text)),
        Failure::InvalidArguments(problems) => {
            let code = call.input.uri().map_or(E::INVALID_PARAMS, |_| E::RESOURCE_NOT_FOUND);
            (Outcome::InvalidArguments, code, Some(format!("invalid arguments: {problems}")))
        }
        Failure::Internal(cause) => {
            tracing::error!(cause, "{} crashed", call.entry.info.kind);
            (Outcome::Crash, E::INTERNAL_ERROR, None)
        }
        Failure::Rehearsed => (Outcome::Crash, E::INTERNAL_ERROR, None),
        Failure::Stopped(stop @ (Stop::TimedOut | Stop::Stalled)) => {
            let stall = call.entry.tool().and_then(|tool| tool.options.stall_timeout);
            let limit = if call.input.is_for_handler() { call.entry.timeout } else { call.timeout };
            let text = match stall.filter(|_| stop == Stop::Stalled).map(format_duration) {
                Some(limit) => format!("stalled: it reported nothing for {limit}"),
                None => format!("timed out after {}", format_duration(limit)),
            };
            tracing::warn!("{text}");
            (Outcome::Timeout, E::TIMED_OUT, Some(text))
        }
        Failure::Stopped(Stop::Cancelled) => return (Outcome::Cancelled, None),
        Failure::Stopped(stop) => return (Outcome::Cancelled, Some(Err(interrupted(stop)))),
        Failure::InputRequired => return (Outcome::InputRequired, None),
        Failure::Protocol(error) => match error.code {
            E::MISSING_CAPABILITY if !call.input.revision.is_modern() => {
                (Outcome::Denied, E::INVALID_PARAMS, Some(error.message))
            }
            E::MISSING_CAPABILITY => return (Outcome::Denied, Some(Err(error))),
            E::OVERLOADED | E::RATE_LIMITED => return (Outcome::Overloaded, Some(Err(error))),
            _ => return (Outcome::ToolError, Some(Err(error))),
        },
    };
    (outcome, Some(phrase(call, code, text)))
}

pub(crate) fn tool_error(call: &Call, text: Option<String>) -> ToolResult {
    let detail = text.map(|text| format!(": {text}")).unwrap_or_default();
    ToolResult::error(format!("Error executing tool {}{detail}", call.entry.info.name))
}

fn phrase(call: &Call, code: i32, text: Option<String>) -> RpcResult<Output> {
    if call.entry.tool().is_some() {
        return Ok(Output::Tool(tool_error(call, text)));
    }
    let (name, is_missing) = (&call.entry.info.name, code == RpcError::RESOURCE_NOT_FOUND);
    let say =
        |doing| format!("Error{doing}{}", text.map(|it| format!(": {it}")).unwrap_or_default());
    let by_name = if is_missing { RpcError::INVALID_PARAMS } else { code };
    Err(match &call.input.purpose {
        Purpose::Read(uri) => {
            let message = say(format!(" reading resource {}", excerpt(uri)));
            match is_missing {
                true => RpcError::resource_not_found(call.input.revision, uri, message),
                false => RpcError::new(code, message).with_data(json!({ "uri": uri })),
            }
        }
        Purpose::Invoke => RpcError::new(by_name, say(format!(" getting prompt {name}"))),
        Purpose::Complete(_) => RpcError::new(by_name, say(format!(" completing {name}"))),
        Purpose::Rehearse | Purpose::Operation(_) => RpcError::new(code, say(String::new())),
    })
}

fn write(call: &Call, mut reply: Box<Reply>, output: Output) {
    let revision = reply.revision;
    match output {
        Output::Tool(mut result) => {
            reply.is_tool_error = result.is_error;
            let meta = result.meta.take();
            reply.result_of_type("complete", meta.as_deref(), |it| result.write(revision, it));
        }
        Output::Resource(contents) => reply.result(|result| {
            result.objects("contents", &contents, |one, members| one.write(revision, members));
            // What a person answered is not the same for the next reader.
            let was_asked = call.conversation.lock().rounds.is_some();
            let resource = call.entry.resource().filter(|_| !was_asked);
            let mut cache = resource.map(|resource| resource.cache).unwrap_or_default();
            if !call.entry.scopes.is_empty() {
                cache.scope = CacheScope::Private;
            }
            cache.write(revision, result);
        }),
        Output::Prompt(PromptResult { description, messages }) => reply.result(|result| {
            result.optional("description", description.as_ref());
            result.objects("messages", messages, |one, members| one.write(revision, members));
        }),
        Output::Completion(values) => reply.result(|result| write_completion(&values, result)),
        Output::Members(kind, json) => reply.result_of_type(kind, None, |it| it.splice(&json)),
    }
}

pub(crate) fn write_completion(values: &[String], result: &mut ObjectWriter<'_>) {
    /// The protocol's limit.
    const MOST: usize = 100;
    result.object("completion", |completion| {
        completion.value("values", &values[..values.len().min(MOST)]);
        completion.value("total", &values.len());
        completion.value("hasMore", &(values.len() > MOST));
    });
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
