//! Hosting stdio servers: their processes, and passing requests through to them.

mod handshake;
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
    Context, HandlerError, Resource, ResourceContents, ResourceDefinition, RpcError, ServerHandle,
};
use parking_lot::Mutex;

use tokio::sync::watch;

use crate::config::ServerConfig;
use crate::program::Program;

struct Hosted {
    name: String,
    config: ServerConfig,
    program: Program,
    handle: ServerHandle,
    /// False on stdio, where there is nobody to keep apart.
    has_many_callers: bool,
    /// Its sender is dropped when the processes are to end for good.
    closing: watch::Receiver<()>,
    /// Known once its first process has started.
    is_modern: OnceLock<bool>,
    pool: pool::Pool,
    mirrored: Mutex<mirror::Mirrored>,
    /// The URIs that clients are subscribed to, and how many times each.
    watched: Mutex<HashMap<Arc<str>, usize>>,
}

/// Starts the servers side by side, and returns once all that they have is offered.
pub(crate) async fn host(
    handle: ServerHandle,
    servers: BTreeMap<String, ServerConfig>,
    has_many_callers: bool,
    closing: watch::Receiver<()>,
) -> Result<(), String> {
    let start = |(name, config): (String, ServerConfig)| {
        let hosted = Arc::new(Hosted {
            name,
            program: Program::new(&config.command.0[0], &config.env, config.cwd.as_deref()),
            config,
            handle: handle.clone(),
            has_many_callers,
            closing: closing.clone(),
            is_modern: OnceLock::new(),
            pool: Default::default(),
            mirrored: Mutex::default(),
            watched: Mutex::default(),
        });
        (hosted.clone(), tokio::spawn(async move { hosted.open().await }))
    };
    let starting: Vec<_> = servers.into_iter().map(start).collect();
    let mut with_resources = Vec::new();
    for (hosted, opening) in starting {
        let failed = |why| format!("the server {} cannot start: {why}", hosted.name);
        let link = opening.await.map_err(|error| error.to_string()).flatten().map_err(failed)?;
        hosted.check_tool_settings().map_err(failed)?;
        link.instructions.iter().for_each(|text| handle.add_instructions(text));
        with_resources.extend(link.offers("resources").then(|| hosted.clone()));
        tokio::spawn(hosted.reap());
    }
    if with_resources.is_empty() {
        return Ok(());
    }
    let servers: Arc<[_]> = with_resources.into();
    let watchers = servers.clone();
    handle.while_subscribed(move |uri| {
        watchers.iter().map(|it| it.watch(uri)).collect::<Option<Vec<_>>>()
    });
    let (uri, name) = ("hosted:unlisted".into(), "unlisted".into());
    let definition = ResourceDefinition { uri, name, ..Default::default() };
    let readers = servers.clone();
    let unlisted = Resource::forwarded(definition, move |it| read_unlisted(readers.clone(), it));
    // Any of them may be the one to say that such a URI has changed.
    let scopes: BTreeSet<_> = servers.iter().flat_map(|hosted| &hosted.config.scopes).collect();
    let unlisted = scopes.into_iter().fold(unlisted, Resource::subscription_scope);
    handle.set_fallback_resource(unlisted).map_err(|error| error.to_string())
}

/// A server may serve URIs that it does not list, such as those that its tools link to.
async fn read_unlisted(
    servers: Arc<[Arc<Hosted>]>,
    context: Context,
) -> Result<Vec<ResourceContents>, HandlerError> {
    let permitted = servers.iter().filter(|hosted| {
        let is_held = |scope: &String| context.claims().is_some_and(|it| it.has_scope(scope));
        !hosted.has_many_callers || hosted.config.scopes.iter().all(is_held)
    });
    for hosted in permitted {
        let read = hosted.clone().read(context.clone()).await;
        if read.is_ok() || servers.len() == 1 {
            return read;
        }
    }
    Err(HandlerError::not_found("there is no such resource"))
}

impl Hosted {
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
