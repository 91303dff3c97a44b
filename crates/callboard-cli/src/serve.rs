//! `callboard serve`.

use std::path::PathBuf;
use std::process::ExitCode;

use callboard::Server;
use clap::ArgMatches;
use serde_json::{Value, json};

use crate::config::{self, Config, Sharing, without_nulls};
use crate::{Failure, commands, hosted, program};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "\
Examples:
  callboard serve --http 127.0.0.1:8000 -- python server.py
  callboard serve --tool build.task=true --tool drop.hidden=true -- npx some-server
  callboard serve callboard.toml"
)]
pub(crate) struct Serve {
    /// A callboard.toml, or a host's JSON file with `mcpServers` [default: callboard.toml]
    #[arg(value_name = "FILE", conflicts_with_all = ["command", "OneServer"])]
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
    #[command(flatten)]
    server: OneServer,
}

#[derive(clap::Args, serde::Serialize)]
#[group(requires = "command")]
#[command(next_help_heading = "With a command")]
struct OneServer {
    /// Give the server a variable; a bare NAME passes on Callboard's own
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = program::variable)]
    #[serde(skip)]
    env: Vec<(String, String)>,
    /// Set a tool's timeout, max_concurrency, max_queue, rate_limit, token_budget, scopes,
    /// hidden or task; the tool * is every tool
    #[arg(long, value_name = "TOOL.KEY=VALUE", value_parser = tool_setting)]
    #[serde(skip)]
    tool: Vec<(String, String, Value)>,
    /// Who shares a process [default: auto]
    #[arg(long)]
    sharing: Option<Sharing>,
    /// The size of the pool of shared processes [default: 1]
    #[arg(long, value_name = "N")]
    shared_processes: Option<usize>,
    /// The most callers that have a process of their own [default: 64]
    #[arg(long, value_name = "N")]
    max_caller_processes: Option<usize>,
    /// Idle time before a caller's own process ends [default: 30m]
    #[arg(long, value_name = "TIME")]
    caller_process_idle: Option<String>,
    /// Time that the server gets to start [default: 2m]
    #[arg(long, value_name = "TIME")]
    start_timeout: Option<String>,
    /// Silence after a ping before a restart [default: 10s, or 60s in a call]
    #[arg(long, value_name = "TIME")]
    hang_timeout: Option<String>,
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
        let config = self.config().map_err(Failure::usage)?;
        if self.check {
            let (servers, tools) = (config.servers.len(), config.tools.len());
            crate::terminal::print(&format!("Valid. Servers: {servers}. Command tools: {tools}."))?;
            return Ok(ExitCode::SUCCESS);
        }
        let name = self.name.or(config.name).unwrap_or("callboard".into());
        let mut server = bare_server(&name);
        server = config.instructions.into_iter().fold(server, Server::instructions);
        for (name, tool) in &config.tools {
            // Only a warning, since the other tools work, and it may yet be installed.
            if let Err(why) = commands::program_of(tool).map_or(Ok(()), |it| it.check_exists()) {
                crate::terminal::warn(format!("tools.{name}: {why}"));
            }
            server = server.tool(commands::define(name, tool).map_err(Failure::usage)?);
        }
        let is_http = flags.get_one::<Option<String>>("http").is_some_and(Option::is_some);
        // State is dropped after the last call, which gives the processes time to end by SIGTERM.
        let (open, closing) = tokio::sync::watch::channel(());
        let host = move |handle| hosted::host(handle, config.servers, is_http, closing);
        Ok(server.state(open).before_ready(host).run_with(flags))
    }

    fn config(&self) -> Result<Config, String> {
        if self.command.is_empty() {
            let usual = PathBuf::from("callboard.toml");
            if self.file.is_none() && !usual.exists() {
                return Err("name a file, or a command after `--`, or write callboard.toml".into());
            }
            let file = self.file.as_ref().unwrap_or(&usual);
            let is_settings = file.extension().is_some_and(|it| it == "toml" || it == "json");
            let hint = if is_settings { "" } else { "\nTo host a program, put it after `--`." };
            return config::load(file).map_err(|mistake| mistake + hint);
        }
        let mut server = without_nulls(json!(self.server));
        server["command"] = json!(self.command);
        for (name, value) in &self.server.env {
            server["env"][name] = json!(value);
        }
        for (tool, key, value) in &self.server.tool {
            match (&mut server["tools"][tool][key], value) {
                (Value::Array(scopes), Value::Array(more)) => scopes.extend(more.clone()),
                (setting, _) => *setting = value.clone(),
            }
        }
        let server = config::read(server).map_err(|mistake| mistake.to_string())?;
        let name = self.name.clone().unwrap_or_else(|| program::name_of(&self.command));
        Ok(Config {
            name: Some(name.clone()),
            servers: [(name, server)].into(),
            ..Config::default()
        })
    }
}
