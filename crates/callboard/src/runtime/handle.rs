//! Changing and inspecting a server while it runs.

use std::io;
use std::sync::Arc;

use tokio::process::Command;

use super::register::Registrar;
use super::{Entry, Mount, Prompt, Resource, Runtime, State, Tool};
use crate::observer::ActorKind;
use crate::outcome::DefinitionError;
use crate::recorder::Scrape;
use crate::session::{News, Topic};
use crate::supervision::{ActorInfo, Backoff, Child, Phase, Status, Supervised, run_once};

/// A running server. Clients that listen are told of each change made through it.
///
/// In a mounted server, names are given without the prefix.
#[derive(Clone)]
pub struct ServerHandle {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) mount: Arc<Mount>,
}

/// Declares what can be added as one kind of handler, and the methods that add it.
macro_rules! kinds {
    ($($kind:ident $into:ident $convert:ident $name:literal $message:literal $label:literal,)*) => {$(
        #[doc = concat!("A [`", stringify!($kind), "`], or a function marked [`#[", $name, "]`](macro@crate::", $name, ").")]
        #[diagnostic::on_unimplemented(message = $message, label = $label)]
        pub trait $into<Marker> {
            #[doc = concat!("The ", $name, ".")]
            fn $convert(self) -> $kind;
        }

        #[diagnostic::do_not_recommend]
        impl $into<()> for $kind {
            fn $convert(self) -> $kind {
                self
            }
        }

        #[diagnostic::do_not_recommend]
        impl<F: FnOnce() -> $kind> $into<$kind> for F {
            fn $convert(self) -> $kind {
                self()
            }
        }

        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<F: Unmarked> $into<[(); 0]> for F {
            fn $convert(self) -> $kind {
                self.never()
            }
        }
    )*};
}

kinds! {
    Tool IntoTool into_tool "tool" "this is not a tool"
        "expected a `Tool` or a function marked `#[tool]`",
    Resource IntoResource into_resource "resource" "this is not a resource"
        "expected a `Resource` or a function marked `#[resource]`",
    Prompt IntoPrompt into_prompt "prompt" "this is not a prompt"
        "expected a `Prompt` or a function marked `#[prompt]`",
}

/// Nothing implements it. With a second impl to try, rustc reports a function that lacks its
/// attribute in our words, and not as having the wrong number of arguments.
#[doc(hidden)]
pub trait Unmarked {
    fn never(self) -> !;
}

type Added = Result<(), DefinitionError>;

impl ServerHandle {
    /// Adds a tool. Fails if its name is taken or its definition is invalid.
    pub fn add_tool<M>(&self, tool: impl IntoTool<M>) -> Added {
        self.registrar().add_tool(tool.into_tool(), false).map(|()| self.announce(Topic::Tools))
    }

    /// Adds a resource or a template. Fails if its URI is taken or its definition is invalid.
    pub fn add_resource<M>(&self, resource: impl IntoResource<M>) -> Added {
        self.add(self.registrar().resource(resource.into_resource())?, Topic::Resources, false)
    }

    /// Adds a prompt. Fails if its name is taken or its definition is invalid.
    pub fn add_prompt<M>(&self, prompt: impl IntoPrompt<M>) -> Added {
        self.add(self.registrar().prompt(prompt.into_prompt())?, Topic::Prompts, false)
    }

    /// Adds a tool in place of any with its name, in one step, so that no call finds neither.
    pub fn replace_tool<M>(&self, tool: impl IntoTool<M>) -> Added {
        self.registrar().add_tool(tool.into_tool(), true).map(|()| self.announce(Topic::Tools))
    }

    /// Adds a resource or a template in place of any with its URI, in one step.
    pub fn replace_resource<M>(&self, resource: impl IntoResource<M>) -> Added {
        self.add(self.registrar().resource(resource.into_resource())?, Topic::Resources, true)
    }

    /// Adds a prompt in place of any with its name, in one step.
    pub fn replace_prompt<M>(&self, prompt: impl IntoPrompt<M>) -> Added {
        self.add(self.registrar().prompt(prompt.into_prompt())?, Topic::Prompts, true)
    }

    /// Removes a tool, and says whether there was one. Its running calls finish.
    pub fn remove_tool(&self, name: &str) -> bool {
        let removed = self.runtime.catalog.tools.remove(&format!("{}{name}", self.mount.prefix));
        removed.inspect(|_| self.announce(Topic::Tools)).is_some()
    }

    /// Removes a resource or a template, and says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        let catalog = &self.runtime.catalog;
        let removed = catalog.resources.remove(uri).or_else(|| catalog.templates.remove(uri));
        removed.inspect(|_| self.announce(Topic::Resources)).is_some()
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        let removed = self.runtime.catalog.prompts.remove(&format!("{}{name}", self.mount.prefix));
        removed.inspect(|_| self.announce(Topic::Prompts)).is_some()
    }

    /// Tells the clients that subscribed to `uri` that it has changed.
    pub fn resource_updated(&self, uri: &str) {
        self.runtime.sessions.subscriptions.resource_updated(uri);
        self.runtime.sessions.announce(|| News::ResourceUpdated(uri.into()));
    }

    /// The scopes that a caller needs in order to hear of changes to `uri`.
    pub fn scopes_to_subscribe(&self, uri: &str) -> Vec<String> {
        let Ok((entry, _)) = self.runtime.catalog.find_resource(uri) else { return Vec::new() };
        let more = entry.resource().into_iter().flat_map(|it| &it.subscription_scopes);
        entry.scopes.iter().chain(more).cloned().collect()
    }

    /// Calls `observe` with the URI whenever a client subscribes to a resource. It must not
    /// block. A later observer replaces this one.
    pub fn on_subscription(&self, observe: impl Fn(&str) + Send + Sync + 'static) {
        *self.runtime.sessions.subscriptions.observer.write() = Some(Box::new(observe));
    }

    /// Calls `keep` with the URI of each new subscription, and drops what it gives when that
    /// subscription ends. `None` refuses the subscription. Neither step may block or use the
    /// server. A later function replaces this one.
    pub fn while_subscribed<T: Send + Sync + 'static>(
        &self,
        keep: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
    ) {
        let keep = move |uri: &str| keep(uri).map(|held| Box::new(held) as _);
        *self.runtime.sessions.subscriptions.keeper.write() = Some(Box::new(keep));
    }

    /// Has `resource`, which is not listed, serve every URI that nothing else matches.
    pub fn set_fallback_resource(&self, resource: Resource) -> Added {
        *self.runtime.catalog.fallback.lock() = Some(self.registrar().resource(resource)?);
        Ok(())
    }

    /// Adds a paragraph to the instructions, for the clients that connect from now on.
    pub fn add_instructions(&self, instructions: impl Into<String>) {
        self.runtime.catalog.instructions.write().push(instructions.into());
    }

    /// Shared state, if the server has some of this type.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.mount.get().map(State)
    }

    /// The metrics in Prometheus's text format, as `/metrics` serves them.
    pub fn metrics(&self) -> String {
        let mut scrape = Scrape::default();
        self.runtime.extensions.all().for_each(|it| it.sample(&self.runtime, &mut scrape));
        scrape.render()
    }

    /// The actors that are alive, each after its supervisor.
    pub fn actors(&self) -> Vec<ActorInfo> {
        self.runtime.supervisor.tree().into_iter().map(|(_, actor)| actor).collect()
    }

    /// Kills an actor and those under it, as a fault would, and says whether it was alive.
    /// Their calls are answered with an error. Killing the router stops the server. It is for
    /// testing how a server recovers.
    pub fn kill_actor(&self, id: u64) -> bool {
        let found = self.runtime.supervisor.tree().into_iter().find(|(_, actor)| actor.id == id);
        found.map(|(actor, _)| actor.kill()).is_some()
    }

    /// Starts a program that outlives calls, in its own process group and under a Worker actor.
    /// The group is ended when the program exits, the [`Child`] is dropped, or the server stops.
    /// To have it started again, do this in [`supervise`](Self::supervise).
    pub fn spawn_worker(&self, command: &mut Command) -> io::Result<Child> {
        let Runtime { lifecycle, processes, supervisor, .. } = &*self.runtime;
        if lifecycle.has_reached(Phase::Closed) {
            return Err(io::Error::other("the server is shutting down"));
        }
        let (child, owner) = processes.start(command)?;
        let life = Box::pin(owner.keep_while_held());
        run_once(supervisor, ActorKind::Worker, life);
        Ok(child)
    }

    /// Keeps up something that this server depends on, such as another server. An Upstream actor
    /// runs `life`, and again whenever that ends or panics: after 100 ms, doubling up to 10 s.
    ///
    /// `life` says through its [`Status`] when it is up, and gives the reason for its end. It is
    /// dropped with the [`Supervised`], or after the server's last call.
    pub fn supervise<T, Living>(
        &self,
        name: &str,
        life: impl Fn(Status<T>) -> Living + Send + Sync + 'static,
    ) -> Supervised<T>
    where
        T: Clone + Send + Sync + 'static,
        Living: Future<Output = String> + Send + 'static,
    {
        let life = move |status: Status<T>| {
            let living = life(status.clone());
            async move {
                tokio::select! { () = status.dismissed() => Ok(()), why = living => Err(why) }
            }
        };
        let named = (ActorKind::Upstream, name);
        Supervised::start(&self.runtime.supervisor, named, Backoff::USUAL, life)
    }

    fn registrar(&self) -> Registrar<'_> {
        Registrar { runtime: &self.runtime, mount: &self.mount }
    }

    fn add(&self, entry: Arc<Entry>, list: Topic, replaces: bool) -> Added {
        self.runtime.catalog.insert(&[entry], replaces).map(|()| self.announce(list))
    }

    fn announce(&self, list: Topic) {
        self.runtime.sessions.subscriptions.list_changed(list);
        self.runtime.sessions.announce(|| News::ListChanged(list));
    }
}
