//! A call's arguments, converted and checked, as a struct or as a tree.

use callboard_protocol::{JsonObject, Outline, tree_size};
use callboard_schema::{Cost, Path, Problems};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Call;
use crate::admission::Unread;
use crate::outcome::{HandlerError, HandlerResult};
use crate::supervision::offload;

/// Makes room to read arguments. If there is none, any `problems` say more than that does.
pub(crate) fn room_for_arguments(
    call: &Call,
    json: &str,
    cost: usize,
    problems: &Problems,
) -> HandlerResult<()> {
    call.meter.make_room(&call.runtime.admission, json.len(), cost).map_err(|unread| match unread {
        _ if problems.count() > 0 => HandlerError::invalid_arguments(problems),
        Unread::TooDense(why) => HandlerError::invalid_arguments(format!("they have {why}")),
        Unread::Refused(error) => HandlerError::protocol(error),
    })
}

pub(crate) fn arguments_as<A: DeserializeOwned>(call: &Call, json: &str) -> HandlerResult<A> {
    offload(json.len(), || {
        let checked = call.entry.parameters.rules.check(json, call.entry.conversion);
        checked.problems.into_result().map_err(HandlerError::invalid_arguments)?;
        let (Cost { kept, copied, strays }, mut problems) = (checked.cost, Problems::default());
        room_for_arguments(call, json, kept + copied.max(strays), &problems)?;
        serde_json::from_str(&checked.json).map_err(|error| {
            problems.add_rejection(&Path::Root, &error);
            HandlerError::invalid_arguments(problems)
        })
    })
}

pub(crate) fn arguments_as_tree(call: &Call, json: &str) -> HandlerResult<JsonObject> {
    let rules = &call.entry.parameters.rules;
    offload(json.len(), || {
        let mut checked = rules.check(json, call.entry.conversion);
        if checked.problems.count() > 0 && !rules.is_hand_written() {
            return Err(HandlerError::invalid_arguments(checked.problems));
        }
        room_for_arguments(call, json, tree_size(&checked.json), &checked.problems)?;

        let (mut members, mut unreadable) = (JsonObject::new(), Problems::default());
        for (key, value) in Outline::new(&checked.json).root().members() {
            let name = key.text().unwrap_or_default();
            match serde_json::from_str(value.json()) {
                Ok(value) => drop(members.insert(name.into(), value)),
                Err(_) if rules.root().property(&name).is_none() => {}
                Err(error) => unreadable.add_rejection(&Path::Key(&Path::Root, &name), &error),
            }
        }
        unreadable.into_result().map_err(HandlerError::invalid_arguments)?;

        let mut arguments = Value::Object(members);
        if checked.json.starts_with('{') {
            checked.problems = rules.judge(&arguments, checked.problems);
        }
        checked.problems.into_result().map_err(HandlerError::invalid_arguments)?;
        Ok(arguments.as_object_mut().map(std::mem::take).unwrap_or_default())
    })
}
