//! Checking a definition as it joins a server, and making its entry.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use callboard_protocol::headers::Mirror;
use callboard_protocol::{Revision, ToolDefinition, UriTemplate};
use callboard_schema::Conversion;

use super::{
    Body, Common, Entry, Executor, Mount, Parameters, Prompt, Resource, ResourceBody, Runtime, Tool,
};
use crate::admission::{Gate, Lane};
use crate::caller::check_scope;
use crate::observer::HandlerInfo;
use crate::outcome::DefinitionError;
use crate::primitives::next_id;

/// Hosts put the server's name in front of a tool's, and cut the whole at 64 characters.
const LONG_NAME: usize = 48;
/// Codex strips the descriptions from a larger schema.
const LARGE_SCHEMA: usize = 5000;
/// Enough for blocking I/O to overlap well, and little to lose when every one of them hangs.
pub(crate) const THREADS_FOR_ONE_HANDLER: usize = 64;
/// Takes a burst without refusing, and leaves most of the server's queue to other handlers.
const QUEUE_FOR_ONE_HANDLER: usize = 1024;

/// Makes the entries of one mounted server.
pub(crate) struct Registrar<'a> {
    pub(crate) runtime: &'a Arc<Runtime>,
    pub(crate) mount: &'a Arc<Mount>,
}

impl Registrar<'_> {
    /// Adds a tool and the tools of the extensions that it brings into use, or none of them.
    pub(crate) fn add_tool(&self, tool: Tool, replaces: bool) -> Result<(), DefinitionError> {
        let (runtime, mut needed) = (self.runtime, Vec::new());
        let mut group = vec![self.tool(tool, &mut needed)?];
        let _adding = runtime.catalog.adding.lock();
        let needed = needed.into_iter().map(|place| &runtime.extensions.0[place]);
        let needed: Vec<_> = needed.filter(|(is_on, _)| !is_on.load(Relaxed)).collect();
        let outermost = Registrar { runtime, mount: self.mount.outermost() };
        for own in needed.iter().flat_map(|(_, extension)| extension.tools()) {
            group.push(outermost.tool(own, &mut Vec::new())?);
        }
        runtime.catalog.insert(&group, replaces)?;
        for (is_on, extension) in needed {
            is_on.store(true, Relaxed);
            extension.start(runtime);
        }
        Ok(())
    }

    /// Notes the places of the extensions that are `needed`.
    fn tool(&self, mut tool: Tool, needed: &mut Vec<usize>) -> Registered {
        let fault = self.name("tool", &mut tool.body.definition.name);
        let keeps_permit = tool.common.max_concurrency.is_some();
        self.check(&tool.common, &tool.body.definition.name).map_err(&fault)?;
        check_tool(&mut tool).map_err(&fault)?;
        tool.body.middleware.splice(..0, self.mount.middleware.iter().cloned());
        for (place, extension) in self.runtime.extensions.all().enumerate() {
            needed.extend(extension.prepare(&mut tool).map_err(&fault)?.then_some(place));
        }
        let name = tool.body.definition.name.clone();
        Ok(self.entry(("tool", name), tool.common, keeps_permit, Body::Tool(Box::new(tool.body))))
    }

    pub(crate) fn resource(&self, Resource { common, mut body }: Resource) -> Registered {
        let fault = self.name("resource", &mut body.definition.name);
        let (name, keeps_permit) = (body.definition.name.clone(), common.max_concurrency.is_some());
        self.check(&common, &name)
            .and_then(|()| check_resource(&common, &mut body))
            .map_err(fault)?;
        Ok(self.entry(("resource", name), common, keeps_permit, Body::Resource(Box::new(body))))
    }

    pub(crate) fn prompt(&self, Prompt { common, mut body }: Prompt) -> Registered {
        let fault = self.name("prompt", &mut body.definition.name);
        let (name, keeps_permit) = (body.definition.name.clone(), common.max_concurrency.is_some());
        self.check(&common, &name).map_err(fault)?;
        Ok(self.entry(("prompt", name), common, keeps_permit, Body::Prompt(Box::new(body))))
    }

    /// Prefixes a name, and gives the way to say what is wrong with its handler.
    fn name(
        &self,
        kind: &'static str,
        name: &mut String,
    ) -> Box<dyn Fn(String) -> DefinitionError> {
        name.insert_str(0, &self.mount.prefix);
        let name = name.clone();
        Box::new(move |reason| DefinitionError { kind, name: name.clone(), reason })
    }

    fn check(&self, common: &Common, name: &str) -> Result<(), String> {
        let Parameters { mistakes, states, .. } = &common.parameters;
        if !mistakes.is_empty() {
            return Err(mistakes.join("; "));
        }
        if let Some((_, name)) = states.iter().find(|(kind, _)| !self.mount.declares(*kind)) {
            return Err(format!(
                "it takes State<{name}>, which no `.state()` or `.lifespan()` of the server provides"
            ));
        }
        common.scopes.iter().try_for_each(|scope| check_scope(scope))?;
        if common.max_concurrency == Some(0) {
            return Err("`max_concurrency` must be at least 1".into());
        }
        if name.is_empty() || name.contains(char::is_control) {
            return Err("a name must not be empty or have control characters".into());
        }
        Ok(())
    }

    fn entry(
        &self,
        (kind, name): (&'static str, String),
        common: Common,
        keeps_permit: bool,
        body: Body,
    ) -> Arc<Entry> {
        let Runtime { settings, extensions, observers, .. } = &**self.runtime;
        let mut info = HandlerInfo { id: next_id(), kind, name, attachments: common.attachments };
        if let Body::Tool(tool) = &body {
            let definition = extensions.present(tool, Revision::MODERN, 0).unwrap_or_default();
            observers.0.iter().for_each(|observer| observer.register(&mut info, &definition));
        }
        let running = common.max_concurrency.unwrap_or(match common.executor {
            Executor::EventLoop => settings.most_for_one_handler(),
            Executor::ThreadPool => THREADS_FOR_ONE_HANDLER,
        });
        let queued = common.max_queue.unwrap_or(QUEUE_FOR_ONE_HANDLER);
        // A prompt's and a template's arguments are always strings, so they are always converted.
        let is_strict = settings.strict_arguments && matches!(body, Body::Tool(_));
        Arc::new(Entry {
            info: Arc::new(info),
            gate: match common.lane {
                Lane::Work => Gate::new(Lane::Work, running, queued, common.rate_limit),
                lane => Gate::beside_work(lane),
            },
            keeps_permit,
            timeout: common.timeout.unwrap_or(settings.timeout),
            requires: common.requires,
            scopes: common.scopes,
            parameters: common.parameters,
            conversion: if is_strict { Conversion::Strict } else { Conversion::Lossless },
            mount: self.mount.clone(),
            body,
        })
    }
}

type Registered = Result<Arc<Entry>, DefinitionError>;

fn check_tool(Tool { body, .. }: &mut Tool) -> Result<(), String> {
    body.definition.output_schema.take_if(|_| body.options.is_text_only);
    let ToolDefinition { name, input_schema, output_schema, .. } = &body.definition;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.len() > 128 || !name.chars().all(is_allowed) {
        return Err("a tool's name must be 1 to 128 ASCII letters, digits, `_`, `-` and `.`".into());
    }
    let mut schemas = [input_schema].into_iter().chain(output_schema);
    if !body.options.is_forwarded && schemas.any(|schema| schema["type"] != "object") {
        return Err("the root of a schema must have `\"type\": \"object\"`".into());
    }
    body.mirrors = Mirror::all_in(input_schema)?;
    if name.len() > LONG_NAME {
        tracing::warn!(tool = name, "long name: hosts add a prefix and cut it at 64 characters");
    }
    let bytes = input_schema.to_string().len();
    if bytes > LARGE_SCHEMA {
        let effect = "some hosts strip its descriptions past 5000 bytes";
        tracing::warn!(tool = name, bytes, "large schema: {effect}");
    }
    Ok(())
}

fn check_resource(common: &Common, body: &mut ResourceBody) -> Result<(), String> {
    body.subscription_scopes.iter().try_for_each(|scope| check_scope(scope))?;
    let uri = &body.definition.uri;
    let template = UriTemplate::parse(uri).map_err(|error| format!("in {uri:?}, {error}"))?;
    let scheme = uri.split_once(':').map_or("", |(scheme, _)| scheme);
    if !scheme.starts_with(|c: char| c.is_ascii_alphabetic() || c == '{') {
        return Err(format!("{uri:?} must start with a scheme, as in `notes://all`"));
    }
    for (name, _) in common.parameters.schema["properties"].as_object().into_iter().flatten() {
        if !template.variables().any(|variable| variable == name) {
            return Err(format!("{uri:?} has no `{{{name}}}` for the parameter `{name}`"));
        }
    }
    let is_template = template.variables().next().is_some();
    body.template = is_template.then_some(template);
    Ok(())
}
