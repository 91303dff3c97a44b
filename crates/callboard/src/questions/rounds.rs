//! Asking a 2026-07-28 client, which answers by calling again.
//!
//! A `#[resolve]` question ends the call, and the answers so far travel in `requestState`.
//! A question from a handler's body parks the call, and `requestState` says where it waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::incoming::Params;
use callboard_protocol::{JsonObject, RpcError, excerpt, tree_size};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use super::RawQuestion;
use super::seal::digest;
use crate::HandlerError;
use crate::authoring::error::Failure;
use crate::runtime::budget::Charge;
use crate::runtime::call::{Call, Purpose};
use crate::runtime::ending::Stop;
use crate::runtime::reading::unhurried;
use crate::runtime::reply::Reply;
use crate::telemetry::metrics::Outcome;

/// Time for a person to read a form, look something up and fill it in.
const RESOLVE_WITHIN: Duration = Duration::from_secs(30 * 60);

const LARGEST_BOUND_BY_MEANING: usize = 4 << 20;

/// A call's questions.
#[derive(Default)]
pub(crate) struct Asking {
    pub(super) legacy_questions: usize,
    /// The `inputResponses` of the request that started the call.
    offered: JsonObject,
    resolved: BTreeMap<String, Resolved>,
    unresolved: Vec<(String, RawQuestion)>,
    waiting: Vec<Waiting>,
    /// Counts questions and parkings, so that no key and no state is good twice.
    serial: u64,
    /// The serial number of the parking, while the call is parked.
    parked: Option<u64>,
    _charge: Charge,
}

#[derive(Clone, Serialize, Deserialize)]
struct Resolved {
    /// A digest of the question. An answer to other words is no answer.
    asked: [u8; 16],
    answer: Option<Value>,
}

struct Waiting {
    key: String,
    question: RawQuestion,
    answer: oneshot::Sender<Value>,
}

#[derive(Serialize, Deserialize)]
enum RequestState {
    Resolving(BTreeMap<String, Resolved>),
    Parked { holder: String, call: u64, serial: u64 },
}

/// What a request with answers turns out to be.
pub(crate) enum Round {
    /// A call to start, which now holds the answers.
    Start,
    Resume(Resumption),
    /// The call is parked on the replica with this name.
    Elsewhere(String),
}

pub(crate) struct Resumption {
    call: Arc<Call>,
    serial: u64,
    answers: JsonObject,
}

impl Call {
    /// Reads the `inputResponses` and `requestState` of the request that this call was made from.
    pub(crate) fn read_round(&self, params: &Params<'_>) -> Result<Round, RpcError> {
        if params.input_responses.or(params.request_state).is_none() {
            return Ok(Round::Start);
        }
        let json = params.input_responses.map_or("{}", |answers| answers.get());
        let answers = self.parse_responses(json)?;
        let state = params.request_state.map(|state| {
            let sealed = state.text().unwrap_or_default();
            self.runtime.seal().open(&sealed, &self.binding())
        });
        let resolved = match state.transpose()? {
            None => BTreeMap::new(),
            Some(RequestState::Resolving(resolved)) => resolved,
            // Only a replica has the key to open another process's state.
            Some(RequestState::Parked { holder, .. })
                if holder != self.runtime.storage.member() =>
            {
                return Ok(Round::Elsewhere(holder));
            }
            Some(RequestState::Parked { call, serial, .. }) => {
                let call = self.runtime.waiting.get(&call).ok_or_else(parked_call_is_gone)?.clone();
                return Ok(Round::Resume(Resumption { call, serial, answers }));
            }
        };
        let _charge = Charge::of(params.request_state.map_or(0, |state| state.get().len()));
        let asking = Asking { offered: answers, resolved, _charge, ..Asking::default() };
        self.state.lock().asking = Some(Box::new(asking));
        Ok(Round::Start)
    }

    /// What a `requestState` is good for: this request, with these arguments, from this caller.
    fn binding(&self) -> [u8; 32] {
        let target = match &self.input.purpose {
            Purpose::Read(uri) => uri,
            _ => &self.entry.name,
        };
        let text = self.input.arguments();
        // Arguments too large for a tree have to be sent again letter for letter.
        let tree = unhurried(text.len(), || tree_size(text)) <= LARGEST_BOUND_BY_MEANING;
        let arguments = tree.then(|| serde_json::from_str(text).ok()).flatten();
        let arguments = arguments.unwrap_or_else(|| Value::from(text));
        let parts = [
            self.entry.kind().into(),
            target.as_str().into(),
            arguments,
            self.caller().key().into(),
        ];
        unhurried(text.len(), || digest(Value::Array(parts.into())))
    }

    /// Reads `params.inputResponses`.
    pub(crate) fn parse_responses(&self, json: &str) -> Result<JsonObject, RpcError> {
        let what = "`params.inputResponses`";
        let answers = self.parse(json).map_err(|unread| unread.about(what))?;
        answers.map_err(|_| RpcError::invalid_params(format!("{what} must be an object")))
    }

    pub(crate) fn resolved_answers(&self) -> JsonObject {
        let state = self.state.lock();
        let resolved = state.asking.iter().flat_map(|asking| &asking.resolved);
        resolved.filter_map(|(key, it)| Some((key.clone(), it.answer.clone()?))).collect()
    }

    pub(super) fn resolve(&self, key: &str, question: RawQuestion) -> Result<Value, HandlerError> {
        let asked = question.digest();
        let mut state = self.state.lock();
        let asking = state.asking.get_or_insert_default();
        let offered = asking.offered.shift_remove(key).filter(|answer| !answer.is_null());
        let answer = match asking.resolved.remove(key) {
            Some(earlier) if earlier.asked != asked => None,
            Some(earlier) => earlier.answer.or(offered),
            None => offered,
        };
        asking.resolved.insert(key.into(), Resolved { asked, answer: answer.clone() });
        answer.ok_or_else(|| {
            asking.unresolved.push((key.into(), question));
            Failure::InputRequired.into()
        })
    }

    /// Answers with the `#[resolve]` questions that are open.
    pub(crate) fn send_unresolved(&self, reply: Reply) {
        let asking = self.state.lock().asking.take().unwrap_or_default();
        let state = RequestState::Resolving(asking.resolved);
        self.send_questions(reply, asking.unresolved, &state, RESOLVE_WITHIN);
    }

    pub(super) async fn ask_parked(&self, question: RawQuestion) -> Result<Value, HandlerError> {
        let (sender, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let asking = state.asking.get_or_insert_default();
            asking.serial += 1;
            let key = format!("question_{}", asking.serial);
            asking.waiting.push(Waiting { key, question, answer: sender });
        }
        self.attention.notify_one();
        Ok(answer.await.map_err(|_| Stop::Cancelled)?)
    }

    /// Answers the current request with the questions that the handler is waiting on, if any.
    /// The Execution actor does this, so that questions asked together travel together.
    pub(crate) fn park_if_asking(&self) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let Some(asking) = &mut state.asking else { return };
        asking.waiting.retain(|waiting| !waiting.answer.is_closed());
        let Some(reply) = state.reply.take_if(|_| !asking.waiting.is_empty()) else { return };
        asking.serial += 1;
        asking.parked = Some(asking.serial);
        let parked = RequestState::Parked {
            holder: self.runtime.storage.member().into(),
            call: self.id,
            serial: asking.serial,
        };
        let questions =
            asking.waiting.iter().map(|it| (it.key.clone(), it.question.clone())).collect();
        drop(guard);
        self.entry.tool().inspect(|tool| tool.metrics.count(Outcome::InputRequired));
        self.send_questions(reply, questions, &parked, self.time_left());
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.state.lock().asking.as_ref().is_some_and(|asking| asking.parked.is_some())
    }

    /// Whether the call cannot go on until its client says something.
    pub(crate) fn awaits_client(&self) -> bool {
        let state = self.state.lock();
        (state.asking.as_ref()).is_some_and(|it| it.parked.is_some() || it.legacy_questions > 0)
    }

    fn send_questions(
        &self,
        reply: Reply,
        questions: Vec<(String, RawQuestion)>,
        state: &RequestState,
        lifetime: Duration,
    ) {
        let sealed = self.runtime.seal().close(state, &self.binding(), lifetime);
        let questions: BTreeMap<_, _> = questions.into_iter().collect();
        reply.result_of_type(&self.runtime, "input_required", None, |result| {
            result.value("inputRequests", &questions);
            result.value("requestState", &sealed);
        });
    }
}

impl Resumption {
    /// Gives the parked call its answers, and `reply` to answer on.
    pub(crate) fn resume(mut self, mut reply: Reply) {
        reply.allow_cancel(Arc::downgrade(&self.call) as _);
        let mut guard = self.call.state.lock();
        let state = &mut *guard;
        let is_here = |asking: &&mut Box<Asking>| asking.parked == Some(self.serial);
        let Some(asking) = state.asking.as_mut().filter(is_here).filter(|_| !state.is_concluded)
        else {
            drop(guard);
            return reply.error(&parked_call_is_gone());
        };
        // A malformed answer leaves the call parked, for the client to try again.
        let is_malformed = |key: &&String| self.answers.get(*key).is_some_and(|it| !it.is_object());
        if let Some(key) = asking.waiting.iter().map(|waiting| &waiting.key).find(is_malformed) {
            let error = malformed_response(key);
            drop(guard);
            return reply.error(&error);
        }
        for waiting in std::mem::take(&mut asking.waiting) {
            match self.answers.shift_remove(&waiting.key) {
                Some(answer) => drop(waiting.answer.send(answer)),
                None => asking.waiting.push(waiting),
            }
        }
        asking.parked = None;
        state.reply = Some(reply);
        drop(guard);
        self.call.attention.notify_one();
    }
}

pub(crate) fn malformed_response(key: &str) -> RpcError {
    RpcError::invalid_params(format!("`inputResponses.{}` must be an object", excerpt(key)))
}

pub(crate) fn parked_call_is_gone() -> RpcError {
    RpcError::invalid_params(
        "The call that asked this is no longer waiting: it was already answered, timed out, or its \
         server stopped. It was not run again.",
    )
}
