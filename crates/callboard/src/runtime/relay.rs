//! Calls that run away from their client's request: in a worker process, or as a task.

use std::sync::Arc;

use callboard_protocol::{ClientCapabilities, Implementation, JsonObject, LogLevel, Revision};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Arguments, Call, Input, Purpose};
use super::ending::Ending;
use super::entry::Pending;
use crate::{HandlerError, Progress, RawQuestion};

/// Stands in for the client of such a call.
pub(crate) trait Relay: Send + Sync {
    fn tell(&self, notice: Notice);
    fn request(self: Arc<Self>, request: Request) -> Pending<Value>;
    fn conclude(self: Arc<Self>, call: &Call, ending: Ending);
}

/// What a handler says without waiting.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    Progress(Progress),
    Log(LogLevel, Value),
}

/// What a handler waits for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// With the name of its `#[resolve]` parameter, if it has one.
    Question(RawQuestion, Option<String>),
}

/// All that such a call knows of its request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    revision: Revision,
    arguments: Box<str>,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) client: Option<Implementation>,
    pub(crate) meta: JsonObject,
}

pub(crate) struct Relayed {
    pub(crate) brief: Brief,
    pub(crate) relay: Arc<dyn Relay>,
}

impl Brief {
    pub(crate) fn into_input(mut self, purpose: Purpose, relay: Arc<dyn Relay>) -> Input {
        let message = std::mem::take(&mut self.arguments);
        Input {
            revision: self.revision,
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
            meta: self.whole_meta(),
        }
    }

    /// Does for a worker what its handler asked for.
    pub(crate) async fn request(self: &Arc<Self>, request: Request) -> Result<Value, HandlerError> {
        match request {
            Request::Question(question, key) => self.put_raw(question, key.as_deref()).await,
        }
    }

    pub(crate) fn relayed(&self) -> Option<&Relayed> {
        self.input.relayed.as_deref()
    }
}
