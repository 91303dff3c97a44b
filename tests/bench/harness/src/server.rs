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
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Callboard,
    /// Competes for "best peer".
    Peer,
    /// Sends a fixed reply to `convert`, to show what HTTP alone costs.
    Floor,
}

pub const ALL: &[Server] = &[
    Server { name: "callboard", role: Role::Callboard, program: "release/workbench" },
    Server { name: "rmcp", role: Role::Peer, program: "bench/release/peer-rmcp" },
    Server { name: "tower-mcp", role: Role::Peer, program: "bench/release/peer-tower-mcp" },
    Server { name: "turbomcp", role: Role::Peer, program: "bench/release/peer-turbomcp" },
    Server { name: "floor", role: Role::Floor, program: "bench/release/peer-floor" },
];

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
