//! The table of servers, and what each can be asked to do.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::call::Call;
use crate::protocol::{Era, Ids};
use crate::workload::{Transport, Workload};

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
    /// Sends fixed bytes, to show what HTTP alone costs.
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
    /// Why this server sits the workload out, if it does.
    pub fn cannot_run(&self, workload: &Workload) -> Option<&'static str> {
        if self.role != Role::Floor {
            return None;
        }
        match (workload.transport, self.call_for(workload)) {
            (Transport::Stdio { .. }, _) => Some("it serves HTTP only"),
            (Transport::Http { era: Era::Legacy, .. }, _) => Some("it has no sessions"),
            (_, Call::Convert) => None,
            _ => Some("its one reply is to `convert`"),
        }
    }

    /// The workload's call, or this server's nearest equivalent.
    pub fn call_for(&self, workload: &Workload) -> Call {
        match workload.call {
            Call::ConvertBlocking if self.role != Role::Callboard => Call::Convert,
            call => call,
        }
    }

    /// The request ids that this server can answer.
    pub fn ids(&self) -> Ids {
        match self.role {
            Role::Floor => Ids::constant(),
            Role::Callboard | Role::Peer => Ids::increasing(),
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
