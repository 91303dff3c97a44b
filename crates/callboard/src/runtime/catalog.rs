//! The registries of tools, resources and prompts, which can change while the server runs.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use callboard_protocol::{Definition, Revision, TemplateDefinition};
use parking_lot::Mutex;

use super::entry::{Body, Entry};
use crate::isolation::pool::Workers;
use crate::runtime::Registry;

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) tools: Shelf,
    pub(crate) resources: Shelf,
    pub(crate) templates: Shelf,
    pub(crate) prompts: Shelf,
    /// Held while an entry is added along with the tools that it brings.
    pub(crate) adding: Mutex<()>,
    /// Serves the URIs that no resource or template matches.
    pub(crate) fallback: Mutex<Option<Arc<Entry>>>,
}

impl Catalog {
    pub(crate) fn shelf_for(&self, entry: &Entry) -> &Shelf {
        match &entry.body {
            Body::Tool(_) | Body::TaskMethods => &self.tools,
            Body::Resource(resource) if resource.template.is_some() => &self.templates,
            Body::Resource(_) => &self.resources,
            Body::Prompt(_) => &self.prompts,
        }
    }

    pub(crate) fn workers(&self) -> Vec<Arc<Workers>> {
        let tools = self.tools.listing();
        tools.entries.iter().filter_map(|entry| entry.tool()?.workers.clone()).collect()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Entry>> {
        let shelves = [&self.tools, &self.resources, &self.templates, &self.prompts];
        shelves.into_iter().flat_map(|shelf| shelf.listing().entries.clone()).collect()
    }
}

/// One registry. A call only reads the map; lists read a snapshot that a change discards.
#[derive(Default)]
pub(crate) struct Shelf {
    by_key: Registry<String, Arc<Entry>>,
    order: Mutex<Order>,
}

#[derive(Default)]
struct Order {
    by_id: BTreeMap<u64, Arc<Entry>>,
    snapshot: Option<Arc<Listing>>,
}

/// A shelf at one moment, in the order of registration.
pub(crate) struct Listing {
    pub(crate) entries: Vec<Arc<Entry>>,
    /// Each entry's definition, serialized once for each revision that asks, and once more for
    /// clients with the tasks extension.
    rendered: [OnceLock<Vec<String>>; Revision::ALL.len() + 1],
}

impl Shelf {
    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        self.by_key.get(key).map(|entry| entry.clone())
    }

    /// Adds all of the entries, or none and gives the one whose key is taken. With `replaces`, the
    /// first takes the place of any that has its key.
    pub(crate) fn insert<'a>(
        &self,
        entries: &'a [Arc<Entry>],
        replaces: bool,
    ) -> Result<(), &'a Entry> {
        let mut order = self.order.lock();
        for (place, entry) in entries.iter().enumerate() {
            let is_taken = self.by_key.contains_key(entry.key()) && !(replaces && place == 0);
            if is_taken || entries[..place].iter().any(|earlier| earlier.key() == entry.key()) {
                return Err(entry);
            }
        }
        for entry in entries.iter().rev() {
            let replaced = self.by_key.insert(entry.key().into(), entry.clone());
            replaced.map(|replaced| order.by_id.remove(&replaced.id));
            order.by_id.insert(entry.id, entry.clone());
        }
        order.snapshot = None;
        Ok(())
    }

    pub(crate) fn remove(&self, key: &str) -> Option<Arc<Entry>> {
        let mut order = self.order.lock();
        let (_, entry) = self.by_key.remove(key)?;
        order.by_id.remove(&entry.id);
        order.snapshot = None;
        Some(entry)
    }

    pub(crate) fn listing(&self) -> Arc<Listing> {
        let Order { by_id, snapshot } = &mut *self.order.lock();
        let take = || {
            let entries = by_id.values().cloned().collect();
            Arc::new(Listing { entries, rendered: Default::default() })
        };
        snapshot.get_or_insert_with(take).clone()
    }
}

impl Listing {
    pub(crate) fn definitions(&self, revision: Revision, has_tasks: bool) -> &[String] {
        let render = |entry: &Arc<Entry>| match &entry.body {
            Body::Tool(tool) => tool.definition_for(revision, has_tasks).to_json(revision),
            Body::TaskMethods => String::new(),
            Body::Resource(resource) if resource.template.is_some() => {
                TemplateDefinition(resource.definition.clone()).to_json(revision)
            }
            Body::Resource(resource) => resource.definition.to_json(revision),
            Body::Prompt(prompt) => prompt.definition.to_json(revision),
        };
        self.rendered[revision as usize + usize::from(has_tasks)]
            .get_or_init(|| self.entries.iter().map(render).collect())
    }
}
