//! `callboard list`.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

use super::{Client, Connection, print_json};
use crate::{Failure, terminal};

/// Each list's member in the JSON, its heading, and the member that names an item.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("tools", "TOOL", "name"),
    ("resources", "RESOURCE", "uri"),
    ("resourceTemplates", "TEMPLATE", "uriTemplate"),
    ("prompts", "PROMPT", "name"),
];
const LONGEST_CELL: usize = 60;

#[derive(clap::Args)]
pub(crate) struct List {
    /// The server's URL
    #[arg(conflicts_with = "command")]
    url: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl List {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let (url, _) = self.connection.split(self.url.as_slice())?;
        let mut lists = self.connection.with_client(url, fetch)?;
        let mut tables = Vec::new();
        for (member, heading, key) in SECTIONS {
            let items = lists[member].as_array().into_iter().flatten();
            let rows: Vec<_> = items.map(|item| Row::of(item, key)).collect();
            tables.extend((!rows.is_empty()).then(|| table(heading, &rows)));
            lists["tokens"][member] = rows.into_iter().map(|it| (it.name, it.tokens)).collect();
        }
        Ok(match &tables[..] {
            _ if self.connection.json => print_json(&lists),
            [] => terminal::print("The server offers nothing."),
            tables => terminal::print(&tables.join("\n\n")),
        }?)
    }
}

struct Row {
    name: String,
    arguments: String,
    tokens: usize,
    description: String,
}

impl Row {
    fn of(item: &Value, key: &str) -> Self {
        let text = |key| item[key].as_str().unwrap_or_default().to_owned();
        Self {
            name: text(key),
            arguments: arguments(item),
            tokens: callboard::estimate_tokens(&item.to_string()),
            description: text("description"),
        }
    }
}

fn table(heading: &str, rows: &[Row]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header([heading, "ARGUMENTS", "TOKENS", "DESCRIPTION"]);
    for Row { name, arguments, tokens, description } in rows {
        let name = terminal::harmless(name);
        table.add_row([name, cell(arguments), tokens.to_string(), cell(description)]);
    }
    let total: usize = rows.iter().map(|row| row.tokens).sum();
    table.add_row([format!("{} in all", rows.len()), String::new(), total.to_string()]);
    if let Some(tokens) = table.column_mut(2) {
        tokens.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

async fn fetch(client: &Client) -> Result<Value, Failure> {
    let info = json!(client.peer_info());
    let offers = |capability: &str| info["capabilities"][capability].is_object();
    let mut lists = json!({ "tools": [], "resources": [], "resourceTemplates": [], "prompts": [] });
    if offers("tools") {
        lists["tools"] = json!(client.list_all_tools().await?);
    }
    if offers("resources") {
        lists["resources"] = json!(client.list_all_resources().await?);
        match client.list_all_resource_templates().await {
            Err(rmcp::ServiceError::McpError(error))
                if error.code.0 == callboard::RpcError::METHOD_NOT_FOUND => {}
            templates => lists["resourceTemplates"] = json!(templates?),
        }
    }
    if offers("prompts") {
        lists["prompts"] = json!(client.list_all_prompts().await?);
    }
    Ok(lists)
}

/// A tool's or a prompt's arguments, with `?` after the optional ones.
fn arguments(item: &Value) -> String {
    let schema = &item["inputSchema"];
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let of_tool = (schema["properties"].as_object().into_iter().flatten())
        .map(|(name, _)| (name.as_str(), required.iter().any(|it| it == name)));
    let of_prompt = (item["arguments"].as_array().into_iter().flatten())
        .map(|it| (it["name"].as_str().unwrap_or_default(), it["required"] == true));
    let mark = |(name, is_required)| format!("{name}{}", if is_required { "" } else { "?" });
    of_tool.chain(of_prompt).map(mark).collect::<Vec<_>>().join(", ")
}

fn cell(text: &str) -> String {
    let line = terminal::harmless(text.trim().lines().next().unwrap_or_default());
    match line.char_indices().nth(LONGEST_CELL) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}
