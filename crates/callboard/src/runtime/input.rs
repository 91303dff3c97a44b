//! What a client sent with a call, and what that says of the client.

use std::ops::Range;
use std::sync::Arc;

use callboard_protocol::incoming::{Message, Meta, meta_in};
use callboard_protocol::{Capability, ClientCapabilities, Implementation, Raw, Revision, RpcError};

use super::relay::Relayed;
use super::{CompletionRequest, Invocation, Operation, Relay, TaskRun};
use crate::caller::Caller;
use crate::outcome::{HandlerError, HandlerResult};
use crate::session::Session;
use crate::supervision::offload;

pub(crate) struct Input {
    pub(crate) revision: Revision,
    pub(crate) caller: Caller,
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) purpose: Purpose,
    /// The request, which is parsed again for what few calls need.
    pub(crate) message: Box<str>,
    pub(crate) arguments: Arguments,
    pub(crate) relayed: Option<Box<Relayed>>,
}

/// A call's arguments: JSON that is not yet checked.
pub(crate) enum Arguments {
    None,
    InMessage(Range<usize>),
    Made(Box<str>),
}

pub(crate) enum Purpose {
    /// To call a tool or get a prompt.
    Invoke,
    /// To read the resource at this URI.
    Read(String),
    Complete(Box<CompletionRequest>),
    /// To go only as far as a tool's `#[resolve]` questions.
    Rehearse,
    Operation(Operation),
}

/// Reads a `clientInfo`. Of one that is far too large, only the name and the version are kept.
pub(crate) fn introduction(json: &str) -> Option<Implementation> {
    /// Room for an icon or two.
    const LARGEST: usize = 256 << 10;
    #[derive(serde::Deserialize)]
    struct Named {
        name: String,
        #[serde(default)]
        version: String,
    }
    if json.len() <= LARGEST {
        return serde_json::from_str(json).ok();
    }
    let Named { name, version } = offload(json.len(), || serde_json::from_str(json)).ok()?;
    Some(Implementation { name, version, ..Default::default() })
}

impl Input {
    pub(crate) fn arguments(&self) -> &str {
        match &self.arguments {
            Arguments::None => "{}",
            Arguments::InMessage(place) => &self.message[place.clone()],
            Arguments::Made(json) => json,
        }
    }

    /// Whether the handler's body is to run for it. Only then is it timed as the handler's call.
    pub(crate) fn is_for_handler(&self) -> bool {
        !matches!(self.purpose, Purpose::Rehearse | Purpose::Operation(_))
    }

    /// The URI being read, if any.
    pub(crate) fn uri(&self) -> Option<&str> {
        if let Purpose::Read(uri) = &self.purpose { Some(uri) } else { None }
    }

    pub(crate) fn relay(&self) -> Option<&Arc<dyn Relay>> {
        self.relayed.as_ref().map(|relayed| &relayed.relay)
    }

    pub(crate) fn task_run(&self) -> Option<&TaskRun> {
        self.invocation()?.attempt.as_ref()
    }

    fn invocation(&self) -> Option<&Invocation> {
        self.relayed.as_ref().map(|relayed| &relayed.invocation)
    }

    fn meta(&self) -> Meta<'_> {
        match offload(self.message.len(), || Message::parse(&self.message)) {
            Ok(Message::Request(_, request)) => request.params.meta,
            _ => Meta::default(),
        }
    }

    /// The request's `_meta`, if it has one.
    pub(crate) fn raw_meta(&self) -> Option<Raw<'_>> {
        match self.invocation().map(|invocation| invocation.meta.get()) {
            Some(json) => offload(json.len(), || Raw::parse(json)),
            None => offload(self.message.len(), || meta_in(&self.message)),
        }
    }

    /// The session that speaks for the client, which a 2026-07-28 request never has.
    pub(crate) fn legacy_session(&self) -> Option<&Arc<Session>> {
        self.session.as_ref().filter(|_| !self.revision.is_modern())
    }

    pub(crate) fn capabilities(&self) -> ClientCapabilities {
        match (self.invocation(), self.legacy_session()) {
            (Some(invocation), _) => invocation.capabilities,
            (_, Some(session)) => session.capabilities(),
            _ => {
                let declared = self.meta().client_capabilities.map_or("{}", Raw::get);
                ClientCapabilities::parse(declared, self.revision)
            }
        }
    }

    pub(crate) fn check_capabilities(&self, needed: &[Capability]) -> HandlerResult<()> {
        if needed.is_empty() {
            return Ok(());
        }
        let declared = self.capabilities();
        let missing: Vec<_> = needed.iter().copied().filter(|one| !declared.has(*one)).collect();
        match missing[..] {
            [] => Ok(()),
            _ => Err(HandlerError::protocol(RpcError::missing_capabilities(&missing))),
        }
    }

    pub(crate) fn client_info(&self) -> Option<Implementation> {
        match (self.invocation(), self.legacy_session()) {
            (Some(invocation), _) => invocation.client.clone(),
            (_, Some(session)) => {
                let (name, version) = session.client()?.info?;
                let (name, version) = (name.into(), version.into());
                Some(Implementation { name, version, ..Default::default() })
            }
            _ => introduction(self.meta().client_info?.get()),
        }
    }
}
