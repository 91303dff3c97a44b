//! The table of workloads.

use super::{Case, Extras, Transport, Workload};
use crate::call::Call;
use crate::figure::{CPU, MEMORY_EACH};
use crate::protocol::Era;
use crate::server::Role;
use crate::summary::Summary;
use crate::trial::Trial;

const CALLBOARD: &[Role] = &[Role::Callboard];
const RUST_SDKS: &[Role] = &[Role::Callboard, Role::Peer];
const SDKS: &[Role] = &[Role::Callboard, Role::Peer];
const EVERY_SERVER: &[Role] = &[Role::Callboard, Role::Peer, Role::Floor];

/// What the other cases are variations of.
const SMALL: Case = Case {
    label: "",
    trial: Trial::ClosedLoop,
    call: Call::Convert,
    transport: http(64),
    extras: |_, _| Ok(Extras::default()),
};

const fn http(connections: usize) -> Transport {
    Transport::Http { era: Era::Modern, connections }
}

/// Compares the CPU that the SDKs spend on a call.
const fn race(name: &'static str, title: &'static str, cases: &'static [Case]) -> Workload {
    Workload { name, title, roles: SDKS, cases, summary: Summary::BestPeer(&[CPU]) }
}

pub const ALL: &[Workload] = &[
    Workload {
        roles: EVERY_SERVER,
        ..race("convert", "A small call over HTTP, 2026-07-28", &[SMALL])
    },
    race(
        "session",
        "A small call in a 2025-11-25 session",
        &[Case { transport: Transport::Http { era: Era::Legacy, connections: 64 }, ..SMALL }],
    ),
    race(
        "blocking",
        "A small blocking tool, against the peers' inline call",
        &[Case { call: Call::ConvertBlocking, ..SMALL }],
    ),
    race("echo-4k", "Echo of 4 KiB", &[Case { call: Call::Echo { bytes: 4 << 10 }, ..SMALL }]),
    race("echo-64k", "Echo of 64 KiB", &[Case { call: Call::Echo { bytes: 64 << 10 }, ..SMALL }]),
    race("rows", "1,000 structured rows", &[Case { call: Call::Rows { count: 1000 }, ..SMALL }]),
    race("list", "The list of tools", &[Case { call: Call::ListTools, ..SMALL }]),
    race("resource", "A resource read", &[Case { call: Call::ReadUnits, ..SMALL }]),
    race(
        "progress",
        "A call with 100 progress updates",
        &[Case { call: Call::Count { to: 100 }, ..SMALL }],
    ),
    race(
        "stdio",
        "A small call over stdio, 64 in flight",
        &[Case { transport: Transport::Stdio { in_flight: 64 }, ..SMALL }],
    ),
    race(
        "stdio-serial",
        "A small call over stdio, one at a time",
        &[Case { transport: Transport::Stdio { in_flight: 1 }, ..SMALL }],
    ),
    Workload {
        name: "in-flight",
        title: "10,000 calls in flight",
        roles: RUST_SDKS,
        cases: &[Case { trial: Trial::InFlight, transport: http(10_000), ..SMALL }],
        summary: Summary::BestPeer(&[MEMORY_EACH]),
    },
    Workload {
        name: "overload",
        title: "Ten times the load that a blocking tool admits",
        roles: CALLBOARD,
        // 1,088 connections are held by admitted calls; the rest carry the refusals.
        cases: &[Case { trial: Trial::Overload, transport: http(1280), ..SMALL }],
        summary: Summary::None,
    },
    Workload {
        name: "isolated",
        title: "A small call in a worker process, one at a time",
        roles: CALLBOARD,
        cases: &[
            Case { label: "`convert`", transport: http(1), ..SMALL },
            Case {
                label: "`convert_blocking`",
                call: Call::ConvertBlocking,
                transport: http(1),
                ..SMALL
            },
            Case { label: "`isolated`", call: Call::Isolated, transport: http(1), ..SMALL },
        ],
        summary: Summary::Overhead,
    },
];
