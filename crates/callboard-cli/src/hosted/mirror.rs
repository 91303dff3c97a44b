//! Keeping Callboard's tools, resources and prompts the same as a hosted server's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callboard::{
    CompletionRequest, Context, HandlerError, Prompt, PromptDefinition, Resource, ResourceContents,
    ResourceDefinition, Tool, ToolCall, ToolDefinition, ToolResult,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Hosted;
use super::link::{Link, RESERVED};
use crate::config::{EVERY_TOOL, as_name};

const LIST_TIMEOUT: Duration = Duration::from_secs(60);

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

impl Hosted {
    /// Reads the lists, and changes only what differs, so that limits and running calls carry on.
    pub(super) async fn mirror(self: &Arc<Self>, link: &Link) -> Result<(), String> {
        for (kind, method, member, key) in LISTS {
            let listed = tokio::time::timeout(LIST_TIMEOUT, link.list(method, member)).await;
            let listed = listed.map_err(|_| format!("it did not answer {method}"))?;
            let listed = listed.map_err(|error| format!("its {method} failed: {error}"))?;
            let name_of = |item: &Value| item[key].as_str().unwrap_or_default().to_owned();
            let by_name: HashMap<_, _> = listed.iter().map(|item| (name_of(item), item)).collect();

            let mut mirrored = self.mirrored.lock();
            mirrored.retain(|(its_kind, name), (definition, is_offered)| {
                let stays = *its_kind != kind || by_name.get(name) == Some(&&*definition);
                if !stays && *is_offered {
                    self.withdraw(kind, name);
                }
                stays
            });
            for item in &listed {
                let name = name_of(item);
                mirrored.entry((kind, name.clone())).or_insert_with(|| {
                    let offered = self.offer(kind, &name, item.clone()).inspect_err(|why| {
                        tracing::warn!(server = self.name, "{name:?} is left out: {why}");
                    });
                    (item.clone(), offered.unwrap_or(false))
                });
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
    ) -> Result<bool, Box<dyn std::error::Error>> {
        if name.is_empty() {
            return Err("it has no name".into());
        }
        match kind {
            Kind::Tool => match self.tool(name, serde_json::from_value(definition)?) {
                Some(tool) => self.handle.add_tool(tool),
                None => return Ok(false),
            },
            Kind::Prompt => {
                self.handle.add_prompt(self.prompt(serde_json::from_value(definition)?))
            }
            Kind::Resource | Kind::Template => {
                definition["uri"] = name.into();
                self.handle.add_resource(self.resource(serde_json::from_value(definition)?))
            }
        }?;
        Ok(true)
    }

    fn tool(self: &Arc<Self>, name: &str, definition: ToolDefinition) -> Option<Tool> {
        let settings = [EVERY_TOOL, name].map(|key| self.config.tools.get(key));
        if settings.iter().flatten().filter_map(|it| it.hidden).next_back() == Some(true) {
            return None;
        }
        let (hosted, quoted) = (self.clone(), json!(name).to_string());
        let tool = Tool::forwarded(definition, move |call: ToolCall| {
            let (hosted, members) = (hosted.clone(), invocation(&quoted, call.raw_arguments()));
            async move {
                let mut result: ToolResult =
                    hosted.forward(call.context(), "tools/call", &members).await?;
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
        let (hosted, quoted) = (self.clone(), json!(name).to_string());
        let prompt = Prompt::forwarded(definition, move |context, arguments| {
            let (hosted, members) = (hosted.clone(), invocation(&quoted, &arguments));
            async move { hosted.forward(&context, "prompts/get", &members).await }
        });
        let (hosted, reference) = (self.clone(), json!({ "type": "ref/prompt", "name": name }));
        let prompt = prompt
            .name(self.public_name(Kind::Prompt, &name))
            .complete(move |it, typed| hosted.clone().complete(it, reference.clone(), typed));
        self.config.scopes.iter().fold(prompt, Prompt::scope)
    }

    fn resource(self: &Arc<Self>, definition: ResourceDefinition) -> Resource {
        let reference = json!({ "type": "ref/resource", "uri": definition.uri });
        let (reader, hosted) = (self.clone(), self.clone());
        let resource = Resource::forwarded(definition, move |context| reader.clone().read(context))
            .complete(move |it, typed| hosted.clone().complete(it, reference.clone(), typed));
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
        Ok(self.forward::<Read>(&context, "resources/read", &members).await?.contents)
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
        match self.forward::<Value>(&context, "completion/complete", &members).await {
            Ok(result) => Ok(Vec::deserialize(&result["completion"]["values"])?),
            // Callboard declares completion, whether or not the server does.
            Err(_) if !self.offers("completions") => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

fn invocation(quoted_name: &str, arguments: &str) -> String {
    format!(r#""name":{quoted_name},"arguments":{arguments}"#)
}
