//! Reading a request: its path, the types that it sends and takes, and its body.

use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::Pin;

use bytes::{Buf, BufMut, Bytes};
use callboard_protocol::headers::McpHeaders;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use http_body::Body;

use super::response::Rejection;
use crate::admission::{Charge, budget};
use crate::outcome::Refusal;
use crate::runtime::Runtime;
use crate::transport::too_large;

/// A path without its outer slashes, its escapes or its capitals.
pub(crate) fn normal_path(uri: &Uri) -> Cow<'_, str> {
    let path = uri.path().trim_matches('/');
    if path.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return path.into();
    }
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase().into()
}

/// The token of an `Authorization` header with the Bearer scheme.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let value = headers.get(AUTHORIZATION)?.as_bytes().trim_ascii();
    let (scheme, token) = value.split_at(value.iter().position(u8::is_ascii_whitespace)?);
    is(scheme, "bearer").then(|| token.trim_ascii())
}

/// The headers that the endpoint acts on, read in one pass.
pub(super) struct Headers<'a> {
    pub(super) mcp: McpHeaders<'a>,
    pub(super) accepted: Accepted,
    /// Why the body is not plain JSON, if a header says so.
    pub(super) unreadable: Option<&'static str>,
    pub(super) origin: Option<&'a HeaderValue>,
}

/// The forms of reply that a client takes.
#[derive(Clone, Copy)]
pub(super) struct Accepted {
    pub(super) json: bool,
    pub(super) events: bool,
}

impl<'a> Headers<'a> {
    pub(super) fn of(head: &'a Parts) -> Self {
        let (mut mcp, mut ranges, mut unreadable) =
            (McpHeaders::default(), Ranges::default(), None);
        let mut origin = None;
        for (name, whole) in &head.headers {
            let value = whole.as_bytes();
            match *name {
                ORIGIN => origin = Some(whole),
                // What the protocol tells clients to send needs no parsing.
                ACCEPT if value == b"application/json, text/event-stream" => ranges.take_both(),
                CONTENT_TYPE if value == b"application/json" => {}
                ACCEPT => value.split(|&byte| byte == b',').for_each(|range| ranges.add(range)),
                CONTENT_TYPE if !is_json(value) => {
                    unreadable = Some("The Content-Type must be application/json")
                }
                CONTENT_ENCODING if is_compressed(value) => {
                    unreadable = Some("The body must not be compressed: send no Content-Encoding");
                }
                _ => mcp.add(name.as_str(), value),
            }
        }
        let [json, events] =
            ranges.best.map(|best| best.map_or(!ranges.is_stated, |(_, is_taken)| is_taken));
        Self { mcp, accepted: Accepted { json, events }, unreadable, origin }
    }
}

/// What `Accept` has said so far of JSON and of event streams.
#[derive(Default)]
struct Ranges {
    /// For each: how specific the best matching range is, and its verdict.
    best: [Option<(usize, bool)>; 2],
    is_stated: bool,
}

impl Ranges {
    fn take_both(&mut self) {
        (self.best, self.is_stated) = ([Some((usize::MAX, true)); 2], true);
    }

    fn add(&mut self, range: &[u8]) {
        let mut parts = range.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        let kind = parts.next().unwrap_or_default();
        self.is_stated |= !kind.is_empty();
        let is_taken = !parts.any(is_zero_quality);
        let types = [["application/json", "application/*"], ["text/event-stream", "text/*"]];
        for (best, [exact, family]) in self.best.iter_mut().zip(types) {
            let rank = ["*", "*/*", family, exact].iter().position(|name| is(kind, name));
            *best = rank.map(|rank| (rank, is_taken)).max(*best);
        }
    }
}

fn is(token: &[u8], name: &str) -> bool {
    token.eq_ignore_ascii_case(name.as_bytes())
}

fn is_zero_quality(parameter: &[u8]) -> bool {
    matches!(parameter, [b'q' | b'Q', b'=', b'0', rest @ ..] if rest.iter().all(|b| b"0.".contains(b)))
}

/// A body with no stated type is given the benefit of the doubt.
fn is_json(content_type: &[u8]) -> bool {
    let kind = content_type
        .split(|byte| matches!(byte, b';' | b','))
        .next()
        .unwrap_or_default()
        .trim_ascii();
    kind.is_empty() || is(kind, "application/json") || kind.to_ascii_lowercase().ends_with(b"+json")
}

/// Some clients put the character set in `Content-Encoding`.
fn is_compressed(coding: &[u8]) -> bool {
    !["", "identity", "utf-8"].iter().any(|harmless| is(coding, harmless))
}

/// Reads a whole body, within the limits on one message and on all that the server holds.
pub(super) async fn read_body<B: Body + Unpin>(
    runtime: &Runtime,
    mut body: B,
) -> Result<(Bytes, Charge), Rejection> {
    let limit = runtime.settings.max_message;
    let over_limit = || Rejection::of(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit));
    let stated = body.size_hint().lower();
    if stated > limit as u64 {
        return Err(over_limit());
    }
    let (mut whole, mut charge) = (Vec::new(), Charge::default());
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await.map(|it| it.ok())
    {
        let frame = frame
            .ok_or_else(|| Rejection::new(StatusCode::BAD_REQUEST, "The body is incomplete"))?;
        let Ok(mut data) = frame.into_data() else { continue };
        if whole.len() + data.remaining() > limit {
            return Err(over_limit());
        }
        if whole.is_empty() && body.is_end_stream() {
            return Ok((data.copy_to_bytes(data.remaining()), charge));
        }
        whole.put(data);
        charge.resize(whole.len());
        // Nothing gives way to an upload that is not going to fit.
        let room = runtime
            .settings
            .max_buffered
            .checked_sub((stated as usize).saturating_sub(whole.len()));
        if whole.len() >= budget::PAGE
            && !room.is_some_and(|room| runtime.admission.holds_at_most(room))
        {
            let error = runtime.admission.refuse(Refusal::Memory);
            return Err(Rejection::unavailable(error));
        }
    }
    Ok((whole.into(), charge))
}
