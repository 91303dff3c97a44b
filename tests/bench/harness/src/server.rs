//! The table of servers, and what each can be asked to do.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::call::Call;
use crate::protocol::Ids;

#[derive(Clone, Copy)]
pub struct Server {
    pub name: &'static str,
    pub role: Role,
    /// Relative to the target folder.
    pub program: &'static str,
    /// What the program runs, if it is an interpreter. Relative to the project's folder.
    pub script: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Callboard,
    /// Competes for "best peer".
    Peer,
    /// The official Python SDK, shown for scale.
    Python,
    /// Sends a fixed reply to `convert`, to show what the transport alone costs.
    Floor,
    /// A durable-execution engine, which speaks no MCP and only runs workflows.
    Engine,
}

pub const ALL: &[Server] = &[
    built("callboard", Role::Callboard, "release/workbench"),
    built("rmcp", Role::Peer, "bench/release/peer-rmcp"),
    built("tower-mcp", Role::Peer, "bench/release/peer-tower-mcp"),
    built("turbomcp", Role::Peer, "bench/release/peer-turbomcp"),
    PYTHON,
    built("floor", Role::Floor, "bench/release/peer-floor"),
    engine("restate", "bench/node", "tests/bench/peers/restate/server.js"),
    engine("dbos", PYTHON.program, "tests/bench/peers/python/workflows.py"),
];

pub const PYTHON: Server = Server {
    name: "python",
    role: Role::Python,
    program: "bench/python/bin/python",
    script: Some("tests/bench/peers/python/server.py"),
};

const fn engine(name: &'static str, program: &'static str, script: &'static str) -> Server {
    Server { name, role: Role::Engine, program, script: Some(script) }
}

const fn built(name: &'static str, role: Role, program: &'static str) -> Server {
    Server { name, role, program, script: None }
}

impl Server {
    /// The call, or the nearest that this server has.
    pub fn equivalent(&self, call: Call) -> Call {
        match call {
            Call::ConvertBlocking if self.role != Role::Callboard => Call::Convert,
            call => call,
        }
    }

    /// The request ids that this server can answer.
    pub fn ids(&self) -> Ids {
        match self.role {
            Role::Floor => Ids::constant(),
            _ => Ids::increasing(),
        }
    }
}

impl ValueEnum for Server {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}
