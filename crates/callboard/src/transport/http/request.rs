//! Reading a request: its path, the types that it sends and takes, and its body.

use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::Pin;

use bytes::{Buf, BufMut, Bytes};
use callboard_protocol::headers::McpHeaders;
use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, StatusCode, Uri};
use http_body::Body;

use super::response::Rejection;
use crate::runtime::Runtime;
use crate::runtime::admission::Refusal;
use crate::runtime::budget::{self, Charge};
use crate::transport::too_large;

/// A path without its outer slashes, its escapes or its capitals.
pub(crate) fn normal_path(uri: &Uri) -> Cow<'_, str> {
    let path = uri.path().trim_matches('/');
    if path.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return path.into();
    }
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase().into()
}

pub(super) fn mcp_headers(headers: &HeaderMap) -> McpHeaders<'_> {
    let mut found = McpHeaders::default();
    headers.iter().for_each(|(name, value)| found.add(name.as_str(), value.as_bytes()));
    found
}

/// The forms of reply that a client takes.
#[derive(Clone, Copy)]
pub(super) struct Accepted {
    pub(super) json: bool,
    pub(super) events: bool,
}

impl Accepted {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        // For each of the two types: how specific the best matching range is, and its verdict.
        let mut best = [None::<(u8, bool)>; 2];
        let mut is_stated = false;
        let ranges =
            headers.get_all(ACCEPT).iter().flat_map(|it| it.as_bytes().split(|&b| b == b','));
        for range in ranges.filter(|range| !range.trim_ascii().is_empty()) {
            is_stated = true;
            let mut parts = range.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
            let kind = parts.next().unwrap_or_default();
            let is_taken = !parts.any(is_zero_quality);
            let types = [["application/json", "application/*"], ["text/event-stream", "text/*"]];
            for (best, [exact, family]) in best.iter_mut().zip(types) {
                let names = ["*", "*/*", family, exact];
                let rank = names.iter().position(|name| kind.eq_ignore_ascii_case(name.as_bytes()));
                *best = rank.map(|rank| (rank as u8, is_taken)).max(*best);
            }
        }
        let [json, events] = best.map(|best| best.map_or(!is_stated, |(_, is_taken)| is_taken));
        Self { json, events }
    }
}

fn is_zero_quality(parameter: &[u8]) -> bool {
    matches!(parameter, [b'q' | b'Q', b'=', b'0', rest @ ..] if rest.iter().all(|b| b"0.".contains(b)))
}

/// A body with no stated type is given the benefit of the doubt.
pub(super) fn check_content_type(headers: &HeaderMap) -> Result<(), Rejection> {
    let refuse = |message| Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message);
    if let Some(stated) = headers.get(CONTENT_TYPE) {
        let kind = stated.as_bytes().split(|byte| b";,".contains(byte)).next();
        let kind = kind.unwrap_or_default().trim_ascii();
        let is_json = kind.is_empty()
            || kind.eq_ignore_ascii_case(b"application/json")
            || kind.to_ascii_lowercase().ends_with(b"+json");
        if !is_json {
            return Err(refuse("The Content-Type must be application/json"));
        }
    }
    match headers
        .get(CONTENT_ENCODING)
        .map(|coding| coding.as_bytes().to_ascii_lowercase())
        .as_deref()
    {
        // Some clients put the character set here.
        None | Some(b"" | b"identity" | b"utf-8") => Ok(()),
        Some(_) => Err(refuse("The body must not be compressed: send no Content-Encoding")),
    }
}

/// Reads a whole body, within the limits on one message and on all that the server holds.
pub(super) async fn read_body<B: Body + Unpin>(
    runtime: &Runtime,
    mut body: B,
) -> Result<Bytes, Rejection> {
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
            return Ok(data.copy_to_bytes(data.remaining()));
        }
        whole.put(data);
        charge.resize(whole.len());
        if whole.len() >= budget::PAGE && budget::held() > runtime.settings.max_buffered {
            let error = runtime.refuse(Refusal::Memory);
            return Err(Rejection::of(StatusCode::SERVICE_UNAVAILABLE, error));
        }
    }
    Ok(whole.into())
}
