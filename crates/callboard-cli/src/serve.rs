//! `callboard serve`.

use std::path::PathBuf;
use std::process::ExitCode;

use callboard::Server;
use callboard_gateway::{Config, UpstreamConfig};
use clap::{ArgMatches, FromArgMatches};
use serde_json::{Value, json};

use crate::{Failure, terminal, words};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    mut_group("upstream", |options| options.requires("command")),
    after_help = "\
Examples:
  callboard serve --http 127.0.0.1:8000 -- python server.py
  callboard serve --tool build.task=true --tool drop.hidden=true -- npx some-server
  callboard serve callboard.toml"
)]
pub(crate) struct Serve {
    /// A callboard.toml, or a host's JSON file with `mcpServers` [default: callboard.toml]
    #[arg(value_name = "FILE", conflicts_with_all = ["command", "upstream", "env", "tool"])]
    file: Option<PathBuf>,
    /// The stdio server to host, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// The name that clients are told [default: from the file or the command]
    #[arg(long)]
    name: Option<String>,
    /// Check the configuration and exit, starting nothing
    #[arg(long)]
    check: bool,
    /// Give the server a variable; a bare NAME passes on Callboard's own
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = words::variable)]
    #[arg(requires = "command", help_heading = "With a command")]
    env: Vec<(String, String)>,
    /// Set a tool's timeout, max_concurrency, max_queue, rate_limit, token_budget, scopes,
    /// hidden or task; the tool * is every tool
    #[arg(long, value_name = "TOOL.KEY=VALUE", value_parser = tool_setting)]
    #[arg(requires = "command", help_heading = "With a command")]
    tool: Vec<(String, String, Value)>,
    /// They are read once the keys that have no flag are known.
    #[command(flatten, next_help_heading = "With a command")]
    _options: UpstreamConfig,
}

fn tool_setting(text: &str) -> Result<(String, String, Value), &'static str> {
    let parts =
        text.split_once('=').and_then(|(path, value)| Some((path.rsplit_once('.')?, value)));
    let ((tool, key), value) = parts.ok_or("expected something like search.timeout=30s")?;
    let value = match key {
        "scopes" => value.split(',').collect(),
        _ => serde_json::from_str(value).unwrap_or(value.into()),
    };
    Ok((tool.into(), key.replace('-', "_"), value))
}

pub(crate) fn bare_server(name: &str) -> Server {
    // At `info`, rmcp prints each handshake whole.
    Server::new(name).version(env!("CARGO_PKG_VERSION")).log("info,rmcp=warn")
}

impl Serve {
    pub(crate) fn run(self, flags: &ArgMatches) -> Result<ExitCode, Failure> {
        let config = self.config(flags).map_err(Failure::usage)?;
        config.warnings.iter().for_each(terminal::warn);
        if self.check {
            let (servers, tools) = (config.servers.len(), config.tool_names().count());
            terminal::print(&format!("Valid. Servers: {servers}. Command tools: {tools}."))?;
            return Ok(ExitCode::SUCCESS);
        }
        let server =
            bare_server(self.name.as_ref().or(config.name.as_ref()).map_or("callboard", |it| it));
        Ok(config.add_to(server).map_err(Failure::usage)?.run_with(flags))
    }

    fn config(&self, flags: &ArgMatches) -> Result<Config, String> {
        if self.command.is_empty() {
            let usual = PathBuf::from("callboard.toml");
            if self.file.is_none() && !usual.exists() {
                return Err("name a file, or a command after `--`, or write callboard.toml".into());
            }
            let file = self.file.as_ref().unwrap_or(&usual);
            let is_settings = file.extension().is_some_and(|it| it == "toml" || it == "json");
            let hint = if is_settings { "" } else { "\nTo host a program, put it after `--`." };
            return Config::load(file).map_err(|mistake| mistake + hint);
        }
        let env: Value = self.env.iter().cloned().collect();
        let mut server = json!({ "command": self.command, "env": env });
        for (tool, key, value) in &self.tool {
            match (&mut server["tools"][tool][key], value) {
                (Value::Array(scopes), Value::Array(more)) => scopes.extend(more.clone()),
                (setting, _) => *setting = value.clone(),
            }
        }
        let mut server = UpstreamConfig::from_json(server)?;
        server.update_from_arg_matches(flags).map_err(|error| error.to_string())?;
        let (mut config, name) = (Config::default(), words::name_of(&self.command));
        let name = config.name.insert(self.name.clone().unwrap_or(name));
        config.servers.insert(name.clone(), server);
        Ok(config)
    }
}
