//! The four list methods.

use callboard_protocol::incoming::{Request, required_text};
use callboard_protocol::{CacheScope, RpcError};

use crate::outcome::RpcResult;
use crate::runtime::{Registry, Runtime};
use crate::session::Reply;

/// A cursor names the last entry seen, so that changes to the list skip and repeat nothing.
const CURSOR: &str = "after-";

pub(super) fn list(
    runtime: &Runtime,
    reply: Box<Reply>,
    request: &Request<'_>,
    member: &'static str,
    registry: &Registry,
) {
    let after = match last_seen(request) {
        Ok(after) => after,
        Err(error) => return reply.error(&error),
    };
    let (listing, revision) = (registry.listing(), reply.revision);
    let start = listing.entries.partition_point(|entry| entry.info.id <= after);
    let declared = runtime.extensions.declared_in(request, revision).filter(|_| member == "tools");
    let definitions = listing.definitions(&runtime.extensions, revision, declared.unwrap_or(0));
    let caller = reply.exchange.caller.clone();
    let hides = caller.claims().is_some() && !runtime.settings.list_forbidden;
    let listed = (listing.entries.iter().zip(definitions.iter()).skip(start))
        .filter_map(|(entry, json)| Some((entry, json.as_ref()?)))
        .filter(|(entry, _)| !hides || caller.has_scopes(&entry.scopes));
    let size = runtime.settings.page_size.unwrap_or(usize::MAX);
    let mut cache = runtime.catalog.list_cache;
    if declared.is_some() || hides && listing.entries.iter().any(|entry| !entry.scopes.is_empty()) {
        cache.scope = CacheScope::Private;
    }
    reply.result(|result| {
        result.raw_items(member, listed.clone().take(size).map(|(_, json)| json.as_str()));
        let mut from_last = listed.skip(size - 1);
        if let (Some((last, _)), Some(_)) = (from_last.next(), from_last.next()) {
            result.value("nextCursor", &format!("{CURSOR}{}", last.info.id));
        }
        cache.write(revision, result);
    });
}

fn last_seen(request: &Request<'_>) -> RpcResult<u64> {
    let Some(cursor) = request.params.cursor else { return Ok(0) };
    let cursor = required_text("cursor", Some(cursor))?;
    if cursor.is_empty() {
        return Ok(0);
    }
    (cursor.strip_prefix(CURSOR).and_then(|id| id.parse().ok()))
        .ok_or_else(RpcError::invalid_cursor)
}
