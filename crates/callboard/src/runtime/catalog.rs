//! What a server offers: its tools, resources and prompts, which can change while it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callboard_protocol::{CacheHint, Definition, Revision, TemplateDefinition};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use super::{Arguments, Body, Entry, Extensions};
use crate::outcome::DefinitionError;
use crate::primitives::Table;

/// What web servers allow in a request line. It also bounds the cost of trying every template.
pub(crate) const LONGEST_URI: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) tools: Registry,
    pub(crate) resources: Registry,
    pub(crate) templates: Registry,
    pub(crate) prompts: Registry,
    /// Held while an entry is added along with the tools that it brings.
    pub(crate) adding: Mutex<()>,
    /// Serves the URIs that no resource or template matches.
    pub(crate) fallback: Mutex<Option<Arc<Entry>>>,
    pub(crate) instructions: RwLock<Vec<String>>,
    pub(crate) list_cache: CacheHint,
}

impl Catalog {
    /// Adds entries of one kind, all or none. With `replaces`, the first takes the place of any
    /// that has its key.
    pub(crate) fn insert(
        &self,
        group: &[Arc<Entry>],
        replaces: bool,
    ) -> Result<(), DefinitionError> {
        let (first, info) = (&group[0], &group[0].info);
        let registry = match &first.body {
            Body::Tool(_) | Body::Methods => &self.tools,
            Body::Resource(resource) if resource.template.is_some() => &self.templates,
            Body::Resource(_) => &self.resources,
            Body::Prompt(_) => &self.prompts,
        };
        registry.insert(group, replaces).map_err(|clash| {
            let reason = match clash.info.id == info.id {
                true => "it is registered twice".into(),
                false => {
                    format!("it needs Callboard's own `{}`, and that name is taken", clash.key())
                }
            };
            DefinitionError { kind: info.kind, name: first.key().into(), reason }
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<Entry>> {
        let registries = [&self.tools, &self.resources, &self.templates, &self.prompts];
        registries.into_iter().flat_map(|registry| registry.listing().entries.clone()).collect()
    }

    /// Gives the JSON of a template's variables too. The error adds to "Unknown resource".
    pub(crate) fn find_resource(&self, uri: &str) -> Result<(Arc<Entry>, Arguments), &'static str> {
        if uri.len() > LONGEST_URI {
            return Err("");
        }
        if let Some(entry) = self.resources.get(uri) {
            return Ok((entry, Arguments::None));
        }
        for entry in &self.templates.listing().entries {
            let Some(resource) = entry.resource() else { continue };
            let Some(values) = resource.template.as_ref().and_then(|it| it.matches(uri)) else {
                continue;
            };
            if !resource.allows_any_path && values.iter().any(|(_, value)| leaves_its_folder(value))
            {
                return Err(" (a variable may not be an absolute path or contain `..`)");
            }
            let values = values.into_iter().map(|(name, value)| (name.to_owned(), value.into()));
            let json = Value::Object(values.collect()).to_string();
            return Ok((entry.clone(), Arguments::Made(json.into())));
        }
        self.fallback.lock().clone().map(|entry| (entry, Arguments::None)).ok_or("")
    }
}

/// Whether joining this to a folder, on any system, could name a file outside it.
fn leaves_its_folder(value: &str) -> bool {
    let has_drive = matches!(value.as_bytes(), [letter, b':', rest @ ..]
        if letter.is_ascii_alphabetic() && (cfg!(windows) || matches!(rest, [b'/' | b'\\', ..])));
    has_drive
        || value.starts_with(['/', '\\'])
        || value.contains('\0')
        || value.split(['/', '\\']).any(|segment| segment == "..")
}

/// One registry. A call only reads the map; lists read a snapshot that a change discards.
#[derive(Default)]
pub(crate) struct Registry {
    by_key: Table<String, Arc<Entry>>,
    order: Mutex<Order>,
}

#[derive(Default)]
struct Order {
    by_id: BTreeMap<u64, Arc<Entry>>,
    snapshot: Option<Arc<Listing>>,
}

/// A registry at one moment, in the order of registration.
pub(crate) struct Listing {
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The definitions, serialized once for each revision and set of declared extensions that asks.
    rendered: Mutex<HashMap<(u8, u64), Rendered>>,
}

/// `None` for a definition that is hidden.
type Rendered = Arc<[Option<String>]>;

impl Registry {
    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        self.by_key.get(key).map(|entry| entry.clone())
    }

    /// Fails with the entry whose key is taken.
    fn insert<'a>(&self, entries: &'a [Arc<Entry>], replaces: bool) -> Result<(), &'a Entry> {
        let mut order = self.order.lock();
        for (place, entry) in entries.iter().enumerate() {
            let is_taken = self.by_key.contains_key(entry.key()) && !(replaces && place == 0);
            if is_taken || entries[..place].iter().any(|earlier| earlier.key() == entry.key()) {
                return Err(entry);
            }
        }
        for entry in entries.iter().rev() {
            let replaced = self.by_key.insert(entry.key().into(), entry.clone());
            replaced.map(|replaced| order.by_id.remove(&replaced.info.id));
            order.by_id.insert(entry.info.id, entry.clone());
        }
        order.snapshot = None;
        Ok(())
    }

    pub(crate) fn remove(&self, key: &str) -> Option<Arc<Entry>> {
        let mut order = self.order.lock();
        let (_, entry) = self.by_key.remove(key)?;
        order.by_id.remove(&entry.info.id);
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
    pub(crate) fn definitions(
        &self,
        by: &Extensions,
        revision: Revision,
        declared: u64,
    ) -> Rendered {
        let render = |entry: &Arc<Entry>| match &entry.body {
            Body::Tool(tool) => by.present(tool, revision, declared),
            Body::Resource(it) if it.template.is_some() => {
                Some(TemplateDefinition(it.definition.clone()).to_json(revision))
            }
            Body::Resource(resource) => Some(resource.definition.to_json(revision)),
            Body::Prompt(prompt) => Some(prompt.definition.to_json(revision)),
            Body::Methods => None,
        };
        let render_all = || self.entries.iter().map(render).collect();
        self.rendered.lock().entry((revision as u8, declared)).or_insert_with(render_all).clone()
    }
}
