//! The methods that run a handler.

use std::collections::HashMap;
use std::sync::Arc;

use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::{Request, meta_in, required_text};
use callboard_protocol::{JsonObject, RpcError, excerpt};
use serde::Deserialize;
use serde_json::Value;

use crate::CompletionRequest;
use crate::questions::rounds::Round;
use crate::replicas::tunnel;
use crate::runtime::budget::{Charge, PAGE};
use crate::runtime::call::{Arguments, Call, Input, Purpose};
use crate::runtime::catalog::Shelf;
use crate::runtime::entry::Entry;
use crate::runtime::reply::Reply;
use crate::runtime::{Runtime, execution};
use crate::tasks::handles::time_to_wait;
use crate::tasks::methods::Method;
use crate::tasks::submit::Form;
use crate::telemetry::metrics::Outcome;

/// What web servers allow in a request line. It also bounds the cost of trying every template.
const LONGEST_URI: usize = 16 << 10;

/// A handler, and what to give it.
struct Target {
    entry: Arc<Entry>,
    purpose: Purpose,
    arguments: Arguments,
}

pub(super) fn call_tool(
    runtime: &Arc<Runtime>,
    reply: Reply,
    request: &Request<'_>,
    headers: Option<&McpHeaders<'_>>,
) {
    let target = by_name(&runtime.catalog.tools, "tool", request).and_then(|mut target| {
        if let (Some(headers), Some(tool)) = (headers, target.entry.tool()) {
            headers.check_params(&tool.mirrors, request.params.arguments)?;
        }
        if let Some(form) = Form::of(runtime, &target.entry, request, reply.revision)? {
            target.purpose = Purpose::Submit(form);
        }
        Ok(target)
    });
    start(runtime, reply, request, target);
}

pub(super) fn about_tasks(runtime: &Arc<Runtime>, reply: Reply, request: &Request<'_>) {
    let target =
        Method::parse(request, reply.revision, &reply.exchange.caller).map(|method| Target {
            entry: runtime.task_methods[method.lane() as usize].clone(),
            purpose: Purpose::Tasks(Box::new(method)),
            arguments: Arguments::None,
        });
    start(runtime, reply, request, target);
}

pub(super) fn get_prompt(runtime: &Arc<Runtime>, reply: Reply, request: &Request<'_>) {
    start(runtime, reply, request, by_name(&runtime.catalog.prompts, "prompt", request));
}

fn by_name(shelf: &Shelf, kind: &str, request: &Request<'_>) -> Result<Target, RpcError> {
    let name = required_text("name", request.params.name)?;
    let entry = shelf.get(&name).ok_or_else(|| unknown(kind, &name))?;
    let arguments = request.params.arguments.map_or(Arguments::None, |json| {
        let start = json.get().as_ptr().addr() - request.text.as_ptr().addr();
        Arguments::InMessage(start..start + json.get().len())
    });
    Ok(Target { entry, purpose: Purpose::Invoke, arguments })
}

fn unknown(kind: &str, name: &str) -> RpcError {
    RpcError::invalid_params(format!("Unknown {kind}: {}", excerpt(name)))
}

pub(super) fn read_resource(runtime: &Arc<Runtime>, reply: Reply, request: &Request<'_>) {
    let target = required_text("uri", request.params.uri).and_then(|uri| {
        check_length(&uri)?;
        let (entry, arguments) = find_resource(runtime, &uri).map_err(|why| {
            let message = format!("Unknown resource: {}{why}", excerpt(&uri));
            RpcError::resource_not_found(reply.revision, &uri, message)
        })?;
        Ok(Target { entry, purpose: Purpose::Read(uri.into()), arguments })
    });
    start(runtime, reply, request, target);
}

pub(super) fn check_length(uri: &str) -> Result<(), RpcError> {
    let too_long =
        || RpcError::invalid_params(format!("A URI may have at most {LONGEST_URI} bytes"));
    (uri.len() <= LONGEST_URI).then_some(()).ok_or_else(too_long)
}

pub(crate) fn find_resource(
    runtime: &Runtime,
    uri: &str,
) -> Result<(Arc<Entry>, Arguments), &'static str> {
    if uri.len() > LONGEST_URI {
        return Err("");
    }
    if let Some(entry) = runtime.catalog.resources.get(uri) {
        return Ok((entry, Arguments::None));
    }
    for entry in &runtime.catalog.templates.listing().entries {
        let Some(resource) = entry.resource() else { continue };
        let Some(values) = resource.template.as_ref().and_then(|it| it.matches(uri)) else {
            continue;
        };
        if !resource.allows_any_path && values.iter().any(|(_, value)| leaves_its_folder(value)) {
            return Err(" (a variable may not be an absolute path or contain `..`)");
        }
        let values = values.into_iter().map(|(name, value)| (name.to_owned(), value.into()));
        return Ok((
            entry.clone(),
            Arguments::Made(Value::Object(values.collect::<JsonObject>()).to_string().into()),
        ));
    }
    runtime.catalog.fallback.lock().clone().map(|entry| (entry, Arguments::None)).ok_or("")
}

/// Whether joining this to a folder, on any system, could name a file outside it.
fn leaves_its_folder(value: &str) -> bool {
    let has_drive = matches!(value.as_bytes(), [letter, b':', rest @ ..]
        if letter.is_ascii_alphabetic() && (cfg!(windows) || matches!(rest, [b'/' | b'\\', ..])));
    has_drive
        || value.starts_with(['/', '\\'])
        || value.contains('\0')
        || value.split(['/', '\\']).any(|segment| segment == "..")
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

pub(super) fn complete(runtime: &Arc<Runtime>, reply: Reply, request: &Request<'_>) {
    let catalog = &runtime.catalog;
    let target = super::parse_params(runtime, request).and_then(
        |Complete { reference, argument, context }| {
            let entry = match &reference {
                Reference::Prompt { name } => {
                    catalog.prompts.get(name).ok_or_else(|| unknown("prompt", name))
                }
                Reference::Resource { uri } => (catalog.templates.get(uri))
                    .or_else(|| catalog.resources.get(uri))
                    .ok_or_else(|| unknown("resource template", uri)),
            }?;
            reply.exchange.caller.check_scopes(&entry)?;
            let filled = context.and_then(|context| context.arguments).unwrap_or_default();
            Ok((
                entry,
                CompletionRequest { argument: argument.name, value: argument.value, filled },
            ))
        },
    );
    match target {
        Ok((entry, typed)) if entry.completer(&typed.argument).is_none() => {
            reply.completion(runtime, &choices(&entry, &typed));
        }
        other => {
            let target = other.map(|(entry, typed)| Target {
                entry,
                purpose: Purpose::Complete(Box::new(typed)),
                arguments: Arguments::None,
            });
            start(runtime, reply, request, target);
        }
    }
}

/// The values of an enum or a bool that start with what was typed.
fn choices(entry: &Entry, typed: &CompletionRequest) -> Vec<String> {
    let start = typed.value.to_lowercase();
    let shape = entry.rules.root().property(&typed.argument);
    (shape.into_iter().flat_map(|shape| shape.choices()))
        .map(|choice| choice.as_str().map_or_else(|| choice.to_string(), Into::into))
        .filter(|choice| choice.to_lowercase().starts_with(&start))
        .collect()
}

/// A handler may ask for `_meta` as a tree at any time, and cannot then be refused.
fn room_for_meta(runtime: &Runtime, request: &Request<'_>) -> Result<Charge, RpcError> {
    let arguments = request.params.arguments.map_or(0, |json| json.get().len());
    let meta = (request.text.len() - arguments >= PAGE).then(|| meta_in(request.text)).flatten();
    let room = meta.map(|meta| runtime.room_for_tree(meta.get())).transpose();
    room.map(Option::unwrap_or_default).map_err(|it| it.about("`params._meta`"))
}

fn start(
    runtime: &Arc<Runtime>,
    mut reply: Reply,
    request: &Request<'_>,
    target: Result<Target, RpcError>,
) {
    let Target { entry, purpose, arguments } = match target {
        Ok(target) => target,
        Err(error) => return reply.error(&error),
    };
    reply.observed.concerns(&entry);
    let caller = reply.exchange.caller.clone();
    if let Err(forbidden) = caller.check_scopes(&entry) {
        entry.tool().inspect(|tool| tool.metrics.count(Outcome::Denied));
        return reply.error(&forbidden);
    }
    let meta = match room_for_meta(runtime, request) {
        Ok(charge) => charge,
        Err(error) => return reply.error(&error),
    };
    let revision = reply.revision;
    let input =
        Input { revision, caller, purpose, arguments, message: request.text.into(), relayed: None };
    let mut call = Call::new(
        runtime.clone(),
        entry,
        reply.exchange.session.clone(),
        input,
        Some(&reply.observed),
    )
    .also_holding(meta);
    // A resource's arguments come from its URI, whatever else the message holds.
    if matches!(call.input.arguments, Arguments::InMessage(_)) {
        call.state.get_mut().long_text = request.params.long_text.take();
    }
    if call.is_submission() {
        call = call.with_time_left(time_to_wait(&runtime.settings));
    }
    let (has_rounds, call) = (revision.is_modern() && !call.is_about_tasks(), Arc::new(call));
    match if has_rounds { call.read_round(&request.params) } else { Ok(Round::Start) } {
        Ok(Round::Start) => execution::launch(call, reply),
        Ok(Round::Resume(parked)) => parked.resume(reply),
        Ok(Round::Elsewhere(holder)) => {
            tunnel::forward(runtime, holder, request.text.into(), reply)
        }
        Err(error) => reply.error(&error),
    }
}
