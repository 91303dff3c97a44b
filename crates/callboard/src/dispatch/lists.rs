//! The four list methods.

use callboard_protocol::incoming::{Request, required_text};
use callboard_protocol::{CacheScope, RpcError};

use crate::runtime::Runtime;
use crate::runtime::catalog::Shelf;
use crate::runtime::reply::Reply;
use crate::tasks::handles::is_for_handles;
use crate::tasks::submit::are_declared;

/// A cursor names the last entry seen, so that changes to the list skip and repeat nothing.
const CURSOR: &str = "after-";

pub(super) fn list(
    runtime: &Runtime,
    reply: Reply,
    request: &Request<'_>,
    member: &'static str,
    shelf: &Shelf,
) {
    let after = match last_seen(request) {
        Ok(after) => after,
        Err(error) => return reply.error(&error),
    };
    let (listing, revision) = (shelf.listing(), reply.revision);
    let start = listing.entries.partition_point(|entry| entry.id <= after);
    let varies = member == "tools" && runtime.tasks.are_offered();
    let has_tasks = varies && are_declared(request, revision);
    let caller = reply.exchange.caller.clone();
    let hides = caller.claims().is_some() && !runtime.settings.list_forbidden;
    let listed = (listing.entries.iter().zip(listing.definitions(revision, has_tasks)).skip(start))
        .filter(|(entry, _)| !(has_tasks && is_for_handles(&entry.name)))
        .filter(|(entry, _)| !hides || caller.has_scopes(&entry.scopes));
    let size = runtime.settings.page_size.unwrap_or(usize::MAX);
    let mut cache = runtime.identity.list_cache;
    if varies || hides && listing.entries.iter().any(|entry| !entry.scopes.is_empty()) {
        cache.scope = CacheScope::Private;
    }
    reply.result(runtime, |result| {
        result.raw_items(member, listed.clone().take(size).map(|(_, json)| json.as_str()));
        let mut from_last = listed.skip(size - 1);
        if let (Some((last, _)), Some(_)) = (from_last.next(), from_last.next()) {
            result.value("nextCursor", &format!("{CURSOR}{}", last.id));
        }
        cache.write(revision, result);
    });
}

fn last_seen(request: &Request<'_>) -> Result<u64, RpcError> {
    let Some(cursor) = request.params.cursor else { return Ok(0) };
    let cursor = required_text("cursor", Some(cursor))?;
    if cursor.is_empty() {
        return Ok(0);
    }
    (cursor.strip_prefix(CURSOR).and_then(|id| id.parse().ok()))
        .ok_or_else(RpcError::invalid_cursor)
}
