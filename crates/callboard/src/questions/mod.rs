//! Asking the client: the user through a form or a URL, the model by sampling, or its roots.
//!
//! A legacy client gets a request and answers it. A 2026-07-28 client gets an `input_required`
//! result and calls again, which [`rounds`] turns back into a plain wait.

pub(crate) mod elicit;
mod legacy;
pub(crate) mod rounds;
pub(crate) mod sample;
pub(crate) mod seal;

use std::sync::Arc;

use callboard_protocol::{Capability, Revision, RpcError, excerpt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::HandlerError;
use crate::runtime::call::Call;
use crate::runtime::relay::{Origin, Request};

/// Something to ask the client, with [`Context::ask`](crate::Context::ask) or `#[resolve]`:
/// a [`Form`](crate::Form), [`OpenUrl`](crate::OpenUrl), [`Sample`](crate::Sample), [`ListRoots`]
/// or [`RawQuestion`]. In an `Option`, `None` asks nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a question",
    label = "expected a `Form`, `OpenUrl`, `Sample` or `ListRoots`, or an `Option` of one"
)]
pub trait Question: Send {
    /// What the answer is read as.
    type Answer;

    #[doc(hidden)]
    fn request(&self, revision: Revision) -> Result<Option<RawQuestion>, HandlerError>;

    #[doc(hidden)]
    fn read(self, answer: Value) -> Result<Self::Answer, HandlerError>;
}

/// A request to the client as the protocol spells it, answered with the client's result as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RawQuestion {
    method: String,
    params: Value,
}

impl RawQuestion {
    /// `method` is `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub fn new(method: impl Into<String>, params: Value) -> Self {
        Self { method: method.into(), params }
    }

    pub(crate) fn set_meta(&mut self, key: &str, value: Value) {
        if let Some(params) = self.params.as_object_mut()
            && let Value::Object(meta) = params.entry("_meta").or_insert(json!({}))
        {
            meta.insert(key.into(), value);
        }
    }

    /// The same for the same words, whenever they are asked.
    pub(crate) fn digest(&self) -> [u8; 16] {
        let mut params = self.params.clone();
        params.as_object_mut().map(|params| params.shift_remove("elicitationId"));
        let whole = seal::digest(json!([self.method, params]));
        std::array::from_fn(|index| whole[index])
    }

    pub(crate) fn needs(&self) -> Result<Capability, HandlerError> {
        Ok(match self.method.as_str() {
            "elicitation/create" if self.params["mode"] == "url" => Capability::UrlElicitation,
            "elicitation/create" => Capability::Elicitation,
            "sampling/createMessage" if self.params["tools"].is_array() => {
                Capability::SamplingTools
            }
            "sampling/createMessage" => Capability::Sampling,
            "roots/list" => Capability::Roots,
            other => {
                return Err(HandlerError::internal(format!("a client cannot be asked {other}")));
            }
        })
    }
}

impl Question for RawQuestion {
    type Answer = Value;

    fn request(&self, _: Revision) -> Result<Option<RawQuestion>, HandlerError> {
        Ok(Some(self.clone()))
    }

    fn read(self, answer: Value) -> Result<Value, HandlerError> {
        Ok(answer)
    }
}

impl<Q: Question> Question for Option<Q> {
    type Answer = Option<Q::Answer>;

    fn request(&self, revision: Revision) -> Result<Option<RawQuestion>, HandlerError> {
        self.as_ref().map_or(Ok(None), |question| question.request(revision))
    }

    fn read(self, answer: Value) -> Result<Self::Answer, HandlerError> {
        self.map(|question| question.read(answer)).transpose()
    }
}

/// Asks for the folders that the client lets the server work in.
#[derive(Clone, Copy, Debug)]
pub struct ListRoots;

/// A folder that the client lets the server work in.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Root {
    /// Its `file:` URI.
    pub uri: String,
    /// The name that the user knows it by.
    pub name: Option<String>,
}

impl Question for ListRoots {
    type Answer = Vec<Root>;

    fn request(&self, _: Revision) -> Result<Option<RawQuestion>, HandlerError> {
        Ok(Some(RawQuestion::new("roots/list", json!({}))))
    }

    fn read(self, answer: Value) -> Result<Vec<Root>, HandlerError> {
        #[derive(Deserialize)]
        struct Listed {
            roots: Vec<Root>,
        }
        parse_answer::<Listed>(answer).map(|listed| listed.roots)
    }
}

fn parse_answer<T: DeserializeOwned>(answer: Value) -> Result<T, HandlerError> {
    serde_json::from_value(answer).map_err(malformed_answer)
}

fn malformed_answer(error: serde_json::Error) -> HandlerError {
    let message = format!("The client's answer is malformed: {}", excerpt(&error.to_string()));
    HandlerError::protocol(RpcError::invalid_params(message))
}

impl Call {
    pub(crate) fn check_capabilities(&self, needed: &[Capability]) -> Result<(), HandlerError> {
        if needed.is_empty() {
            return Ok(());
        }
        let declared = self.capabilities();
        let missing: Vec<_> = needed.iter().copied().filter(|one| !declared.has(*one)).collect();
        match missing[..] {
            [] => Ok(()),
            _ => Err(HandlerError::protocol(RpcError::missing_capabilities(&missing))),
        }
    }

    /// Asks a question. One that has a `key` is a `#[resolve]` parameter's.
    pub(crate) async fn put<Q: Question>(
        self: &Arc<Self>,
        question: Q,
        key: Option<&str>,
    ) -> Result<Q::Answer, HandlerError> {
        let origin = match key {
            Some(key) => Origin::Parameter(key.into()),
            None if self.state.lock().has_used_checkpoint => Origin::Body,
            None => Origin::Prologue,
        };
        let answer = match question.request(self.input.revision)? {
            // Boxed, so that handlers pay for this future only when they ask.
            Some(raw) => Box::pin(self.put_raw(raw, origin)).await?,
            None => Value::Null,
        };
        question.read(answer)
    }

    pub(crate) async fn put_raw(
        self: &Arc<Self>,
        question: RawQuestion,
        origin: Origin,
    ) -> Result<Value, HandlerError> {
        self.check_capabilities(&[question.needs()?])?;
        if let Some(relayed) = self.relayed() {
            let request = Request::Question(question, origin);
            return self.awaiting_client(relayed.relay.clone().request(request)).await?;
        }
        match (self.legacy_session(), origin) {
            (Some(session), _) => {
                self.awaiting_client(legacy::ask(self, session, question)).await?
            }
            (None, Origin::Parameter(key)) => self.resolve(&key, question),
            (None, _) => self.awaiting_client(self.ask_parked(question)).await?,
        }
    }
}
