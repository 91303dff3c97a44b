//! Changing and inspecting a server while it runs.

use std::sync::Arc;

use ractor::ActorCell;

use super::error::DefinitionError;
use crate::dispatch::find_resource;
use crate::replicas::Letter;
use crate::runtime::Runtime;
use crate::runtime::catalog::Shelf;
use crate::runtime::entry::{Body, Entry};
use crate::runtime::listeners::Topic;
use crate::runtime::router::kind_of;
use crate::runtime::scope::Scope;
use crate::tasks::handles;
use crate::{ActorKind, IntoPrompt, IntoResource, IntoTool, Resource, State, output};

/// A running server. Clients that listen are told of each change made through it.
///
/// In a mounted server, names are given without the prefix.
#[derive(Clone)]
pub struct ServerHandle {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) scope: Arc<Scope>,
}

/// One actor of the supervision tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActorInfo {
    /// Its id, for [`ServerHandle::kill_actor`].
    pub id: u64,
    /// Its supervisor's id. The router has none.
    pub supervisor: Option<u64>,
    /// What it is.
    pub kind: ActorKind,
}

impl ServerHandle {
    /// Adds a tool. Fails if its name is taken or its definition is invalid.
    pub fn add_tool<M>(&self, tool: impl IntoTool<M>) -> Result<(), DefinitionError> {
        self.add(tool.into_tool().register(&self.runtime, &self.scope)?, false)
    }

    /// Adds a resource or a template. Fails if its URI is taken or its definition is invalid.
    pub fn add_resource<M>(&self, resource: impl IntoResource<M>) -> Result<(), DefinitionError> {
        self.add(resource.into_resource().register(&self.runtime, &self.scope)?, false)
    }

    /// Adds a prompt. Fails if its name is taken or its definition is invalid.
    pub fn add_prompt<M>(&self, prompt: impl IntoPrompt<M>) -> Result<(), DefinitionError> {
        self.add(prompt.into_prompt().register(&self.runtime, &self.scope)?, false)
    }

    /// Adds a tool in place of any with its name, in one step, so that no call finds neither.
    pub fn replace_tool<M>(&self, tool: impl IntoTool<M>) -> Result<(), DefinitionError> {
        self.add(tool.into_tool().register(&self.runtime, &self.scope)?, true)
    }

    /// Adds a resource or a template in place of any with its URI, in one step.
    pub fn replace_resource<M>(
        &self,
        resource: impl IntoResource<M>,
    ) -> Result<(), DefinitionError> {
        self.add(resource.into_resource().register(&self.runtime, &self.scope)?, true)
    }

    /// Adds a prompt in place of any with its name, in one step.
    pub fn replace_prompt<M>(&self, prompt: impl IntoPrompt<M>) -> Result<(), DefinitionError> {
        self.add(prompt.into_prompt().register(&self.runtime, &self.scope)?, true)
    }

    /// Removes a tool, and says whether there was one. Its running calls finish.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(&self.runtime.catalog.tools, &format!("{}{name}", self.scope.prefix))
    }

    /// Removes a resource or a template, and says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        let catalog = &self.runtime.catalog;
        self.remove(&catalog.resources, uri) || self.remove(&catalog.templates, uri)
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(&self.runtime.catalog.prompts, &format!("{}{name}", self.scope.prefix))
    }

    /// Tells the clients that subscribed to `uri` that it has changed.
    pub fn resource_updated(&self, uri: &str) {
        self.runtime.listeners.resource_updated(uri);
        self.runtime.isolation.note_resource_updated(uri);
        self.runtime.announce(|| Letter::ResourceUpdated(uri.into()));
    }

    /// The scopes that a caller needs in order to hear of changes to `uri`.
    pub fn scopes_to_subscribe(&self, uri: &str) -> Vec<String> {
        let Ok((entry, _)) = find_resource(&self.runtime, uri) else { return Vec::new() };
        let more = entry.resource().into_iter().flat_map(|it| &it.subscription_scopes);
        entry.scopes.iter().chain(more).cloned().collect()
    }

    /// Calls `observe` with the URI whenever a client subscribes to a resource. It must not
    /// block. A later observer replaces this one.
    pub fn on_subscription(&self, observe: impl Fn(&str) + Send + Sync + 'static) {
        *self.runtime.listeners.observer.write() = Some(Box::new(observe));
    }

    /// Calls `keep` with the URI of each new subscription, and drops what it gives when that
    /// subscription ends. `None` refuses the subscription. Neither step may block or use the
    /// server. A later function replaces this one.
    pub fn while_subscribed<T: Send + Sync + 'static>(
        &self,
        keep: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
    ) {
        let keep = move |uri: &str| keep(uri).map(|held| Box::new(held) as _);
        *self.runtime.listeners.keeper.write() = Some(Box::new(keep));
    }

    /// Has `resource`, which is not listed, serve every URI that nothing else matches.
    pub fn set_fallback_resource(&self, resource: Resource) -> Result<(), DefinitionError> {
        let entry = resource.register(&self.runtime, &self.scope)?;
        *self.runtime.catalog.fallback.lock() = Some(Arc::new(entry));
        Ok(())
    }

    /// Adds a paragraph to the instructions, for the clients that connect from now on.
    pub fn add_instructions(&self, instructions: impl Into<String>) {
        self.runtime.identity.add_instructions(instructions.into());
    }

    /// Shared state, if the server has some of this type.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.scope.get().map(State)
    }

    /// The metrics in Prometheus's text format, as `/metrics` serves them.
    pub fn metrics(&self) -> String {
        self.runtime.render_metrics()
    }

    /// The actors that are alive, each after its supervisor.
    pub fn actors(&self) -> Vec<ActorInfo> {
        let describe = |(actor, supervisor): (ActorCell, _)| ActorInfo {
            id: actor.get_id().pid(),
            supervisor,
            kind: kind_of(&actor),
        };
        self.tree().into_iter().map(describe).collect()
    }

    /// Kills an actor and those under it, as a fault would, and says whether it was alive.
    /// Their calls are answered with an error. Killing the router stops the server. It is for
    /// testing how a server recovers.
    pub fn kill_actor(&self, id: u64) -> bool {
        let found = self.tree().into_iter().find(|(actor, _)| actor.get_id().pid() == id);
        found.map(|(actor, _)| actor.kill()).is_some()
    }

    /// The handle of the server that all the others are mounted in.
    pub(crate) fn outermost(&self) -> Self {
        let scopes = std::iter::successors(Some(&self.scope), |scope| scope.parent.as_ref());
        Self { runtime: self.runtime.clone(), scope: scopes.last().unwrap_or(&self.scope).clone() }
    }

    fn tree(&self) -> Vec<(ActorCell, Option<u64>)> {
        let mut tree = vec![(self.runtime.router().clone(), None)];
        let mut visited = 0;
        while let Some((actor, _)) = tree.get(visited) {
            let supervisor = Some(actor.get_id().pid());
            tree.extend(actor.get_children().into_iter().map(|child| (child, supervisor)));
            visited += 1;
        }
        tree
    }

    /// Adds the entry and the tools of Callboard's own that it needs, or none of them.
    fn add(&self, entry: Entry, replaces: bool) -> Result<(), DefinitionError> {
        let (runtime, root) = (&self.runtime, self.outermost().scope);
        let adding = runtime.catalog.adding.lock();
        let brings_tasks = entry.task().is_some() && !runtime.tasks.are_offered();
        let has_budget = entry.tool().is_some_and(|tool| tool.token_budget.is_some());
        let brings_pages = has_budget && !runtime.outputs.are_offered();
        let for_tasks =
            brings_tasks.then(|| handles::tools(&runtime.settings)).into_iter().flatten();
        let mut group = vec![Arc::new(entry)];
        for tool in for_tasks.chain(brings_pages.then(output::tool)) {
            group.push(Arc::new(tool.register(runtime, &root)?));
        }

        let entry = &group[0];
        if let Err(clash) = runtime.catalog.shelf_for(entry).insert(&group, replaces) {
            let reason = match clash.id == entry.id {
                true => "it is registered twice".into(),
                false => {
                    format!("it needs Callboard's own `{}`, and that name is taken", clash.name)
                }
            };
            return Err(DefinitionError { kind: entry.kind(), name: entry.key().into(), reason });
        }
        brings_tasks.then(|| runtime.tasks.offer());
        brings_pages.then(|| runtime.outputs.offer());
        drop(adding);
        self.announce(entry);
        Ok(())
    }

    fn remove(&self, shelf: &Shelf, key: &str) -> bool {
        shelf.remove(key).inspect(|entry| self.announce(entry)).is_some()
    }

    fn announce(&self, changed: &Entry) {
        let list = match changed.body {
            Body::Tool(_) | Body::TaskMethods => Topic::Tools,
            Body::Resource(_) => Topic::Resources,
            Body::Prompt(_) => Topic::Prompts,
        };
        self.runtime.listeners.list_changed(list);
        self.runtime.announce(|| Letter::ListChanged(list));
    }
}
