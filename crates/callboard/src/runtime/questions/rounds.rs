//! Asking a 2026-07-28 client, which answers by calling again.
//!
//! A `#[resolve]` question ends the call, and the answers so far travel in `requestState`.
//! A question from a handler's body parks the call, and `requestState` says where it waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::incoming::Params;
use callboard_protocol::{JsonObject, Raw, RpcError, excerpt, tree_size};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use super::RawQuestion;
use super::seal::digest;
use crate::admission::Charge;
use crate::observer::Event;
use crate::outcome::{Failure, HandlerResult, Outcome, RpcResult, Stop};
use crate::runtime::Call;
use crate::runtime::call::Conversation;
use crate::session::Reply;
use crate::supervision::offload;

/// Time for a person to read a form, look something up and fill it in.
const RESOLVE_WITHIN: Duration = Duration::from_secs(30 * 60);

const LARGEST_BOUND_BY_MEANING: usize = 4 << 20;

/// A call's questions.
#[derive(Default)]
pub(crate) struct Rounds {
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

impl Rounds {
    /// The answers that its `#[resolve]` questions have had.
    pub(crate) fn answers(&self) -> JsonObject {
        self.resolved
            .iter()
            .filter_map(|(key, it)| Some((key.clone(), it.answer.clone()?)))
            .collect()
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.parked.is_some()
    }

    pub(super) fn resolve(&mut self, key: &str, question: RawQuestion) -> HandlerResult<Value> {
        let asked = question.digest();
        let offered = self.offered.shift_remove(key).filter(|answer| !answer.is_null());
        let answer = match self.resolved.remove(key) {
            Some(earlier) if earlier.asked != asked => None,
            Some(earlier) => earlier.answer.or(offered),
            None => offered,
        };
        self.resolved.insert(key.into(), Resolved { asked, answer: answer.clone() });
        answer.ok_or_else(|| {
            self.unresolved.push((key.into(), question));
            Failure::InputRequired.into()
        })
    }
}

/// Reads the `inputResponses` and `requestState` of the request that a call was made from.
pub(crate) fn read_round(call: &Call, params: &Params<'_>) -> RpcResult<Round> {
    if params.input_responses.or(params.request_state).is_none() {
        return Ok(Round::Start);
    }
    let json = params.input_responses.map_or("{}", |answers| answers.get());
    let (answers, calls) = (parse_responses(call, json)?, &call.runtime.calls);
    let open =
        |state: Raw<'_>| calls.seal().open(&state.text().unwrap_or_default(), &binding(call));
    let resolved = match params.request_state.map(open).transpose()? {
        None => BTreeMap::new(),
        Some(RequestState::Resolving(resolved)) => resolved,
        // Only a replica has the key to open another process's state.
        Some(RequestState::Parked { holder, .. }) if holder != own_name(call) => {
            return Ok(Round::Elsewhere(holder));
        }
        Some(RequestState::Parked { call, serial, .. }) => {
            let call = calls.get(call).ok_or_else(parked_call_is_gone)?;
            return Ok(Round::Resume(Resumption { call, serial, answers }));
        }
    };
    let _charge = Charge::of(params.request_state.map_or(0, |state| state.get().len()));
    let rounds = Rounds { offered: answers, resolved, _charge, ..Rounds::default() };
    call.conversation.lock().rounds = Some(Box::new(rounds));
    Ok(Round::Start)
}

fn own_name(call: &Call) -> &str {
    call.runtime.sessions.peers.as_ref().map_or("", |peers| peers.own_name())
}

/// What a `requestState` is good for: this request, with these arguments, from this caller.
fn binding(call: &Call) -> [u8; 32] {
    let (info, input, text) = (&call.entry.info, &call.input, call.input.arguments());
    // Arguments too large for a tree have to be sent again letter for letter.
    let tree = offload(text.len(), || tree_size(text)) <= LARGEST_BOUND_BY_MEANING;
    let arguments = tree.then(|| serde_json::from_str(text).ok()).flatten();
    let arguments = arguments.unwrap_or_else(|| Value::from(text));
    let target = input.uri().unwrap_or(&info.name);
    let parts = [info.kind.into(), target.into(), arguments, input.caller.key().into()];
    offload(text.len(), || digest(Value::Array(parts.into())))
}

/// Reads `params.inputResponses`.
pub(crate) fn parse_responses(call: &Call, json: &str) -> RpcResult<JsonObject> {
    let what = "`params.inputResponses`";
    let answers = call.parse(json).map_err(|unread| unread.about(what))?;
    answers.map_err(|_| RpcError::invalid_params(format!("{what} must be an object")))
}

/// Answers with the `#[resolve]` questions that are open.
pub(crate) fn send_unresolved(call: &Call, reply: Box<Reply>) {
    let rounds = call.conversation.lock().rounds.take().unwrap_or_default();
    let state = RequestState::Resolving(rounds.resolved);
    send_questions(call, reply, rounds.unresolved, &state, RESOLVE_WITHIN);
}

pub(super) async fn ask_parked(call: &Call, question: RawQuestion) -> HandlerResult<Value> {
    let (sender, answer) = oneshot::channel();
    {
        let mut conversation = call.conversation.lock();
        let rounds = conversation.rounds.get_or_insert_default();
        rounds.serial += 1;
        let key = format!("question_{}", rounds.serial);
        rounds.waiting.push(Waiting { key, question, answer: sender });
    }
    call.signals.attention.notify_one();
    Ok(answer.await.map_err(|_| Stop::Cancelled)?)
}

/// Answers the current request with the questions that the handler is waiting on, if any.
/// The Execution actor does this, so that questions asked together travel together.
pub(crate) fn park_if_asking(call: &Call) {
    let mut guard = call.conversation.lock();
    let Conversation { rounds: Some(rounds), reply, .. } = &mut *guard else { return };
    rounds.waiting.retain(|waiting| !waiting.answer.is_closed());
    let Some(reply) = reply.take_if(|_| !rounds.waiting.is_empty()) else { return };
    rounds.serial += 1;
    let serial = *rounds.parked.insert(rounds.serial);
    let questions = rounds.waiting.iter().map(|it| (it.key.clone(), it.question.clone())).collect();
    drop(guard);
    let parked = RequestState::Parked { holder: own_name(call).into(), call: call.id, serial };
    call.runtime.observers.emit(Event::CallCounted(&call.entry.info, Outcome::InputRequired));
    send_questions(call, reply, questions, &parked, call.time_left());
}

fn send_questions(
    call: &Call,
    reply: Box<Reply>,
    questions: Vec<(String, RawQuestion)>,
    state: &RequestState,
    lifetime: Duration,
) {
    let sealed = call.runtime.calls.seal().close(state, &binding(call), lifetime);
    let questions: BTreeMap<_, _> = questions.into_iter().collect();
    reply.result_of_type("input_required", None, |result| {
        result.value("inputRequests", &questions);
        result.value("requestState", &sealed);
    });
}

impl Resumption {
    /// Gives the parked call its answers, and `reply` to answer on.
    pub(crate) fn resume(mut self, mut reply: Box<Reply>) {
        reply.allow_cancel(Arc::downgrade(&self.call) as _);
        let mut guard = self.call.conversation.lock();
        let state = &mut *guard;
        let is_here = |asking: &&mut Box<Rounds>| asking.parked == Some(self.serial);
        let Some(asking) = state.rounds.as_mut().filter(is_here).filter(|_| !state.is_concluded)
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
        self.call.signals.attention.notify_one();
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
