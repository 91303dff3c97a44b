//! Asking a legacy client, with a request of the server's own.

use std::sync::Arc;

use callboard_protocol::{RequestId, outgoing};
use serde_json::Value;

use super::{RawQuestion, malformed_answer};
use crate::admission::Unread;
use crate::outcome::{HandlerError, HandlerResult, Stop};
use crate::runtime::Call;
use crate::session::Session;

pub(super) async fn ask(
    call: &Call,
    session: &Arc<Session>,
    question: RawQuestion,
) -> HandlerResult<Value> {
    let (id, answer) = session.expect_answer();
    let request = outgoing::request(&id, &question.method, &question.params.to_string());
    let _open = Open { call, session, id };
    if !send(call, session, request) {
        return Err(HandlerError::new("the client has no stream open on which to be asked"));
    }
    match answer.await.map_err(|_| Stop::SessionEnded)? {
        Ok(json) => {
            let unread = |unread: Unread| HandlerError::new(unread.about("the answer").message);
            call.parse(&json).map_err(unread)?.map_err(malformed_answer)
        }
        Err(cause) => Err(HandlerError::new(format!("the client did not answer: {cause}"))),
    }
}

/// Sends on the call's own stream if it has one, else on the session's.
fn send(call: &Call, session: &Session, message: Vec<u8>) -> bool {
    let own = call.conversation.lock().reply.as_ref().map(|reply| reply.exchange.outbox.clone());
    let unsent = match own {
        Some(outbox) => outbox.send(message).err(),
        None => Some(message),
    };
    unsent.is_none_or(|message| session.stream().is_some_and(|other| other.send(message).is_ok()))
}

/// A question that the client has. If the wait for it is dropped, the client is told, so that
/// it can close its dialog.
struct Open<'a> {
    call: &'a Call,
    session: &'a Session,
    id: RequestId,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.session.take_question(&self.id).is_some() {
            let withdrawn = outgoing::notification("notifications/cancelled", |params| {
                params.value("requestId", &self.id);
            });
            send(self.call, self.session, withdrawn);
        }
    }
}
