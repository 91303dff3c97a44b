//! The servers of a composition: registering each, and keeping the stages of its life.

use std::sync::Arc;

use super::ServeError;
use super::builder::{Contents, Stages, StateSource};
use crate::runtime::{Entry, Mount, Runtime, ServerHandle};

/// One of them, registered but with no state yet.
pub(super) struct Mounted {
    pub(super) handle: ServerHandle,
    pub(super) stages: Stages,
}

impl Mounted {
    /// Registers a server and then those inside it, and adds each to `all`.
    pub(super) fn register(
        runtime: &Arc<Runtime>,
        contents: Contents,
        parent: Option<&Arc<Mount>>,
        all: &mut Vec<Self>,
    ) -> Result<(), ServeError> {
        let (stages, mut declared) = (contents.stages, Vec::new());
        for StateSource { kind, name, .. } in &stages.states {
            if declared.contains(kind) {
                let advice = "wrap one of them in a type of its own";
                return Err(ServeError::Setting(format!(
                    "two states have the type {name}: {advice}"
                )));
            }
            declared.push(*kind);
        }
        let inherited = parent.map(|parent| parent.middleware.clone()).unwrap_or_default();
        let mount = Arc::new(Mount {
            parent: parent.cloned(),
            prefix: format!("{}{}", parent.map_or("", |parent| &parent.prefix), contents.prefix),
            middleware: inherited.into_iter().chain(contents.middleware).collect(),
            declared,
            values: Default::default(),
        });
        if let Some((_, name, _)) = stages.on_shutdown.iter().find(|it| !mount.declares(it.0)) {
            let mistake = format!("on_shutdown takes State<{name}>, which nothing provides");
            return Err(ServeError::Setting(mistake));
        }
        let handle = ServerHandle { runtime: runtime.clone(), mount: mount.clone() };
        contents.tools.into_iter().try_for_each(|tool| handle.add_tool(tool))?;
        contents.resources.into_iter().try_for_each(|resource| handle.add_resource(resource))?;
        contents.prompts.into_iter().try_for_each(|prompt| handle.add_prompt(prompt))?;
        all.push(Self { handle, stages });
        let mut inner = contents.mounted.into_iter();
        inner.try_for_each(|inner| Self::register(runtime, inner, Some(&mount), all))
    }

    /// A worker builds no state that its tool does not take, and starts no background work.
    pub(super) fn keep_only_state_for(&mut self, tool: &Entry) {
        let provides = |kind| {
            tool.mount.provider(kind).is_some_and(|it| std::ptr::eq(it, &*self.handle.mount))
        };
        let takes = |kind| tool.parameters.states.iter().any(|(taken, _)| *taken == kind);
        self.stages.states.retain(|state| takes(state.kind) && provides(state.kind));
        self.stages.before_ready.clear();
        self.stages.on_start.clear();
    }

    /// Runs its hooks for shutdown, and drops its state.
    pub(super) async fn clean_up(self) {
        for (.., hook) in self.stages.on_shutdown.into_iter().rev() {
            let _ = tokio::spawn(hook(self.handle.clone())).await;
        }
        let _ = tokio::task::spawn_blocking(move || self.handle.mount.clear()).await;
    }
}
