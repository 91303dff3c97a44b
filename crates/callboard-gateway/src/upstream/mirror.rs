//! Keeping Callboard's tools, resources and prompts the same as an upstream's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use callboard::{
    CompletionRequest, Context, HandlerError, Prompt, PromptDefinition, Resource, ResourceContents,
    ResourceDefinition, Tool, ToolCall, ToolDefinition,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Upstream;
use super::json::read_tool_result;
use super::link::{Link, RESERVED};
use crate::config::{EVERY_TOOL, as_name};

const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// The tools that Callboard adds when a tool is a task or has a budget.
const CALLBOARDS_OWN: [&str; 3] = ["wait_for_task", "cancel_task", "read_output"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Tool,
    Prompt,
    Resource,
    Template,
}

/// Each kind's list method, the member that holds the list, and the member that names an item.
const LISTS: [(Kind, &str, &str, &str); 4] = [
    (Kind::Tool, "tools/list", "tools", "name"),
    (Kind::Prompt, "prompts/list", "prompts", "name"),
    (Kind::Resource, "resources/list", "resources", "uri"),
    (Kind::Template, "resources/templates/list", "resourceTemplates", "uriTemplate"),
];

/// The definitions last seen, by the server's own names, and whether each is being offered.
pub(super) type Mirrored = HashMap<(Kind, String), (Value, bool)>;

impl Upstream {
    /// Reads the lists, and changes only what differs, so that limits and running calls carry on.
    pub(super) async fn mirror(self: &Arc<Self>, link: &Link) -> Result<(), String> {
        for (kind, method, member, key) in LISTS {
            let listed = tokio::time::timeout(LIST_TIMEOUT, link.list(method, member)).await;
            let listed = listed.map_err(|_| format!("it did not answer {method}"))?;
            let mut listed = listed.map_err(|error| format!("its {method} failed: {error}"))?;
            let name_of = |item: &Value| item[key].as_str().unwrap_or_default().to_owned();
            // Last, so that they give way to Callboard's own wherever the server lists them.
            listed.sort_by_cached_key(|item| {
                CALLBOARDS_OWN.contains(&&*self.public_name(kind, &name_of(item)))
            });
            let mut names: HashSet<_> = listed.iter().map(name_of).collect();
            let mut mirrored = self.mirrored.lock();
            mirrored.retain(|(its_kind, name), (_, is_offered)| {
                let stays = *its_kind != kind || names.contains(name);
                if !stays && *is_offered {
                    self.withdraw(kind, name);
                }
                stays
            });
            for item in listed {
                let name = name_of(&item);
                let known = mirrored.get(&(kind, name.clone()));
                // Of two with one name, the first stands.
                if !names.remove(&name) || known.is_some_and(|(definition, _)| *definition == item)
                {
                    continue;
                }
                let replaces = known.is_some_and(|(_, is_offered)| *is_offered);
                let offered = self.offer(kind, &name, item.clone(), replaces).inspect_err(|why| {
                    tracing::warn!(server = self.name, "{name:?} is left out: {why}");
                });
                if replaces && offered.is_err() {
                    self.withdraw(kind, &name);
                }
                mirrored.insert((kind, name), (item, offered.unwrap_or(false)));
            }
        }
        Ok(())
    }

    /// A misspelt name would leave the real tool without its limits, or in plain sight.
    pub(super) fn check_tool_settings(&self) -> Result<(), String> {
        let mirrored = self.mirrored.lock();
        let is_known =
            |name: &str| name == EVERY_TOOL || mirrored.contains_key(&(Kind::Tool, name.into()));
        let Some(unknown) = self.config.tools.keys().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let tools = mirrored.keys().filter(|(kind, _)| *kind == Kind::Tool);
        let mut names: Vec<_> = tools.map(|(_, name)| name.as_str()).collect();
        names.sort_unstable();
        Err(format!("it has no tool {unknown:?} to configure; it has {}", names.join(", ")))
    }

    fn public_name(&self, kind: Kind, name: &str) -> String {
        let name = match self.config.prefix.as_deref() {
            None | Some("") => name.to_owned(),
            Some(prefix) => format!("{prefix}_{name}"),
        };
        match kind {
            Kind::Tool => as_name(&name),
            _ => name,
        }
    }

    fn withdraw(&self, kind: Kind, name: &str) {
        match kind {
            Kind::Tool => self.handle.remove_tool(&self.public_name(kind, name)),
            Kind::Prompt => self.handle.remove_prompt(&self.public_name(kind, name)),
            Kind::Resource | Kind::Template => self.handle.remove_resource(name),
        };
    }

    /// Says whether it is offered, which a hidden tool is not.
    fn offer(
        self: &Arc<Self>,
        kind: Kind,
        name: &str,
        mut definition: Value,
        replaces: bool,
    ) -> Result<bool, Box<dyn std::error::Error>> {
        if name.is_empty() {
            return Err("it has no name".into());
        }
        let handle = &self.handle;
        match kind {
            Kind::Tool => {
                let Some(tool) = self.tool(name, serde_json::from_value(definition)?) else {
                    return Ok(false);
                };
                if replaces { handle.replace_tool(tool) } else { handle.add_tool(tool) }
            }
            Kind::Prompt => {
                let prompt = self.prompt(serde_json::from_value(definition)?);
                if replaces { handle.replace_prompt(prompt) } else { handle.add_prompt(prompt) }
            }
            Kind::Resource | Kind::Template => {
                definition["uri"] = name.into();
                let resource = self.resource(serde_json::from_value(definition)?);
                if replaces {
                    handle.replace_resource(resource)
                } else {
                    handle.add_resource(resource)
                }
            }
        }?;
        Ok(true)
    }

    fn tool(self: &Arc<Self>, name: &str, definition: ToolDefinition) -> Option<Tool> {
        let settings = [EVERY_TOOL, name].map(|key| self.config.tools.get(key));
        let is_hidden =
            settings.iter().flatten().filter_map(|it| it.hidden).next_back() == Some(true);
        if is_hidden || !self.config.tool_filter.passes(name) {
            return None;
        }
        let (upstream, quoted) = (self.clone(), json!(name).to_string());
        let tool = Tool::forwarded(definition, move |call: ToolCall| {
            let (upstream, members) = (upstream.clone(), invocation(&quoted, call.raw_arguments()));
            async move {
                let json = upstream.forward(call.context(), "tools/call", &members).await?;
                let mut result = read_tool_result(call.context(), &json)?;
                result.meta.take_if(|meta| {
                    meta.retain(|key, _| !key.starts_with(RESERVED));
                    meta.is_empty()
                });
                Ok(result)
            }
        });
        let tool = tool.name(self.public_name(Kind::Tool, name));
        let tool = self.config.scopes.iter().fold(tool, Tool::scope);
        Some(settings.iter().flatten().fold(tool, |tool, settings| settings.limit(tool)))
    }

    fn prompt(self: &Arc<Self>, definition: PromptDefinition) -> Prompt {
        let name = definition.name.clone();
        let (upstream, quoted) = (self.clone(), json!(name).to_string());
        let prompt = Prompt::forwarded(definition, move |context, arguments| {
            let (upstream, members) = (upstream.clone(), invocation(&quoted, &arguments));
            async move {
                context.parse_json(&upstream.forward(&context, "prompts/get", &members).await?)
            }
        });
        let (upstream, reference) = (self.clone(), json!({ "type": "ref/prompt", "name": name }));
        let prompt = prompt
            .name(self.public_name(Kind::Prompt, &name))
            .complete(move |it, typed| upstream.clone().complete(it, reference.clone(), typed));
        self.config.scopes.iter().fold(prompt, Prompt::scope)
    }

    fn resource(self: &Arc<Self>, definition: ResourceDefinition) -> Resource {
        let reference = json!({ "type": "ref/resource", "uri": definition.uri });
        let (reader, upstream) = (self.clone(), self.clone());
        let resource = Resource::forwarded(definition, move |context| reader.clone().read(context))
            .complete(move |it, typed| upstream.clone().complete(it, reference.clone(), typed));
        self.config.scopes.iter().fold(resource, Resource::scope)
    }

    pub(super) async fn read(
        self: Arc<Self>,
        context: Context,
    ) -> Result<Vec<ResourceContents>, HandlerError> {
        #[derive(Deserialize)]
        struct Read {
            contents: Vec<ResourceContents>,
        }
        let members = format!(r#""uri":{}"#, json!(context.uri()));
        let json = self.forward(&context, "resources/read", &members).await?;
        Ok(context.parse_json::<Read>(&json)?.contents)
    }

    async fn complete(
        self: Arc<Self>,
        context: Context,
        reference: Value,
        typed: CompletionRequest,
    ) -> Result<Vec<String>, HandlerError> {
        let argument = json!({ "name": typed.argument, "value": typed.value });
        let filled = json!({ "arguments": typed.filled });
        let members = format!(r#""ref":{reference},"argument":{argument},"context":{filled}"#);
        match self.forward(&context, "completion/complete", &members).await {
            Ok(json) => {
                Ok(Vec::deserialize(&context.parse_json::<Value>(&json)?["completion"]["values"])?)
            }
            // Callboard declares completion, whether or not the server does.
            Err(_) if !self.offers("completions") => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

fn invocation(quoted_name: &str, arguments: &str) -> String {
    format!(r#""name":{quoted_name},"arguments":{arguments}"#)
}
