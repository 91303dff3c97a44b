//! Which era a request belongs to, and what 2026-07-28 demands of every request.

use serde_json::json;

use crate::headers::{McpHeaders, expect_equal};
use crate::incoming::Request;
use crate::{Raw, Revision, RpcError, excerpt};

/// The two families of revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// The request stands alone and names its revision.
    Modern(Revision),
    /// The request belongs to a session, whose `initialize` chose the revision.
    Legacy,
}

impl Era {
    /// Classifies a request and checks its `_meta` and, over HTTP, its headers.
    pub fn of(request: &Request<'_>, headers: Option<&McpHeaders<'_>>) -> Result<Self, RpcError> {
        let in_header = headers.and_then(|headers| headers.protocol_version.as_deref());
        if request.params.meta.protocol_version.is_none()
            && Self::of_header(in_header)? == Self::Legacy
            && request.method != "server/discover"
        {
            return Ok(Self::Legacy);
        }

        let missing = |key: &str, kind: &str| {
            RpcError::invalid_params(format!(
                "`params._meta` needs {kind} `io.modelcontextprotocol/{key}`"
            ))
        };
        let version = (request.params.meta.protocol_version)
            .and_then(Raw::text)
            .ok_or_else(|| missing("protocolVersion", "a string"))?;
        if !request.params.meta.client_capabilities.is_some_and(|raw| raw.get().starts_with('{')) {
            return Err(missing("clientCapabilities", "an object"));
        }
        if let Some(headers) = headers {
            expect_equal("MCP-Protocol-Version", in_header, &version)?;
            headers.check_routing(request)?;
        }
        match Revision::parse(&version) {
            Some(revision) if revision.is_modern() => Ok(Self::Modern(revision)),
            _ => Err(unsupported(&version)),
        }
    }

    /// Classifies by the `MCP-Protocol-Version` header alone.
    pub fn of_header(version: Option<&[u8]>) -> Result<Self, RpcError> {
        let Some(version) = version else { return Ok(Self::Legacy) };
        match str::from_utf8(version).ok().and_then(Revision::parse) {
            Some(revision) if revision.is_modern() => Ok(Self::Modern(revision)),
            Some(_) => Ok(Self::Legacy),
            None => Err(unsupported(&String::from_utf8_lossy(version))),
        }
    }
}

/// The revisions that a request may name in its `_meta`.
pub fn modern_versions() -> Vec<Revision> {
    Revision::ALL.into_iter().filter(|revision| revision.is_modern()).collect()
}

fn unsupported(requested: &str) -> RpcError {
    let requested = excerpt(requested);
    let message = format!(
        "Unsupported protocol version {requested}: name {} in `_meta`, or start with `initialize` \
         for {} and earlier",
        Revision::MODERN,
        Revision::LEGACY,
    );
    RpcError::new(RpcError::UNSUPPORTED_VERSION, message)
        .with_data(json!({ "supported": modern_versions(), "requested": requested }))
}
