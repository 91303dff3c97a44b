//! The table of workloads.

use super::{Case, Transport, Workload, extras};
use crate::call::Call;
use crate::figure::{
    CPU, CPU_A_NOTIFICATION, CPU_TO_OPEN, FIRST_REPLY, IDLE_MEMORY, MEMORY_EACH, P50, P99, RATE,
    STEPS,
};
use crate::protocol::Era;
use crate::server::Role;
use crate::summary::Summary;
use crate::text::Text;
use crate::trial::Trial;

const CALLBOARD: &[Role] = &[Role::Callboard];
const RUST_SDKS: &[Role] = &[Role::Callboard, Role::Peer];
const SDKS: &[Role] = &[Role::Callboard, Role::Peer, Role::Python];
const RUST_SERVERS: &[Role] = &[Role::Callboard, Role::Peer, Role::Floor];
const EVERY_SERVER: &[Role] = &[Role::Callboard, Role::Peer, Role::Python, Role::Floor];

/// What the other cases are variations of.
const SMALL: Case = Case {
    label: "",
    trial: Trial::ClosedLoop,
    call: Call::Convert,
    transport: http(64),
    extras: extras::none,
};
const TRACED: Case = Case { trial: Trial::Traced, ..SMALL };

const fn http(connections: usize) -> Transport {
    Transport::Http { era: Era::Modern, connections }
}

const fn echo(text: Text, bytes: usize) -> Case {
    Case { call: Call::Echo { text, bytes }, ..SMALL }
}

const fn list<const TOOLS: usize>(label: &'static str) -> Case {
    let call = Call::ListTools { count: TOOLS };
    Case { label, call, extras: extras::listed_tools::<TOOLS>, ..SMALL }
}

const fn start(label: &'static str, transport: Transport) -> Case {
    Case { label, trial: Trial::Start, transport, extras: extras::bench_server, ..SMALL }
}

const fn workflows(label: &'static str, at_once: usize, steps: u64) -> Case {
    Case { label, trial: Trial::Workflows { steps }, transport: http(at_once), ..SMALL }
}

const fn listeners(label: &'static str, count: usize) -> Case {
    let transport = http(count);
    Case { label, trial: Trial::Listeners, transport, extras: extras::bench_server, ..SMALL }
}

const fn stored_tasks(label: &'static str, count: usize) -> Case {
    Case { label, trial: Trial::StoredTasks { count }, extras: extras::one_deployment, ..SMALL }
}

/// Compares the CPU that the SDKs spend on a call.
const fn race(name: &'static str, title: &'static str, cases: &'static [Case]) -> Workload {
    Workload { name, title, roles: SDKS, cases, summaries: &[Summary::BestPeer(CPU)] }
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
    race("echo-4k", "Echo of 4 KiB", &[echo(Text::Mixed, 4 << 10)]),
    race("echo-64k", "Echo of 64 KiB", &[echo(Text::Mixed, 64 << 10)]),
    race("echo-plain", "Echo of 16 KiB with no escapes", &[echo(Text::Plain, 16 << 10)]),
    race("echo-cjk", "Echo of 16 KiB of CJK text", &[echo(Text::Cjk, 16 << 10)]),
    race("rows", "1,000 structured rows", &[Case { call: Call::Rows { count: 1000 }, ..SMALL }]),
    race("list", "A list of 200 tools", &[list::<200>("")]),
    race("resource", "A resource read", &[Case { call: Call::ReadUnits, ..SMALL }]),
    race(
        "progress",
        "A call with 100 progress updates",
        &[Case { call: Call::Count { to: 100 }, extras: extras::with_progress, ..SMALL }],
    ),
    race(
        "stdio",
        "A small call over stdio, 64 in flight",
        &[Case { transport: Transport::Stdio { in_flight: 64 }, ..SMALL }],
    ),
    Workload {
        roles: EVERY_SERVER,
        ..race(
            "stdio-serial",
            "A small call over stdio, one at a time",
            &[Case { transport: Transport::Stdio { in_flight: 1 }, ..SMALL }],
        )
    },
    Workload {
        name: "steady",
        title: "A small call at a fixed 10,000 a second",
        roles: RUST_SERVERS,
        cases: &[Case { trial: Trial::Steady { rate: 10_000 }, ..SMALL }],
        summaries: &[Summary::BestPeer(P99)],
    },
    Workload {
        name: "start",
        title: "From process start to the first reply",
        roles: SDKS,
        cases: &[start("stdio", Transport::Stdio { in_flight: 1 }), start("HTTP", http(1))],
        summaries: &[Summary::BestPeer(FIRST_REPLY), Summary::BestPeer(IDLE_MEMORY)],
    },
    Workload {
        name: "idle-sessions",
        title: "Idle 2025-11-25 sessions",
        roles: RUST_SDKS,
        cases: &[
            Case { label: "10,000", trial: Trial::Sessions { count: 10_000 }, ..SMALL },
            Case { label: "100,000", trial: Trial::Sessions { count: 100_000 }, ..SMALL },
        ],
        summaries: &[
            Summary::BestPeer(MEMORY_EACH),
            Summary::Growth { column: CPU_TO_OPEN, work: 1 },
            Summary::Growth { column: CPU, work: 1 },
        ],
    },
    Workload {
        name: "listeners",
        title: "One notification to many listeners",
        roles: CALLBOARD,
        cases: &[listeners("1,000", 1000), listeners("10,000", 10_000)],
        summaries: &[Summary::Growth { column: CPU_A_NOTIFICATION, work: 10 }],
    },
    Workload {
        name: "large-result",
        title: "Large results",
        roles: RUST_SDKS,
        cases: &[
            Case { label: "1 MB", call: Call::Rows { count: 6000 }, transport: http(2), ..SMALL },
            Case {
                label: "10 MB",
                call: Call::Rows { count: 60_000 },
                transport: http(2),
                ..SMALL
            },
        ],
        summaries: &[Summary::BestPeer(CPU), Summary::Growth { column: CPU, work: 10 }],
    },
    Workload {
        name: "more-tools",
        title: "A list of ten times the tools",
        roles: CALLBOARD,
        cases: &[list::<200>("200"), list::<2000>("2,000")],
        summaries: &[Summary::Growth { column: CPU, work: 10 }],
    },
    Workload {
        name: "more-connections",
        title: "A small call on ten times the connections",
        roles: &[Role::Callboard, Role::Floor],
        cases: &[
            Case { label: "64", ..SMALL },
            Case { label: "640", transport: http(640), ..SMALL },
            Case { label: "6,400", transport: http(6400), ..SMALL },
        ],
        summaries: &[Summary::Growth { column: CPU, work: 1 }],
    },
    Workload {
        name: "in-flight",
        title: "10,000 calls in flight",
        roles: RUST_SDKS,
        cases: &[Case { trial: Trial::InFlight, transport: http(10_000), ..SMALL }],
        summaries: &[Summary::BestPeer(MEMORY_EACH)],
    },
    Workload {
        name: "overload",
        title: "Ten times the load that a blocking tool admits",
        roles: CALLBOARD,
        // 1,088 connections are held by admitted calls; the rest carry the refusals.
        cases: &[Case { trial: Trial::Overload, transport: http(1280), ..SMALL }],
        summaries: &[],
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
        summaries: &[Summary::Overhead],
    },
    Workload {
        name: "tasks",
        title: "Small durable tasks on SQLite",
        roles: CALLBOARD,
        cases: &[Case { trial: Trial::Tasks, ..SMALL }],
        summaries: &[],
    },
    Workload {
        name: "tasks-postgres",
        title: "Small durable tasks on PostgreSQL",
        roles: CALLBOARD,
        cases: &[Case { trial: Trial::Tasks, extras: extras::postgres, ..SMALL }],
        summaries: &[],
    },
    Workload {
        name: "workflows",
        title: "Durable steps, in workflows of 100",
        roles: &[Role::Callboard, Role::Engine],
        cases: &[workflows("64 at once", 64, 100), workflows("alone", 1, 100)],
        summaries: &[Summary::BestEngine(STEPS)],
    },
    Workload {
        name: "workflows-postgres",
        title: "Durable steps on PostgreSQL",
        roles: CALLBOARD,
        cases: &[
            Case { extras: extras::postgres, ..workflows("64 at once", 64, 100) },
            Case { extras: extras::postgres, ..workflows("alone", 1, 100) },
        ],
        summaries: &[],
    },
    Workload {
        name: "long-workflows",
        title: "Durable steps in one long workflow",
        roles: CALLBOARD,
        cases: &[workflows("2,000 steps", 1, 2000), workflows("20,000 steps", 1, 20_000)],
        summaries: &[Summary::Ratio { column: STEPS, base: "callboard, 2,000 steps" }],
    },
    Workload {
        name: "sleeping-tasks",
        title: "100,000 tasks that sleep for a day",
        roles: CALLBOARD,
        cases: &[Case { trial: Trial::Sleepers { count: 100_000 }, ..SMALL }],
        summaries: &[],
    },
    Workload {
        name: "stored-tasks",
        title: "Start and `tasks/get` with many stored tasks",
        roles: CALLBOARD,
        cases: &[stored_tasks("100", 100), stored_tasks("100,000", 100_000)],
        summaries: &[
            Summary::Growth { column: FIRST_REPLY, work: 1 },
            Summary::Growth { column: CPU, work: 1 },
            Summary::Growth { column: P50, work: 1 },
        ],
    },
    Workload {
        name: "authenticated",
        title: "A small call with credentials",
        roles: CALLBOARD,
        cases: &[
            Case { label: "anonymous", ..SMALL },
            Case { label: "JWT", trial: Trial::Authenticated, extras: extras::jwts, ..SMALL },
            Case {
                label: "API key",
                trial: Trial::Authenticated,
                extras: extras::api_keys,
                ..SMALL
            },
        ],
        summaries: &[Summary::Ratio { column: CPU, base: "callboard, anonymous" }],
    },
    Workload {
        name: "tracing",
        title: "A small call with OTLP export",
        roles: CALLBOARD,
        cases: &[
            Case { label: "tracing off", ..SMALL },
            Case { label: "every trace", extras: extras::every_trace, ..TRACED },
            Case { label: "1% of traces", extras: extras::one_trace_in_100, ..TRACED },
            Case { label: "dead collector", extras: extras::dead_collector, ..TRACED },
        ],
        summaries: &[Summary::Ratio { column: CPU, base: "callboard, tracing off" }],
    },
    Workload {
        name: "hosted",
        title: "The Python server, hosted by Callboard and on its own HTTP transport",
        roles: &[Role::Callboard, Role::Python],
        cases: &[Case { trial: Trial::Hosted, extras: extras::hosting_python, ..SMALL }],
        summaries: &[Summary::Ratio { column: RATE, base: "python" }],
    },
];
