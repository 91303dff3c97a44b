//! The methods that run a handler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::{Request, meta_in, required_text};
use callboard_protocol::{RpcError, excerpt};
use serde::Deserialize;

use super::parse_params;
use crate::admission::{Charge, PAGE};
use crate::observer::Event;
use crate::outcome::{Outcome, RpcResult};
use crate::runtime::{
    Arguments, Body, Call, CompletionRequest, Entry, Extension, Input, LONGEST_URI, Purpose,
    Registry, Round, Runtime, launch, parked_call_is_gone, read_round, write_completion,
};
use crate::session::Reply;

/// A handler, and what to give it.
struct Target {
    entry: Arc<Entry>,
    purpose: Purpose,
    arguments: Arguments,
    /// In place of the handler's own.
    timeout: Option<Duration>,
}

impl Target {
    fn new(entry: Arc<Entry>, purpose: Purpose) -> Self {
        Self { entry, purpose, arguments: Arguments::None, timeout: None }
    }
}

pub(super) fn call_tool(
    runtime: &Arc<Runtime>,
    reply: Box<Reply>,
    request: &Request<'_>,
    headers: Option<&McpHeaders<'_>>,
) {
    let target = by_name(&runtime.catalog.tools, "tool", request).and_then(|mut target| {
        if let (Some(headers), Some(tool)) = (headers, target.entry.tool()) {
            headers.check_params(&tool.mirrors, request.params.arguments)?;
        }
        for extension in runtime.extensions.demanded() {
            if let Some((operation, timeout)) =
                extension.intercept(&target.entry, request, reply.revision)?
            {
                (target.purpose, target.timeout) = (Purpose::Operation(operation), Some(timeout));
            }
        }
        Ok(target)
    });
    start(runtime, reply, request, target);
}

/// Offers a method that the core does not have to the extensions.
pub(super) fn other_method(runtime: &Arc<Runtime>, reply: Box<Reply>, request: &Request<'_>) {
    let claim = |it: &dyn Extension| it.method(request, reply.revision, &reply.exchange.caller);
    let claimed = runtime.extensions.in_use().map(claim).find_map(Result::transpose);
    let claimed = claimed.unwrap_or_else(|| Err(RpcError::method_not_found(&request.method)));
    let target =
        claimed.map(|(operation, entry)| Target::new(entry, Purpose::Operation(operation)));
    start(runtime, reply, request, target);
}

pub(super) fn get_prompt(runtime: &Arc<Runtime>, reply: Box<Reply>, request: &Request<'_>) {
    start(runtime, reply, request, by_name(&runtime.catalog.prompts, "prompt", request));
}

fn by_name(registry: &Registry, kind: &str, request: &Request<'_>) -> RpcResult<Target> {
    let name = required_text("name", request.params.name)?;
    let entry = registry.get(&name).ok_or_else(|| unknown(kind, &name))?;
    let arguments = request.params.arguments.map_or(Arguments::None, |json| {
        let start = json.get().as_ptr().addr() - request.text.as_ptr().addr();
        Arguments::InMessage(start..start + json.get().len())
    });
    Ok(Target { arguments, ..Target::new(entry, Purpose::Invoke) })
}

fn unknown(kind: &str, name: &str) -> RpcError {
    RpcError::invalid_params(format!("Unknown {kind}: {}", excerpt(name)))
}

pub(super) fn read_resource(runtime: &Arc<Runtime>, reply: Box<Reply>, request: &Request<'_>) {
    let target = required_text("uri", request.params.uri).and_then(|uri| {
        check_length(&uri)?;
        let (entry, arguments) = runtime.catalog.find_resource(&uri).map_err(|why| {
            let message = format!("Unknown resource: {}{why}", excerpt(&uri));
            RpcError::resource_not_found(reply.revision, &uri, message)
        })?;
        Ok(Target { arguments, ..Target::new(entry, Purpose::Read(uri.into())) })
    });
    start(runtime, reply, request, target);
}

pub(super) fn check_length(uri: &str) -> RpcResult<()> {
    let too_long =
        || RpcError::invalid_params(format!("A URI may have at most {LONGEST_URI} bytes"));
    (uri.len() <= LONGEST_URI).then_some(()).ok_or_else(too_long)
}

#[derive(Deserialize)]
struct Complete {
    #[serde(rename = "ref")]
    reference: Reference,
    argument: Typed,
    context: Option<Filled>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize)]
struct Typed {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Filled {
    arguments: Option<HashMap<String, String>>,
}

pub(super) fn complete(runtime: &Arc<Runtime>, reply: Box<Reply>, request: &Request<'_>) {
    let catalog = &runtime.catalog;
    let find = || {
        let Complete { reference, argument, context } = parse_params(runtime, request)?;
        let entry = match &reference {
            Reference::Prompt { name } => {
                catalog.prompts.get(name).ok_or_else(|| unknown("prompt", name))
            }
            Reference::Resource { uri } => (catalog.templates.get(uri))
                .or_else(|| catalog.resources.get(uri))
                .ok_or_else(|| unknown("resource template", uri)),
        }?;
        entry.check_scopes(&reply.exchange.caller)?;
        let filled = context.and_then(|context| context.arguments).unwrap_or_default();
        Ok((entry, CompletionRequest { argument: argument.name, value: argument.value, filled }))
    };
    match find() {
        Ok((entry, typed)) if entry.completer(&typed.argument).is_none() => {
            reply.result(|result| write_completion(&choices(&entry, &typed), result));
        }
        found => {
            let target = |(entry, typed)| Target::new(entry, Purpose::Complete(Box::new(typed)));
            start(runtime, reply, request, found.map(target));
        }
    }
}

/// The values of an enum or a bool that start with what was typed.
fn choices(entry: &Entry, typed: &CompletionRequest) -> Vec<String> {
    let start = typed.value.to_lowercase();
    let shape = entry.parameters.rules.root().property(&typed.argument);
    (shape.into_iter().flat_map(|shape| shape.choices()))
        .map(|choice| choice.as_str().map_or_else(|| choice.to_string(), Into::into))
        .filter(|choice| choice.to_lowercase().starts_with(&start))
        .collect()
}

/// A handler may ask for `_meta` as a tree at any time, and cannot then be refused.
fn room_for_meta(runtime: &Runtime, request: &Request<'_>) -> RpcResult<Charge> {
    let arguments = request.params.arguments.map_or(0, |json| json.get().len());
    let meta = (request.text.len() - arguments >= PAGE).then(|| meta_in(request.text)).flatten();
    let room = meta.map(|meta| runtime.admission.room_for_tree(meta.get())).transpose();
    room.map(Option::unwrap_or_default).map_err(|it| it.about("`params._meta`"))
}

fn start(
    runtime: &Arc<Runtime>,
    mut reply: Box<Reply>,
    request: &Request<'_>,
    target: RpcResult<Target>,
) {
    let Target { entry, purpose, arguments, timeout } = match target {
        Ok(target) => target,
        Err(error) => return reply.error(&error),
    };
    reply.concerns(&entry.info);
    let (caller, session) = (reply.exchange.caller.clone(), reply.exchange.session.clone());
    if let Err(forbidden) = entry.check_scopes(&caller) {
        runtime.observers.emit(Event::CallCounted(&entry.info, Outcome::Denied));
        return reply.error(&forbidden);
    }
    let meta = match room_for_meta(runtime, request) {
        Ok(charge) => charge,
        Err(error) => return reply.error(&error),
    };
    let (revision, message) = (reply.revision, request.text.into());
    let has_rounds = revision.is_modern() && !matches!(entry.body, Body::Methods);
    let input = Input { revision, caller, session, purpose, arguments, message, relayed: None };
    let mut call = Call::new(runtime.clone(), entry, input, Some(&reply));
    call.charge.resize(request.text.len() + meta.bytes());
    call.timeout = timeout.unwrap_or(call.timeout);
    // A resource's arguments come from its URI, whatever else the message holds.
    if matches!(call.input.arguments, Arguments::InMessage(_)) {
        call.conversation.get_mut().long_text = request.params.long_text.take();
    }
    let call = Arc::new(call);
    let round = if has_rounds { read_round(&call, &request.params) } else { Ok(Round::Start) };
    match (round, &runtime.sessions.peers) {
        (Ok(Round::Start), _) => launch(call, reply),
        (Ok(Round::Resume(parked)), _) => parked.resume(reply),
        (Ok(Round::Elsewhere(holder)), Some(peers)) => {
            peers.clone().forward(holder, request.text.into(), reply);
        }
        (Ok(Round::Elsewhere(_)), None) => reply.error(&parked_call_is_gone()),
        (Err(error), _) => reply.error(&error),
    }
}
