//! A task's key: a caller who repeats one joins the task that has it.

use callboard_protocol::{JsonObject, RpcError};
use serde_json::{Value, json};

use super::ledger::Ledger;
use crate::outcome::{HandlerError, HandlerResult, RpcResult};
use crate::runtime::{Call, Invocation, Tool, arguments_as_tree, digest};
use crate::storage::NAMED;

pub(super) struct Key {
    /// Of the server, the caller, the tool and the key's arguments.
    pub(super) digest: String,
    /// A digest of all the arguments.
    arguments: String,
}

pub(super) fn check_names(Tool { body, .. }: &Tool) -> Result<(), String> {
    let properties = &body.definition.input_schema["properties"];
    match body.options.key.iter().find(|name| properties.get(name).is_none()) {
        Some(name) => Err(format!("its `key` is {name:?}, which is not one of its arguments")),
        None => Ok(()),
    }
}

/// Arguments as the handler would get them, so that two spellings of them are equal.
fn as_meant(call: &Call, json: &str) -> HandlerResult<JsonObject> {
    let mut given = arguments_as_tree(call, json)?;
    let schema = call.entry.tool().map(|tool| &tool.definition.input_schema);
    let Some(properties) = schema.and_then(|it| it["properties"].as_object()) else {
        return Ok(given);
    };
    if !call.entry.parameters.rules.is_hand_written() {
        given.retain(|name, _| properties.contains_key(name));
    }
    for (name, property) in properties {
        let value = given.entry(name).or_insert(Value::Null);
        if value.is_null() {
            *value = property["default"].clone();
        }
    }
    Ok(given)
}

impl Key {
    /// `None` if the tool has no key, or the call leaves all of it out.
    pub(super) fn of(call: &Call) -> HandlerResult<Option<Self>> {
        let names = call.entry.tool().map_or(&[][..], |tool| &tool.options.key);
        if names.is_empty() {
            return Ok(None);
        }
        let arguments = as_meant(call, call.input.arguments())?;
        let key: Vec<_> =
            names.iter().map(|name| arguments.get(name).filter(|it| !it.is_null())).collect();
        if key.iter().all(Option::is_none) {
            return Ok(None);
        }
        let server = &call.runtime.responder.implementation.name;
        let key = digest(json!([server, call.input.caller.key(), call.entry.info.name, key]));
        Ok(Some(Self { digest: key, arguments: digest(arguments.into()) }))
    }

    /// The id of the task that has this key, if one does.
    pub(super) async fn holder(
        &self,
        ledger: &Ledger,
        call: &Call,
    ) -> HandlerResult<Option<String>> {
        let (storage, home) = (&ledger.storage, ledger.storage.home().filter(|it| *it != NAMED));
        let found: RpcResult<_> =
            storage.store.keyed(&self.digest, home).await.map_err(|it| storage.refuse(it));
        let Some((id, input)) = found.map_err(HandlerError::protocol)? else { return Ok(None) };
        let unreadable = |_| {
            HandlerError::protocol(RpcError::internal("The task's stored input cannot be read"))
        };
        let earlier: Invocation = serde_json::from_str(&input).map_err(unreadable)?;
        if as_meant(call, &earlier.arguments).is_ok_and(|it| digest(it.into()) == self.arguments) {
            return Ok(Some(id));
        }
        let names =
            call.entry.tool().map(|tool| tool.options.key.join("` and `")).unwrap_or_default();
        Err(HandlerError::new(format!(
            "a task with this `{names}` already exists, and has other arguments. Repeat its arguments to join it"
        )))
    }
}
