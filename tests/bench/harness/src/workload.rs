//! The table of workloads.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::call::Call;
use crate::protocol::Era;

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub call: Call,
    pub transport: Transport,
}

#[derive(Clone, Copy)]
pub enum Transport {
    /// One call at a time on each connection. A legacy connection has a session of its own.
    Http { era: Era, connections: usize },
    /// 2026-07-28 requests through one pair of pipes.
    Stdio { in_flight: usize },
}

const HTTP: Transport = Transport::Http { era: Era::Modern, connections: 64 };

pub const ALL: &[Workload] = &[
    Workload {
        name: "convert",
        title: "A small call over HTTP, 2026-07-28",
        call: Call::Convert,
        transport: HTTP,
    },
    Workload {
        name: "session",
        title: "A small call in a 2025-11-25 session",
        call: Call::Convert,
        transport: Transport::Http { era: Era::Legacy, connections: 64 },
    },
    Workload {
        name: "blocking",
        title: "A small blocking tool, against the peers' inline call",
        call: Call::ConvertBlocking,
        transport: HTTP,
    },
    Workload {
        name: "echo-4k",
        title: "Echo of 4 KiB",
        call: Call::Echo { bytes: 4 << 10 },
        transport: HTTP,
    },
    Workload {
        name: "echo-64k",
        title: "Echo of 64 KiB",
        call: Call::Echo { bytes: 64 << 10 },
        transport: HTTP,
    },
    Workload {
        name: "rows",
        title: "1,000 structured rows",
        call: Call::Rows { count: 1000 },
        transport: HTTP,
    },
    Workload { name: "list", title: "The list of tools", call: Call::ListTools, transport: HTTP },
    Workload { name: "resource", title: "A resource read", call: Call::ReadUnits, transport: HTTP },
    Workload {
        name: "progress",
        title: "A call with 100 progress updates",
        call: Call::Count { to: 100 },
        transport: HTTP,
    },
    Workload {
        name: "stdio",
        title: "A small call over stdio, 64 in flight",
        call: Call::Convert,
        transport: Transport::Stdio { in_flight: 64 },
    },
    Workload {
        name: "stdio-serial",
        title: "A small call over stdio, one at a time",
        call: Call::Convert,
        transport: Transport::Stdio { in_flight: 1 },
    },
];

impl ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.title))
    }
}
