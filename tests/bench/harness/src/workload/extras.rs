//! The flags, variables and headers that cases ask for.

use std::path::Path;

use anyhow::Result;

use crate::server::{Role, Server};

/// What a case adds to a server's command line and environment, and to each MCP request.
#[derive(Default)]
pub struct Extras {
    /// Runs this instead of the server's usual program. Relative to the target folder.
    pub program: Option<&'static str>,
    pub flags: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
}

pub(super) fn none(_: &Server, _: &Path) -> Result<Extras> {
    Ok(Extras::default())
}

/// Callboard is the server in tests/bench/callboard, rather than the workbench.
pub(super) fn bench_server(server: &Server, _: &Path) -> Result<Extras> {
    let program = (server.role == Role::Callboard).then_some("release/bench-server");
    Ok(Extras { program, ..Extras::default() })
}

pub(super) fn listed_tools<const COUNT: usize>(server: &Server, folder: &Path) -> Result<Extras> {
    let environment = vec![("LISTED_TOOLS", COUNT.to_string())];
    Ok(Extras { environment, ..bench_server(server, folder)? })
}

/// The Python SDK's JSON replies, which it uses elsewhere, leave out notifications.
pub(super) fn with_progress(server: &Server, _: &Path) -> Result<Extras> {
    let flags = if server.role == Role::Python { vec!["--sse".into()] } else { Vec::new() };
    Ok(Extras { flags, ..Extras::default() })
}
