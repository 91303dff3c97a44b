//! Asking the client: the user through a form or a URL, the model by sampling, or its roots.
//!
//! A legacy client gets a request and answers it. A 2026-07-28 client gets an `input_required`
//! result and calls again, which [`rounds`] turns back into a plain wait.

mod elicit;
mod legacy;
mod rounds;
mod sample;
mod seal;

use std::sync::Arc;

use callboard_protocol::{Capability, Revision, RpcError, excerpt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::permits::await_client;
use super::{Call, Demand, Origin};
use crate::outcome::{HandlerError, HandlerResult};
pub use elicit::{Answer, Form, OpenUrl};
use rounds::ask_parked;
pub(crate) use rounds::{
    Round, Rounds, malformed_response, park_if_asking, parked_call_is_gone, parse_responses,
    read_round, send_unresolved,
};
pub use sample::{Sample, SampleResult};
pub(crate) use seal::Seal;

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
    fn request(&self, revision: Revision) -> HandlerResult<Option<RawQuestion>>;

    #[doc(hidden)]
    fn read(self, answer: Value) -> HandlerResult<Self::Answer>;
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

    pub(crate) fn needs(&self) -> HandlerResult<Capability> {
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

    fn request(&self, _: Revision) -> HandlerResult<Option<RawQuestion>> {
        Ok(Some(self.clone()))
    }

    fn read(self, answer: Value) -> HandlerResult<Value> {
        Ok(answer)
    }
}

impl<Q: Question> Question for Option<Q> {
    type Answer = Option<Q::Answer>;

    fn request(&self, revision: Revision) -> HandlerResult<Option<RawQuestion>> {
        self.as_ref().map_or(Ok(None), |question| question.request(revision))
    }

    fn read(self, answer: Value) -> HandlerResult<Self::Answer> {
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

    fn request(&self, _: Revision) -> HandlerResult<Option<RawQuestion>> {
        Ok(Some(RawQuestion::new("roots/list", json!({}))))
    }

    fn read(self, answer: Value) -> HandlerResult<Vec<Root>> {
        #[derive(Deserialize)]
        struct Listed {
            roots: Vec<Root>,
        }
        parse_answer::<Listed>(answer).map(|listed| listed.roots)
    }
}

/// 32 hex digits that stand for a value, however its JSON is spelled.
pub(crate) fn digest(value: Value) -> String {
    let whole = seal::digest(value);
    format!("{:032x}", u128::from_be_bytes(std::array::from_fn(|index| whole[index])))
}

fn parse_answer<T: DeserializeOwned>(answer: Value) -> HandlerResult<T> {
    serde_json::from_value(answer).map_err(malformed_answer)
}

fn malformed_answer(error: serde_json::Error) -> HandlerError {
    let message = format!("The client's answer is malformed: {}", excerpt(&error.to_string()));
    HandlerError::protocol(RpcError::invalid_params(message))
}

/// Asks a question. One that has a `key` is a `#[resolve]` parameter's.
pub(super) async fn ask_typed<Q: Question>(
    call: &Arc<Call>,
    question: Q,
    key: Option<&str>,
) -> HandlerResult<Q::Answer> {
    let origin = match key {
        Some(key) => Origin::Parameter(key.into()),
        None if call.conversation.lock().has_used_checkpoint => Origin::Body,
        None => Origin::Prologue,
    };
    let answer = match question.request(call.input.revision)? {
        // Boxed, so that handlers pay for this future only when they ask.
        Some(raw) => Box::pin(super::workflow::ask(call, raw, origin)).await?,
        None => Value::Null,
    };
    question.read(answer)
}

pub(crate) async fn ask_raw(
    call: &Arc<Call>,
    question: RawQuestion,
    origin: Origin,
) -> HandlerResult<Value> {
    call.input.check_capabilities(&[question.needs()?])?;
    match (call.input.relay(), call.input.legacy_session(), origin) {
        (Some(relay), _, origin) => {
            await_client(call, relay.clone().request(Demand::Question(question, origin))).await?
        }
        (_, Some(session), _) => await_client(call, legacy::ask(call, session, question)).await?,
        (_, _, Origin::Parameter(key)) => {
            call.conversation.lock().rounds.get_or_insert_default().resolve(&key, question)
        }
        _ => await_client(call, ask_parked(call, question)).await?,
    }
}
