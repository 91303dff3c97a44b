//! The metrics that are sampled when they are asked for, and cost nothing in between.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use callboard_protocol::Implementation;

use super::{Failures, Meters};
use crate::admission::{Gate, budget};
use crate::observer::ActorKind;
use crate::recorder::{Labels, Scrape};
use crate::runtime::{Extension, Runtime};
use crate::supervision::Watchdog;

const HOLDING: &str = "Calls that hold a permit, or wait for their client without one.";

/// What the metrics and the console show that the core does not keep.
#[derive(Clone)]
pub(crate) struct Telemetry {
    pub(crate) meters: Arc<Meters>,
    pub(crate) failures: Arc<Failures>,
    pub(crate) watchdog: Arc<Watchdog>,
    pub(crate) started: SystemTime,
}

impl Extension for Telemetry {
    fn sample(&self, runtime: &Runtime, scrape: &mut Scrape) {
        let hold_up = self.watchdog.hold_up.lock().clone();
        sample_load(runtime, hold_up.stalled_for(), scrape);
        for tool in &runtime.catalog.tools.listing().entries {
            let name = [("tool", tool.info.name.as_str())];
            let blocked = hold_up.handlers.iter().filter(|it| **it == tool.info.name).count();
            let help = "Event-loop threads that an async tool is blocking now.";
            scrape.gauge("callboard_event_loop_blocked_threads", help, &name, blocked);
            let help = "Threads still running for calls that are over.";
            let stuck = tool.gate.stuck_threads.load(Relaxed);
            scrape.gauge("callboard_stuck_threads", help, &name, stuck);
            let names = ["callboard_tool_calls", "callboard_tool_calls_limit"];
            sample_gate(names, &tool.gate, &name, scrape);
        }
        self.sample_process(&runtime.responder.implementation, scrape);
        self.meters.recorder.collect(scrape);
    }
}

fn sample_gate(
    [taken, limit]: [&'static str; 2],
    gate: &Gate,
    of: &Labels<'_>,
    scrape: &mut Scrape,
) {
    for (state, permits) in [("running", &gate.running), ("queued", &gate.queued)] {
        let labels = [of, &[("state", state)]].concat();
        scrape.gauge(taken, HOLDING, &labels, permits.taken());
        scrape.gauge(limit, "Permits for calls.", &labels, permits.capacity);
    }
}

fn sample_load(runtime: &Runtime, stall: Option<Duration>, scrape: &mut Scrape) {
    let Runtime { settings, admission, sessions, .. } = runtime;
    let (pool, is_ready) = (runtime.pool.usage(), runtime.lifecycle.is_ready() && stall.is_none());
    for (state, threads) in [("busy", pool.threads - pool.idle), ("idle", pool.idle)] {
        let help = "Threads for blocking handlers.";
        scrape.gauge("callboard_pool_threads", help, &[("state", state)], threads);
    }
    sample_gate(["callboard_calls", "callboard_calls_limit"], &admission.gate, &[], scrape);
    scrape.gauge("callboard_calls", HOLDING, &[("state", "asking")], admission.waiting_room.len());
    let help = "For how long the event loop has run nothing new, once that passes a second.";
    let stall = stall.unwrap_or_default().as_secs_f64();
    scrape.gauge("callboard_event_loop_stalled_seconds", help, &[], stall);
    let gauges = [
        ("callboard_pool_queued", "Blocking calls that wait for a thread.", pool.queued),
        ("callboard_pool_limit", "The most threads, stuck ones aside.", settings.max_threads),
        ("callboard_buffered_bytes", "Bytes of messages held for clients.", budget::held()),
        ("callboard_buffered_limit_bytes", "The most bytes held.", settings.max_buffered),
        ("callboard_sessions_limit", "The most sessions.", settings.max_sessions),
        ("callboard_child_processes", "Workers and children of calls.", runtime.processes.len()),
        ("callboard_ready", "Whether /readyz passes.", is_ready.into()),
    ];
    gauges.into_iter().for_each(|(name, help, value)| scrape.gauge(name, help, &[], value));
    scrape.tables(&[
        ("waiting_calls", runtime.calls.by_id.len()),
        ("awake_sessions", runtime.supervisor.count(ActorKind::Session)),
        ("subscriptions", sessions.subscriptions.len()),
        ("listen_requests", sessions.subscriptions.requests.len()),
        ("callers", admission.quotas.len()),
    ]);
}

impl Telemetry {
    fn sample_process(&self, server: &Implementation, scrape: &mut Scrape) {
        let build = [
            ("version", env!("CARGO_PKG_VERSION")),
            ("server", &server.name),
            ("server_version", &server.version),
        ];
        scrape.gauge("callboard_build_info", "Callboard's version and the server's.", &build, 1);
        let counter = [("counter", self.meters.tokens.name())];
        scrape.gauge("callboard_tokenizer_info", "What counts the tokens.", &counter, 1);

        let process = metrics_process::collector::collect();
        if let Some(time) = process.cpu_seconds_total {
            scrape.total("process_cpu_seconds_total", "User and system CPU time.", time);
        }
        // The system's own figure counts from a time of boot that it rounds.
        let started =
            self.started.duration_since(SystemTime::UNIX_EPOCH).ok().map(|it| it.as_secs());
        let gauges = [
            ("process_start_time_seconds", "When the server started.", started),
            ("process_resident_memory_bytes", "Resident memory.", process.resident_memory_bytes),
            ("process_open_fds", "Open file descriptors.", process.open_fds),
            ("process_max_fds", "The limit on file descriptors.", process.max_fds),
        ];
        for (name, help, value) in gauges {
            value.inspect(|&value| scrape.gauge(name, help, &[], value));
        }
    }
}
