//! Where each host keeps its servers, and how it spells one.

use std::path::PathBuf;

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(name = "vscode")]
    VsCode,
    Codex,
}

impl Host {
    pub(super) fn user_file(self) -> Result<PathBuf, String> {
        let moved = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let (folder, file) = match self {
            Self::ClaudeDesktop => (dirs::config_dir(), "Claude/claude_desktop_config.json"),
            Self::ClaudeCode => {
                (moved("CLAUDE_CONFIG_DIR").or_else(dirs::home_dir), ".claude.json")
            }
            Self::Cursor => (dirs::home_dir(), ".cursor/mcp.json"),
            Self::VsCode => (dirs::config_dir(), "Code/User/mcp.json"),
            Self::Codex => (
                moved("CODEX_HOME").or_else(|| Some(dirs::home_dir()?.join(".codex"))),
                "config.toml",
            ),
        };
        Ok(folder.ok_or("there is no home folder: give --file")?.join(file))
    }

    pub(super) fn project_file(self) -> Result<PathBuf, String> {
        Ok(PathBuf::from(match self {
            Self::ClaudeDesktop => {
                return Err("Claude Desktop has no settings for a project".into());
            }
            Self::ClaudeCode => ".mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::VsCode => ".vscode/mcp.json",
            Self::Codex => ".codex/config.toml",
        }))
    }

    /// The top-level key that holds the servers.
    pub(super) fn section(self) -> &'static str {
        match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cursor => "mcpServers",
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
        }
    }

    pub(super) fn stdio_entry(self, command: &str, args: &[String]) -> Value {
        match self {
            Self::ClaudeDesktop | Self::Codex => json!({ "command": command, "args": args }),
            _ => json!({ "type": "stdio", "command": command, "args": args }),
        }
    }

    pub(super) fn http_entry(self, url: &str) -> Result<Value, String> {
        match self {
            Self::ClaudeDesktop => {
                Err("Claude Desktop's file takes only commands: add a URL under Connectors".into())
            }
            Self::ClaudeCode | Self::VsCode => Ok(json!({ "type": "http", "url": url })),
            Self::Cursor | Self::Codex => Ok(json!({ "url": url })),
        }
    }
}
