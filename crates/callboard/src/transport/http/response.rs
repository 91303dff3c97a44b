//! Building responses.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use callboard_protocol::incoming::{Malformed, Message};
use callboard_protocol::{RequestId, RpcError, outgoing};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

use super::events::EventStream;
use crate::admission::budget;

/// The body of a response from an [`HttpService`](crate::HttpService).
pub struct HttpBody(Kind);

enum Kind {
    Whole(Bytes),
    Events(Box<EventStream>),
}

impl HttpBody {
    pub(super) fn stream(&mut self) -> Option<&mut EventStream> {
        if let Kind::Events(stream) = &mut self.0 { Some(stream) } else { None }
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut self.0 {
            Kind::Whole(bytes) => {
                Poll::Ready(Some(std::mem::take(bytes)).filter(|it| !it.is_empty()))
            }
            Kind::Events(stream) => stream.poll_next(cx),
        };
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Kind::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Kind::Events(_) => SizeHint::default(),
        }
    }
}

pub(crate) fn empty(status: StatusCode) -> Response<HttpBody> {
    let mut response = Response::new(HttpBody(Kind::Whole(Bytes::new())));
    *response.status_mut() = status;
    response
}

pub(crate) fn typed(
    status: StatusCode,
    kind: HeaderValue,
    body: impl Into<Bytes>,
) -> Response<HttpBody> {
    let mut response = empty(status).map(|_| HttpBody(Kind::Whole(body.into())));
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response
}

pub(crate) fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<HttpBody> {
    typed(status, HeaderValue::from_static("text/plain; charset=utf-8"), body)
}

pub(crate) fn json(status: StatusCode, message: Vec<u8>) -> Response<HttpBody> {
    let kind = const { HeaderValue::from_static("application/json") };
    let may_retry =
        matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS);
    let wait = may_retry.then(|| seconds_to_wait(&message).unwrap_or(1));
    let mut response = typed(status, kind, budget::charged(message));
    if let Some(seconds) = wait {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

/// What a refusal's own `retryAfterMs` says.
fn seconds_to_wait(refusal: &[u8]) -> Option<u64> {
    let Message::Response(_, Err(error)) = Message::parse(str::from_utf8(refusal).ok()?).ok()?
    else {
        return None;
    };
    let milliseconds: u64 = error.member("data")?.member("retryAfterMs")?.get().parse().ok()?;
    Some(milliseconds.div_ceil(1000).max(1))
}

pub(super) fn events(stream: EventStream) -> Response<HttpBody> {
    let mut response = Response::new(HttpBody(Kind::Events(Box::new(stream))));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// A request that is refused before dispatch. It still gets a JSON-RPC body.
pub(crate) struct Rejection(Box<(StatusCode, Malformed, Option<HeaderValue>)>);

impl Rejection {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::of(status, RpcError::invalid_request(message))
    }

    pub(super) fn of(status: StatusCode, malformed: impl Into<Malformed>) -> Self {
        Self(Box::new((status, malformed.into(), None)))
    }

    pub(super) fn bad(malformed: impl Into<Malformed>) -> Self {
        Self::of(StatusCode::BAD_REQUEST, malformed)
    }

    pub(super) fn unavailable(error: RpcError) -> Self {
        let is_callers_own = error.code == RpcError::RATE_LIMITED;
        Self::of(
            if is_callers_own {
                StatusCode::TOO_MANY_REQUESTS
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            },
            error,
        )
    }

    pub(super) fn with_challenge(mut self, challenge: HeaderValue) -> Self {
        self.0.2 = Some(challenge);
        self
    }

    pub(super) fn answering(mut self, id: &RequestId) -> Self {
        self.0.1.id = Some(id.clone());
        self
    }

    pub(super) fn into_response(self) -> Response<HttpBody> {
        let (status, Malformed { id, error }, challenge) = *self.0;
        let mut response = json(status, outgoing::error(id.as_ref(), &error));
        response.headers_mut().extend(challenge.map(|it| (http::header::WWW_AUTHENTICATE, it)));
        if status == StatusCode::METHOD_NOT_ALLOWED {
            response
                .headers_mut()
                .insert(http::header::ALLOW, HeaderValue::from_static("GET, POST, DELETE"));
        }
        response
    }
}
