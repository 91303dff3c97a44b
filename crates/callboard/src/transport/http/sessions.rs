//! A legacy session over HTTP: its id, its GET streams and its DELETE.

use std::sync::Arc;

use callboard_protocol::RpcError;
use callboard_protocol::era::Era;
use callboard_protocol::headers::McpHeaders;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};

use super::events::EventStream;
use super::replay::holder_of;
use super::request::Headers;
use super::response::{self, Rejection};
use super::{Endpoint, HttpBody};
use crate::caller::Caller;
use crate::dispatch;
use crate::outcome::{Refusal, Stop};
use crate::replicas::{Tunnel, TunnelRequest};
use crate::session::{Outbox, OutboxKind, Peers as _, Session, Standing};
use crate::supervision::Phase;

/// What a request's `Mcp-Session-Id` leads to. It matters only if the request needs a session.
pub(super) enum Named {
    Nothing,
    Session(Arc<Session>),
    /// It has ended, never was, or is another caller's.
    Absent,
    Unavailable(RpcError),
}

impl Named {
    pub(super) fn required(self) -> Result<Arc<Session>, Rejection> {
        match self {
            Self::Session(session) => Ok(session),
            Self::Nothing => {
                let advice = dispatch::not_initialized().message;
                let cause = format!("The Mcp-Session-Id header is missing. {advice}");
                Err(Rejection::bad(RpcError::invalid_params(cause)))
            }
            Self::Absent => {
                let cause = "Session not found: it has ended. Send `initialize` again.";
                Err(Rejection::new(StatusCode::NOT_FOUND, cause))
            }
            Self::Unavailable(error) => Err(Rejection::unavailable(error)),
        }
    }
}

impl Endpoint {
    pub(super) async fn session_of(&self, headers: &McpHeaders<'_>, caller: &Caller) -> Named {
        let Some(id) = headers.session_id.as_deref().filter(|id| !id.is_empty()) else {
            return Named::Nothing;
        };
        let Some(id) = str::from_utf8(id).ok().and_then(|id| u128::from_str_radix(id, 16).ok())
        else {
            return Named::Absent;
        };
        if let Some(session) = self.runtime.sessions.find(id, caller) {
            return Named::Session(session);
        }
        if !matches!(Era::of_header(headers.protocol_version.as_deref()), Ok(Era::Legacy)) {
            return Named::Absent;
        }
        match Box::pin(self.parts.stored.restore(&self.runtime.sessions, id, caller)).await {
            Ok(session) => session.map_or(Named::Absent, Named::Session),
            Err(error) => Named::Unavailable(error),
        }
    }

    /// Adds the id to the response to `initialize`, if that went well.
    pub(super) async fn begin_session(
        &self,
        session: &Session,
        mut response: Response<HttpBody>,
    ) -> Response<HttpBody> {
        let stored = self.parts.stored.add(session).await;
        match HeaderValue::try_from(format!("{:032x}", session.id)) {
            Ok(id) if stored.is_ok() && session.revision().is_some() => {
                response.headers_mut().insert("mcp-session-id", id);
            }
            _ => session.end(Stop::SessionEnded),
        }
        stored.map_or_else(|error| Rejection::unavailable(error).into_response(), |()| response)
    }

    /// GET opens or resumes a stream, and DELETE ends the session.
    pub(super) async fn manage(
        &self,
        head: &Parts,
        headers: &Headers<'_>,
        caller: &Caller,
    ) -> Result<Response<HttpBody>, Rejection> {
        let (runtime, accepted, headers) = (&self.runtime, headers.accepted, &headers.mcp);
        let era = Era::of_header(headers.protocol_version.as_deref()).map_err(Rejection::bad)?;
        let is_managing = matches!(head.method, Method::GET | Method::DELETE) && era == Era::Legacy;
        if !is_managing || headers.session_id.is_none() {
            let status = match is_managing && headers.protocol_version.is_some() {
                true => StatusCode::BAD_REQUEST,
                false => StatusCode::METHOD_NOT_ALLOWED,
            };
            let message =
                "Send MCP messages by POST. GET and DELETE need a session's Mcp-Session-Id.";
            return Err(Rejection::new(status, message));
        }
        let session = self.session_of(headers, caller).await.required()?;
        if head.method == Method::DELETE {
            self.parts.stored.delete(&session).await.map_err(Rejection::unavailable)?;
            return Ok(response::empty(StatusCode::OK));
        }
        if !accepted.events {
            let message = "`Accept` must allow text/event-stream";
            return Err(Rejection::new(StatusCode::NOT_ACCEPTABLE, message));
        }
        session.advance(Standing::Used);
        if let Some(last_seen) = head.headers.get("last-event-id").and_then(|id| id.to_str().ok())
            && let Some(stream) = self.resume(&session, last_seen).await?
        {
            return Ok(response::events(stream));
        }
        if runtime.lifecycle.has_reached(Phase::Draining) {
            return Err(self.unavailable(Refusal::ShuttingDown));
        }
        let outbox = Outbox::new(OutboxKind::Stream);
        session.add_stream(outbox.clone());
        Ok(response::events(self.parts.replays.open(&session, outbox, true)))
    }

    async fn resume(
        &self,
        session: &Arc<Session>,
        last_seen: &str,
    ) -> Result<Option<EventStream>, Rejection> {
        if let Some((replicas, holder)) = self.parts.replicas.as_ref().zip(holder_of(last_seen))
            && holder != replicas.own_name()
        {
            let request =
                TunnelRequest::Resume { session: session.id, last_event_id: last_seen.into() };
            let opened = Tunnel::open(replicas, holder.into(), request).await;
            if let Some(mut tunnel) = opened.map_err(Rejection::unavailable)?
                && let Some(opening) = tunnel.next(|| {}).await
            {
                return Ok(Some(EventStream::remote(opening, tunnel)));
            }
        }
        self.parts.replays.resume(session, last_seen)
    }
}
