//! How a service adds to what the core does. The core knows it only by this trait.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_protocol::incoming::Request;
use callboard_protocol::{JsonObject, RequestId, Revision, RpcError, ToolDefinition};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Call, Entry, Output, Runtime, Tool, ToolBody, ToolOptions};
use crate::caller::Caller;
use crate::outcome::Pending;
use crate::recorder::Scrape;
use crate::session::Outbox;

/// What an extension does in place of a handler. It runs in an Execution like any call.
pub(crate) type Operation = Box<dyn Fn(Arc<Call>) -> Pending<Output> + Send + Sync>;

/// Every method has a default that does nothing.
#[expect(unused_variables, reason = "the defaults name what an extension is given")]
pub(crate) trait Extension: Send + Sync {
    /// Whether it stays out of every request until [`prepare`](Self::prepare) asks for it.
    fn is_on_demand(&self) -> bool {
        false
    }

    /// Checks and changes a tool that is being added. Says whether the tool needs this extension.
    fn prepare(&self, tool: &mut Tool) -> Result<bool, String> {
        Ok(false)
    }

    /// Tools of its own, which come with the first tool that needs it.
    fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    /// Starts its background work, once it is in use.
    fn start(&self, runtime: &Arc<Runtime>) {}

    /// Adds to the capabilities that a client is told of.
    fn describe(&self, capabilities: &mut Value, revision: Revision, caller: &Caller) {}

    /// Whether the client has declared it, if that makes a difference to the list of tools.
    fn is_declared(&self, request: &Request<'_>, revision: Revision) -> Option<bool> {
        None
    }

    /// Changes a tool's definition for one kind of client. Says whether the tool is listed.
    fn present(&self, tool: &ToolOptions, shown: &mut ToolDefinition, to: Audience) -> bool {
        true
    }

    /// Takes over a call of a tool, and gives it a deadline. Only those on demand are asked.
    fn intercept(
        &self,
        tool: &Entry,
        request: &Request<'_>,
        revision: Revision,
    ) -> Claim<Duration> {
        Ok(None)
    }

    /// Serves a method that the core does not have, under the limits of an entry of its own.
    fn method(&self, request: &Request<'_>, revision: Revision, by: &Caller) -> Claim<Arc<Entry>> {
        Ok(None)
    }

    /// Reads its own members of the filter of a `subscriptions/listen`.
    fn listen(&self, filter: &JsonObject, request: &Request<'_>, by: &Caller) -> Option<FindFeed> {
        None
    }

    /// Serves a request to the admin address under `/api/`. Its sender has the admin token.
    fn administer(&self, request: &AdminRequest<'_>) -> Option<BoxFuture<'static, AdminResponse>> {
        None
    }

    /// Adds the gauges that are sampled at a scrape.
    fn sample(&self, runtime: &Runtime, scrape: &mut Scrape) {}

    /// A drain waits for this.
    fn is_idle(&self) -> bool {
        true
    }

    /// Lets go of what it holds, after the last call. It may be called twice.
    fn close(&self) {}
}

/// `None` leaves a request to others.
pub(crate) type Claim<With> = Result<Option<(Operation, With)>, RpcError>;

pub(crate) struct AdminRequest<'a> {
    pub(crate) method: &'a http::Method,
    /// What follows `/api/`.
    pub(crate) path: &'a str,
    pub(crate) query: HashMap<String, String>,
}

/// JSON, or a refusal with its reason.
pub(crate) type AdminResponse = Result<Value, (http::StatusCode, String)>;

/// A kind of client, as one extension sees it.
#[derive(Clone, Copy)]
pub(crate) struct Audience {
    pub(crate) revision: Revision,
    pub(crate) has_declared: bool,
}

pub(crate) type FindFeed = BoxFuture<'static, Result<Box<dyn Feed>, RpcError>>;

/// An extension's notifications on one listen stream, for as long as this is held.
pub(crate) trait Feed: Send + Sync {
    /// Adds to the acknowledgement what it will send.
    fn acknowledge(&self, filter: &mut JsonObject);

    fn start(&mut self, outbox: &Arc<Outbox>, listen: &RequestId);
}

/// A server's extensions, each with whether it is in use, and the positions of those on demand.
pub(crate) struct Extensions(pub(super) Vec<(AtomicBool, Box<dyn Extension>)>, Vec<usize>);

impl Extensions {
    pub(crate) fn new(all: Vec<Box<dyn Extension>>) -> Self {
        let on_demand = (0..all.len()).filter(|&it| all[it].is_on_demand()).collect();
        let with_state = |it: Box<dyn Extension>| (AtomicBool::new(!it.is_on_demand()), it);
        Self(all.into_iter().map(with_state).collect(), on_demand)
    }

    pub(crate) fn demanded(&self) -> impl Iterator<Item = &dyn Extension> {
        self.1.iter().map(|&it| &self.0[it]).filter(|it| it.0.load(Relaxed)).map(|it| &*it.1)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &dyn Extension> {
        self.0.iter().map(|(_, extension)| &**extension)
    }

    pub(crate) fn in_use(&self) -> impl Iterator<Item = &dyn Extension> {
        self.0.iter().filter(|(is_on, _)| is_on.load(Relaxed)).map(|(_, extension)| &**extension)
    }

    /// A bit for each extension that the client has declared. `None` if all clients get one list.
    pub(crate) fn declared_in(&self, request: &Request<'_>, revision: Revision) -> Option<u64> {
        let bits = self.0.iter().enumerate().filter_map(|(place, (is_on, it))| {
            let is_declared = is_on.load(Relaxed).then(|| it.is_declared(request, revision))??;
            Some(u64::from(is_declared) << place)
        });
        bits.reduce(|all, bit| all | bit)
    }

    /// A tool's definition as a client gets it, unless it is hidden from that client.
    pub(super) fn present(
        &self,
        tool: &ToolBody,
        revision: Revision,
        declared: u64,
    ) -> Option<String> {
        let mut shown = tool.definition.clone();
        let is_listed = self.all().enumerate().all(|(place, extension)| {
            let to = Audience { revision, has_declared: declared >> place & 1 == 1 };
            extension.present(&tool.options, &mut shown, to)
        });
        is_listed.then(|| callboard_protocol::Definition::to_json(&shown, revision))
    }
}
