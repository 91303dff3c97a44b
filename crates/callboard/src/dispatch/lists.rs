//! The four list methods.

use callboard_protocol::RpcError;
use callboard_protocol::incoming::{Request, required_text};

use crate::runtime::Runtime;
use crate::runtime::catalog::Shelf;
use crate::runtime::reply::Reply;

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
    let count = listing.entries.len();
    let start = listing.entries.partition_point(|entry| entry.id <= after);
    let end =
        runtime.settings.page_size.map_or(count, |size| count.min(start.saturating_add(size)));
    reply.result(runtime, |result| {
        result.raw_items(member, &listing.definitions(revision)[start..end]);
        if end < count {
            result.value("nextCursor", &format!("{CURSOR}{}", listing.entries[end - 1].id));
        }
        runtime.identity.list_cache.write(revision, result);
    });
}

fn last_seen(request: &Request<'_>) -> Result<u64, RpcError> {
    let Some(cursor) = request.params.cursor else { return Ok(0) };
    let cursor = required_text("cursor", Some(cursor))?;
    if cursor.is_empty() {
        return Ok(0);
    }
    (cursor.strip_prefix(CURSOR).and_then(|id| id.parse().ok())).ok_or_else(|| {
        RpcError::invalid_params("Invalid cursor: pass a `nextCursor` from this server")
    })
}
