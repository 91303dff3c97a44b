//! Serves other MCP servers, and plain commands, from a Callboard server. Their tools are then
//! supervised, limited and metered like its own. `callboard serve` is this library with flags.
//!
//! ```no_run
//! use callboard::prelude::*;
//! use callboard_gateway::Config;
//!
//! fn main() -> Result<ExitCode, String> {
//!     let config = Config::load("callboard.toml".as_ref())?;
//!     Ok(config.add_to(Server::new("gateway"))?.run())
//! }
//! ```
//!
//! The file's keys are in the repository's `docs/cli.md`.
#![warn(missing_docs)]

mod commands;
mod config;
#[expect(missing_docs, reason = "only the command uses it")]
mod document;
mod file;
mod program;
mod upstream;

use callboard::Server;
pub use config::{Config, UpstreamConfig};

/// What the `callboard` command uses too. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::config::is_name_character;
    pub use crate::document::{Document, JSON_AS_SAVED};
    pub use crate::program::locate;
    pub use crate::upstream::handshake::{either_era, introduction};
}

impl Config {
    /// Gives `server` the instructions, the command tools and the upstreams. The upstreams start
    /// with it, and it is ready once all that they have is offered.
    pub fn add_to(self, server: Server) -> Result<Server, String> {
        let mut own = self.instructions.into_iter().fold(Server::new(""), Server::instructions);
        for (name, tool) in &self.tools {
            own = own.tool(commands::define(name, tool).map_err(|mistake| mistake.to_string())?);
        }
        Ok(server.merge(upstream::add_all(own, self.servers)))
    }
}
