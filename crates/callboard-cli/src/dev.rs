//! `callboard dev`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use serde_json::json;

use crate::{Failure, block_on, client, words};

const INSPECTOR: &str = "@modelcontextprotocol/inspector";

#[derive(clap::Args)]
pub(crate) struct Dev {
    /// The server's URL
    #[arg(conflicts_with = "command", value_parser = client::url)]
    url: Option<String>,
    /// Give the server a variable; a bare NAME passes on Callboard's own
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = words::variable)]
    #[arg(conflicts_with = "url")]
    env: Vec<(String, String)>,
    /// The stdio server to run [default: cargo run, in a Rust project]
    #[arg(last = true)]
    command: Vec<String>,
}

impl Dev {
    pub(crate) fn run(self) -> Result<ExitCode, Failure> {
        let env: serde_json::Value = self.env.into_iter().collect();
        let server = match (self.url, &self.command[..]) {
            (Some(url), _) => json!({ "type": "streamable-http", "url": url }),
            (None, [program, args @ ..]) => json!({ "command": program, "args": args, "env": env }),
            (None, []) if Path::new("Cargo.toml").exists() => {
                json!({ "command": "cargo", "args": ["run", "--quiet"], "env": env })
            }
            (None, []) => {
                return Err(Failure::usage(
                    "there is no Cargo.toml here: give a server's URL, or its command after `--`",
                ));
            }
        };
        // In a file, the server's arguments cannot be taken for the Inspector's own.
        let config = json!({ "mcpServers": { "dev": server } });
        let file = (tempfile::Builder::new().suffix(".json").tempfile())
            .and_then(|mut file| write!(file, "{config}").map(|()| file))
            .map_err(|error| format!("cannot write the Inspector's configuration: {error}"))?;
        let mut npx = Command::new(if cfg!(windows) { "npx.cmd" } else { "npx" });
        npx.args(["--yes", INSPECTOR, "--config"]).arg(file.path()).args(["--server", "dev"]);
        let cannot_run = |error| {
            format!(
                "the Inspector needs npx, which cannot be run ({error}). Install Node.js 22 or \
                 later, or use `callboard list` and `callboard call`, which need nothing"
            )
        };
        let status = block_on(async {
            let mut inspector = tokio::process::Command::from(npx).spawn()?;
            // Ctrl-C reaches the Inspector too. Outliving it lets the file be removed.
            tokio::spawn(tokio::signal::ctrl_c());
            inspector.wait().await
        })?;
        Ok(u8::from(!status.map_err(cannot_run)?.success()).into())
    }
}
