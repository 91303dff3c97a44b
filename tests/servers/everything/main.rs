//! The fixtures of the MCP conformance suite, on the public API alone. The suite fixes their
//! names, and some of their words.

mod content;
mod lifecycle;
mod questions;
mod tasks;

use callboard::prelude::*;

fn main() -> ExitCode {
    Server::new("everything")
        .version(env!("CARGO_PKG_VERSION"))
        .title("Everything")
        .description("One of each thing that an MCP server can do")
        .icon(content::ICON)
        .merge(content::server())
        .merge(lifecycle::server())
        .merge(questions::server())
        .merge(tasks::server())
        .run()
}
