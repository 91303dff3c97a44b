//! A request's way into the MCP endpoint, and what POST does.

use std::future::poll_fn;
use std::sync::Arc;

use bytes::Bytes;
use callboard_protocol::era::Era;
use callboard_protocol::incoming::{Incoming, Message};
use callboard_protocol::{Revision, RpcError};
use futures_util::FutureExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;

use super::challenge::METADATA_PATH;
use super::events::EventStream;
use super::request::{Accepted, Headers, read_body};
use super::response::{self, Rejection};
use super::sessions::Named;
use super::{Endpoint, HttpBody, access, normal_path};
use crate::admission::Charge;
use crate::auth::Grant;
use crate::caller::Caller;
use crate::dispatch;
use crate::observer::Transport;
use crate::outcome::Refusal;
use crate::session::{Exchange, Opening, Outbox, OutboxKind, Session};
use crate::supervision::{LARGE, Phase};

enum Taken {
    Posted(Posted),
    Answered(Box<Response<HttpBody>>),
}

/// A POST that has been dispatched. Dropping it says that the client has gone.
struct Posted {
    outbox: Option<Arc<Outbox>>,
    session: Option<Arc<Session>>,
    revision: Revision,
    accepted: Accepted,
    kind: PostKind,
}

#[derive(Clone, Copy, PartialEq)]
enum PostKind {
    Request,
    Initialize,
    /// Notifications and responses, or a batch, which may hold nothing else.
    MaybeSilent,
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.outbox.take().inspect(|outbox| outbox.abandon());
    }
}

impl Endpoint {
    pub(super) async fn serve<B: Body + Unpin>(
        self: &Arc<Self>,
        request: Request<B>,
    ) -> Response<HttpBody> {
        let (mut origin, mut grant) = (None, None);
        // The request is gone before the wait, so that its connection's buffer can be reused.
        let mut response = match self.take(request, &mut origin, &mut grant).await {
            Ok(Taken::Posted(posted)) => self.answer(posted, &mut grant).await,
            Ok(Taken::Answered(response)) => *response,
            Err(rejection) => rejection.into_response(),
        };
        if let Some((grant, stream)) = grant.zip(response.body_mut().stream()) {
            stream.end_at(grant.lapse());
        }
        if let Some(origin) = origin {
            access::let_origin_read(&mut response, origin);
        }
        response
    }

    /// Sets `origin` and `grant` once each is known to be good.
    async fn take<B: Body + Unpin>(
        self: &Arc<Self>,
        request: Request<B>,
        origin: &mut Option<HeaderValue>,
        grant: &mut Option<Grant>,
    ) -> Result<Taken, Rejection> {
        let ((head, body), runtime) = (request.into_parts(), &self.runtime);
        self.guard
            .check(&head)
            .map_err(|refusal| Rejection::new(StatusCode::FORBIDDEN, refusal))?;
        let headers = Headers::of(&head);
        *origin = headers.origin.cloned();
        if head.method == Method::OPTIONS && origin.is_some() {
            return Ok(Taken::Answered(access::preflight(&head).into()));
        }
        if head.method != Method::POST && normal_path(&head.uri).starts_with(METADATA_PATH) {
            return Ok(Taken::Answered(access::metadata(runtime).into()));
        }
        let caller = match &self.parts.auth {
            Some(auth) => Caller::Known(
                grant.insert(access::authenticate(runtime, auth, &head).await?).claims.clone(),
            ),
            None => Caller::Anonymous,
        };
        if !runtime.lifecycle.has_reached(Phase::Ready) {
            Box::pin(runtime.lifecycle.reaches(Phase::Ready)).await;
        }
        self.screen(&head, &headers)?;
        if head.method != Method::POST {
            let response = Box::pin(self.manage(&head, &headers, &caller)).await?;
            return Ok(Taken::Answered(response.into()));
        }
        let body = read_body(runtime, body).await?;
        let session = self.session_of(&headers.mcp, &caller).await;
        if body.0.len() < LARGE {
            return self.post(&headers, body, caller, session).map(Taken::Posted);
        }
        // Not `offload`: this may run in a task of the program's own, which cannot change threads.
        let endpoint = self.clone();
        let post = move || endpoint.post(&Headers::of(&head), body, caller, session);
        let posted = tokio::task::spawn_blocking(post).await;
        posted.map_err(|_| self.unavailable(Refusal::ShuttingDown))?.map(Taken::Posted)
    }

    fn screen(&self, head: &Parts, headers: &Headers<'_>) -> Result<(), Rejection> {
        if self.runtime.lifecycle.has_reached(Phase::Closed) {
            return Err(self.unavailable(Refusal::ShuttingDown));
        }
        if head.method == Method::POST {
            if let Some(why) = headers.unreadable {
                return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
            }
            if !headers.accepted.json && !headers.accepted.events {
                let message = "`Accept` must allow application/json or text/event-stream";
                return Err(Rejection::new(StatusCode::NOT_ACCEPTABLE, message));
            }
        }
        Ok(())
    }

    fn post(
        &self,
        headers: &Headers<'_>,
        (body, charge): (Bytes, Charge),
        caller: Caller,
        session: Named,
    ) -> Result<Posted, Rejection> {
        let (runtime, accepted, headers) = (&self.runtime, headers.accepted, &headers.mcp);
        let kind = if accepted.events { OutboxKind::Stream } else { OutboxKind::ResponseOnly };
        let outbox = Outbox::new(kind);
        let mut posted = Posted {
            outbox: Some(outbox.clone()),
            session: None,
            revision: Revision::LEGACY,
            accepted,
            kind: PostKind::MaybeSilent,
        };
        let era_in_header =
            || Era::of_header(headers.protocol_version.as_deref()).map_err(Rejection::bad);
        let incoming = Incoming::parse(&body).map_err(Rejection::bad)?;
        // From here on, its call is charged for it.
        drop(charge);
        match incoming {
            Incoming::Single(Message::Request(id, request)) => {
                let era = Era::of(&request, Some(headers)).map_err(Rejection::bad);
                let era = era.and_then(|era| {
                    self.prepare(&mut posted, era, &request.method, (&caller, session))
                });
                let era = era.map_err(|rejection| rejection.answering(&id))?;
                let exchange = Exchange::new(outbox, posted.session.clone(), caller);

                dispatch::request(runtime, exchange, (id, &request), era, Some(headers));
            }
            Incoming::Single(message) => {
                let is_modern = matches!(&message, Message::Notification(it)
                    if it.params.meta.protocol_version.is_some());
                if !is_modern && era_in_header()? == Era::Legacy {
                    let text = String::from_utf8_lossy(&body);
                    let text = text.trim_start_matches('\u{feff}');
                    session.required()?.hear_anywhere(&message, text);
                }
                outbox.finish();
            }
            Incoming::Batch(members) => {
                if era_in_header()? != Era::Legacy || headers.session_id.is_none() {
                    return Err(Rejection::bad(dispatch::no_batches()));
                }
                posted.session = Some(session.required()?);
                let exchange = Exchange::new(outbox, posted.session.clone(), caller);
                dispatch::batch(runtime, exchange, &members);
            }
        }
        Ok(posted)
    }

    /// Finds or opens the session that a request's era calls for.
    fn prepare(
        &self,
        posted: &mut Posted,
        era: Era,
        method: &str,
        (caller, session): (&Caller, Named),
    ) -> Result<Era, Rejection> {
        posted.kind = PostKind::Request;
        match era {
            Era::Modern(revision) => posted.revision = revision,
            Era::Legacy if method == "initialize" => {
                let session = self.runtime.sessions.open(Transport::Http, caller);
                posted.session = Some(session.map_err(Rejection::unavailable)?);
                posted.kind = PostKind::Initialize;
            }
            Era::Legacy => posted.session = Some(session.required()?),
        }
        Ok(era)
    }

    async fn answer(&self, mut posted: Posted, grant: &mut Option<Grant>) -> Response<HttpBody> {
        let Some(outbox) = &posted.outbox else { return response::empty(StatusCode::ACCEPTED) };
        // Any other reply that takes long becomes a stream, which then watches the token.
        let watch = |grant: Grant| grant.lapse().boxed();
        let mut lapse = grant.take_if(|_| !posted.accepted.events).map(watch);
        let opening = poll_fn(|cx| {
            if lapse.take_if(|lapse| lapse.poll_unpin(cx).is_ready()).is_some() {
                outbox.lapse();
            }
            outbox.poll_opening(cx)
        })
        .await;
        // From here on the outbox is finished, or a stream looks after it.
        let Some(outbox) = posted.outbox.take() else {
            return response::empty(StatusCode::ACCEPTED);
        };

        let response = match opening {
            Opening::Response(message, Some(RpcError::FORBIDDEN)) if self.parts.auth.is_some() => {
                access::forbid(&self.runtime, message)
            }
            Opening::Response(message, error) => {
                let status = error.map_or(200, |code| RpcError::http_status(code, posted.revision));
                match StatusCode::from_u16(status).unwrap_or_default() {
                    StatusCode::OK if !posted.accepted.json => {
                        response::events(EventStream::once(&message))
                    }
                    status => response::json(status, message),
                }
            }
            Opening::Nothing if posted.kind == PostKind::MaybeSilent || !posted.accepted.events => {
                response::empty(StatusCode::ACCEPTED)
            }
            // A request that was cancelled gets a stream with nothing in it.
            Opening::Nothing => response::events(EventStream::plain(outbox)),
            Opening::Stream => response::events(match &posted.session {
                Some(session) => self.parts.replays.open(session, outbox, false),
                None => EventStream::plain(outbox),
            }),
        };
        match posted.session.as_ref().filter(|_| posted.kind == PostKind::Initialize) {
            Some(session) => Box::pin(self.begin_session(session, response)).await,
            None => response,
        }
    }

    pub(super) fn unavailable(&self, refusal: Refusal) -> Rejection {
        Rejection::unavailable(self.runtime.admission.refuse(refusal))
    }
}
