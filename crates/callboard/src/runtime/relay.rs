//! Calls that run away from their client's request: in a worker process, or as a task.

use std::sync::Arc;

use callboard_protocol::{
    ClientCapabilities, Implementation, JsonObject, LogLevel, RawJson, Revision,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Arguments, Call, Input, Purpose};
use super::caller::Caller;
use super::ending::Ending;
use super::entry::Pending;
use crate::tasks::AttemptBrief;
use crate::telemetry::traces::Carrier;
use crate::{HandlerError, Progress, RawQuestion};

/// Stands in for the client of such a call.
pub(crate) trait Relay: Send + Sync {
    fn tell(&self, notice: Notice);
    fn request(self: Arc<Self>, request: Request) -> Pending<Value>;
    fn conclude(self: Arc<Self>, call: &Call, ending: Ending);
}

/// What a handler says without waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    Progress(Progress),
    Log(LogLevel, Value),
}

/// What a handler waits for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Question(RawQuestion, Origin),
    Checkpoint(String),
}

/// Where in a handler a question is asked.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// By the `#[resolve]` parameter with this name.
    Parameter(String),
    /// Before any use of a checkpoint.
    Prologue,
    Body,
}

/// All that such a call knows of its request. As a task's input, it is part of the store's format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    revision: Revision,
    arguments: Box<str>,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) client: Option<Implementation>,
    pub(crate) meta: RawJson,
    pub(crate) caller: Caller,
    /// The answers to `#[resolve]` questions that were settled before a task was made.
    pub(crate) resolved: JsonObject,
    pub(crate) attempt: Option<AttemptBrief>,
    pub(crate) trace: Carrier,
}

pub(crate) struct Relayed {
    pub(crate) brief: Brief,
    pub(crate) relay: Arc<dyn Relay>,
}

impl Brief {
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a brief is plain data")
    }

    pub(crate) fn into_input(mut self, purpose: Purpose, relay: Arc<dyn Relay>) -> Input {
        let message = std::mem::take(&mut self.arguments);
        Input {
            revision: self.revision,
            caller: self.caller.clone(),
            purpose,
            arguments: Arguments::InMessage(0..message.len()),
            message,
            relayed: Some(Box::new(Relayed { brief: self, relay })),
        }
    }
}

impl Call {
    pub(crate) fn brief(&self, arguments: &str) -> Brief {
        Brief {
            revision: self.input.revision,
            arguments: arguments.into(),
            capabilities: self.capabilities(),
            client: self.client_info(),
            meta: self.raw_meta().map_or_else(RawJson::empty_object, RawJson::copy_of),
            caller: self.caller().clone(),
            resolved: self.resolved_answers(),
            attempt: self.attempt().cloned(),
            trace: self.trace.carrier(),
        }
    }

    pub(crate) async fn request(self: &Arc<Self>, request: Request) -> Result<Value, HandlerError> {
        match (request, self.relayed()) {
            (Request::Question(question, origin), _) => self.put_raw(question, origin).await,
            (checkpoint, Some(relayed)) => {
                self.until_stopped(relayed.relay.clone().request(checkpoint)).await?
            }
            (Request::Checkpoint(_), None) => Ok(Value::Null),
        }
    }

    pub(crate) fn relayed(&self) -> Option<&Relayed> {
        self.input.relayed.as_deref()
    }
}
