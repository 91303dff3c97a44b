//! Upstreams, the servers that the gateway hosts: their processes, and the requests to them.

pub(crate) mod handshake;
mod inbox;
mod json;
mod link;
mod mirror;
mod outbox;
mod pipes;
mod pool;
mod process;
mod slot;
mod watches;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use callboard::{
    Context, HandlerError, Resource, ResourceContents, ResourceDefinition, RpcError, Server,
    ServerHandle,
};
use parking_lot::Mutex;

use watches::Watch;

use crate::config::UpstreamConfig;
use crate::program::Program;

struct Upstream {
    name: String,
    config: UpstreamConfig,
    program: Program,
    handle: ServerHandle,

    /// Known once its first process has started.
    is_modern: OnceLock<bool>,
    pool: pool::Pool,
    mirrored: Mutex<mirror::Mirrored>,
    /// The URIs that clients are subscribed to, and how many times each.
    watched: Mutex<HashMap<Arc<str>, usize>>,
}

pub(crate) fn add_all(server: Server, configs: BTreeMap<String, UpstreamConfig>) -> Server {
    let (to_reaper, started) = tokio::sync::oneshot::channel();
    let server = server.on_start(async |_| pool::reap(started.await.unwrap_or_default()).await);
    server.before_ready(async |handle| {
        let started = start_all(&handle, configs).await?;
        let _ = to_reaper.send(started.clone());
        serve_unlisted(&handle, started.into_iter().filter(|it| it.offers("resources")).collect())
    })
}

/// Starts them side by side, and returns once all that they have is offered.
async fn start_all(
    handle: &ServerHandle,
    servers: BTreeMap<String, UpstreamConfig>,
) -> Result<Vec<Arc<Upstream>>, String> {
    let start = |(name, config): (String, UpstreamConfig)| {
        let upstream = Arc::new(Upstream {
            name,
            program: Program::new(&config.command.0[0], &config.env, config.cwd.as_deref()),
            config,
            handle: handle.clone(),

            is_modern: OnceLock::new(),
            pool: Default::default(),
            mirrored: Mutex::default(),
            watched: Mutex::default(),
        });
        (upstream.clone(), tokio::spawn(async move { upstream.open().await }))
    };
    let starting: Vec<_> = servers.into_iter().map(start).collect();
    let mut started = Vec::new();
    for (upstream, opening) in starting {
        let failed = |why| format!("the server {} cannot start: {why}", upstream.name);
        let link = opening.await.map_err(|error| error.to_string()).flatten().map_err(failed)?;
        upstream.check_tool_settings().map_err(failed)?;
        link.instructions.iter().for_each(|text| handle.add_instructions(text));
        started.push(upstream);
    }
    Ok(started)
}

/// Passes on subscriptions, and reads of URIs that no list has.
fn serve_unlisted(handle: &ServerHandle, servers: Arc<[Arc<Upstream>]>) -> Result<(), String> {
    if servers.is_empty() {
        return Ok(());
    }
    let watchers = servers.clone();
    handle.while_subscribed(move |uri| {
        watchers.iter().map(|it| Watch::new(it, uri)).collect::<Option<Vec<_>>>()
    });
    let (uri, name) = ("hosted:unlisted".into(), "unlisted".into());
    let definition = ResourceDefinition { uri, name, ..Default::default() };
    let readers = servers.clone();
    let unlisted = Resource::forwarded(definition, move |it| read_unlisted(readers.clone(), it));
    // Any of them may be the one to say that such a URI has changed.
    let scopes: BTreeSet<_> = servers.iter().flat_map(|upstream| &upstream.config.scopes).collect();
    let unlisted = scopes.into_iter().fold(unlisted, Resource::subscription_scope);
    handle.set_fallback_resource(unlisted).map_err(|error| error.to_string())
}

/// A server may serve URIs that it does not list, such as those that its tools link to.
async fn read_unlisted(
    servers: Arc<[Arc<Upstream>]>,
    context: Context,
) -> Result<Vec<ResourceContents>, HandlerError> {
    let permitted = servers.iter().filter(|upstream| {
        let is_held = |scope: &String| context.claims().is_some_and(|it| it.has_scope(scope));
        context.is_local() || upstream.config.scopes.iter().all(is_held)
    });
    for upstream in permitted {
        let read = upstream.clone().read(context.clone()).await;
        if read.is_ok() || servers.len() == 1 {
            return read;
        }
    }
    Err(HandlerError::not_found("there is no such resource"))
}

impl Upstream {
    /// Gives the JSON of the result.
    async fn forward(
        self: &Arc<Self>,
        context: &Context,
        method: &str,
        members: &str,
    ) -> Result<String, HandlerError> {
        let slot = self.slot_for(context).map_err(HandlerError::protocol)?;
        let forwarding = async {
            // The cause is in the log, and may name paths that a client should not see.
            let link = slot.link().await.map_err(|_| {
                let message = format!("The server {} is down. Try again later", self.name);
                HandlerError::protocol(RpcError::new(RpcError::OVERLOADED, message))
            })?;
            link.forward(context, method, members).await
        };
        tokio::select! {
            biased;
            () = context.cancelled() => {
                context.check_cancelled()?;
                Err(HandlerError::internal("the call is over"))
            }
            result = forwarding => result,
        }
    }

    fn offers(&self, capability: &str) -> bool {
        self.links().iter().any(|link| link.offers(capability))
    }
}
