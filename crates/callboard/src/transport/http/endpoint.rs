//! What POST, GET and DELETE do at the MCP endpoint.

use std::future::poll_fn;
use std::sync::Arc;

use callboard_protocol::era::Era;
use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::{Incoming, Message};
use callboard_protocol::{Revision, RpcError};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;

use super::Endpoint;
use super::events::EventStream;
use super::request::{Accepted, Headers, read_body};
use super::response::{self, HttpBody, Rejection};
use crate::dispatch;
use crate::runtime::Phase;
use crate::runtime::admission::Refusal;
use crate::runtime::ending::Stop;
use crate::runtime::outbox::{Opening, Outbox, Span};
use crate::runtime::reply::Exchange;
use crate::runtime::session::{Session, Standing, Transport};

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
    pub(super) async fn serve<B: Body + Unpin>(&self, request: Request<B>) -> Response<HttpBody> {
        // The request is gone before the wait, so that its connection's buffer can be reused.
        let posted = {
            let (head, body) = request.into_parts();
            if !self.runtime.has_reached(Phase::Ready) {
                Box::pin(self.runtime.reaches(Phase::Ready)).await;
            }
            let headers = Headers::of(&head);
            if let Err(rejection) = self.screen(&head, &headers) {
                return rejection.into_response();
            }
            if head.method != Method::POST {
                return self.manage(&head, &headers).unwrap_or_else(Rejection::into_response);
            }
            read_body(&self.runtime, body).await.and_then(|body| self.post(&headers, &body))
        };
        match posted {
            Ok(posted) => self.answer(posted).await,
            Err(rejection) => rejection.into_response(),
        }
    }

    fn screen(&self, head: &Parts, headers: &Headers<'_>) -> Result<(), Rejection> {
        self.guard.check(head).map_err(|refusal| Rejection::new(StatusCode::FORBIDDEN, refusal))?;
        if self.runtime.has_reached(Phase::Closed) {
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

    fn post(&self, headers: &Headers<'_>, body: &[u8]) -> Result<Posted, Rejection> {
        let (runtime, accepted, headers) = (&self.runtime, headers.accepted, &headers.mcp);
        let outbox = Outbox::new(if accepted.events { Span::Stream } else { Span::ResponseOnly });
        let mut posted = Posted {
            outbox: Some(outbox.clone()),
            session: None,
            revision: Revision::LEGACY,
            accepted,
            kind: PostKind::MaybeSilent,
        };
        let era_in_header =
            || Era::of_header(headers.protocol_version.as_deref()).map_err(Rejection::bad);
        match Incoming::parse(body).map_err(Rejection::bad)? {
            Incoming::Single(Message::Request(id, request)) => {
                let era = Era::of(&request, Some(headers)).map_err(Rejection::bad);
                let era =
                    era.and_then(|era| self.prepare(&mut posted, era, &request.method, headers));
                let era = era.map_err(|rejection| rejection.answering(&id))?;
                let exchange = Exchange::new(outbox, posted.session.clone());

                dispatch::request(runtime, exchange, (id, &request), era, Some(headers));
            }
            Incoming::Single(message) => {
                let is_modern = matches!(&message, Message::Notification(it) if it.params.meta.protocol_version.is_some());
                if !is_modern && era_in_header()? == Era::Legacy {
                    dispatch::one_way(&*self.session_of(headers)?, &message);
                }
                outbox.finish();
            }
            Incoming::Batch(members) => {
                if era_in_header()? != Era::Legacy || headers.session_id.is_none() {
                    return Err(Rejection::bad(dispatch::no_batches()));
                }
                posted.session = Some(self.session_of(headers)?);
                dispatch::batch(runtime, Exchange::new(outbox, posted.session.clone()), &members);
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
        headers: &McpHeaders<'_>,
    ) -> Result<Era, Rejection> {
        posted.kind = PostKind::Request;
        match era {
            Era::Modern(revision) => posted.revision = revision,
            Era::Legacy if method == "initialize" => {
                let session = self.runtime.open_session(Transport::Http);
                posted.session = Some(session.map_err(|refusal| self.unavailable(refusal))?);
                posted.kind = PostKind::Initialize;
            }
            Era::Legacy => posted.session = Some(self.session_of(headers)?),
        }
        Ok(era)
    }

    async fn answer(&self, mut posted: Posted) -> Response<HttpBody> {
        let Some(outbox) = &posted.outbox else { return response::empty(StatusCode::ACCEPTED) };
        let opening = poll_fn(|cx| outbox.poll_opening(cx)).await;
        // From here on the outbox is finished, or a stream looks after it.
        let Some(outbox) = posted.outbox.take() else {
            return response::empty(StatusCode::ACCEPTED);
        };

        let mut response = match opening {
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
                Some(session) => self.replays.open(&self.runtime, session, outbox, false),
                None => EventStream::plain(outbox),
            }),
        };
        if let Some(session) =
            posted.session.as_ref().filter(|_| posted.kind == PostKind::Initialize)
        {
            match HeaderValue::try_from(format!("{:032x}", session.id)) {
                Ok(id) if session.revision().is_some() => {
                    drop(response.headers_mut().insert("mcp-session-id", id))
                }
                _ => self.runtime.end_session(session, Stop::SessionEnded),
            }
        }
        response
    }

    /// GET opens or resumes a legacy session's stream, and DELETE ends the session.
    fn manage(&self, head: &Parts, headers: &Headers<'_>) -> Result<Response<HttpBody>, Rejection> {
        let (accepted, headers) = (headers.accepted, &headers.mcp);
        let era = Era::of_header(headers.protocol_version.as_deref()).map_err(Rejection::bad)?;
        let is_managing = matches!(head.method, Method::GET | Method::DELETE);
        if !is_managing || era != Era::Legacy || headers.session_id.is_none() {
            let message =
                "Send MCP messages by POST. GET and DELETE need a session's Mcp-Session-Id.";
            let is_incomplete =
                is_managing && era == Era::Legacy && headers.protocol_version.is_some();
            let status = if is_incomplete {
                StatusCode::BAD_REQUEST
            } else {
                StatusCode::METHOD_NOT_ALLOWED
            };
            return Err(Rejection::new(status, message));
        }
        let session = self.session_of(headers)?;
        if head.method == Method::DELETE {
            self.runtime.end_session(&session, Stop::SessionEnded);
            return Ok(response::empty(StatusCode::OK));
        }
        if !accepted.events {
            return Err(Rejection::new(
                StatusCode::NOT_ACCEPTABLE,
                "`Accept` must allow text/event-stream",
            ));
        }
        session.advance(Standing::Used);
        let last_seen = head.headers.get("last-event-id").and_then(|id| id.to_str().ok());
        let resumed = last_seen.map(|id| self.replays.resume(&self.runtime, &session, id));
        if let Some(stream) = resumed.transpose()?.flatten() {
            return Ok(response::events(stream));
        }
        if self.runtime.has_reached(Phase::Draining) {
            return Err(self.unavailable(Refusal::ShuttingDown));
        }
        let outbox = Outbox::new(Span::Stream);
        session.add_stream(&self.runtime, outbox.clone());
        Ok(response::events(self.replays.open(&self.runtime, &session, outbox, true)))
    }

    fn session_of(&self, headers: &McpHeaders<'_>) -> Result<Arc<Session>, Rejection> {
        let Some(id) = headers.session_id.as_deref().filter(|id| !id.is_empty()) else {
            let cause = format!(
                "The Mcp-Session-Id header is missing. {}",
                dispatch::not_initialized().message
            );
            return Err(Rejection::bad(RpcError::invalid_params(cause)));
        };
        let id = str::from_utf8(id).ok().and_then(|id| u128::from_str_radix(id, 16).ok());
        id.and_then(|id| self.runtime.find_session(id)).ok_or_else(|| {
            Rejection::new(
                StatusCode::NOT_FOUND,
                "Session not found: it has ended. Send `initialize` again.",
            )
        })
    }

    fn unavailable(&self, refusal: Refusal) -> Rejection {
        Rejection::of(StatusCode::SERVICE_UNAVAILABLE, self.runtime.refuse(refusal))
    }
}
