//! The metrics that are sampled when they are asked for, and cost nothing in between.

use std::time::SystemTime;

use super::series::{Labels, Series};
use crate::os;
use crate::runtime::admission::Gate;
use crate::runtime::entry::Entry;
use crate::runtime::{Runtime, budget};

const HOLDING: &str = "Calls that hold a place.";

impl Series {
    fn set(&self, name: &'static str, help: &'static str, labels: &Labels<'_>, value: usize) {
        self.gauge(name, help, labels).set(value as f64);
    }

    fn set_places(&self, [taken, limit]: [&'static str; 2], gate: &Gate, labels: &Labels<'_>) {
        for (state, places) in [("running", &gate.running), ("queued", &gate.queued)] {
            let labels = [labels, &[("state", state)]].concat();
            self.set(taken, HOLDING, &labels, places.taken());
            self.set(limit, "Places for calls.", &labels, places.capacity);
        }
    }
}

impl Runtime {
    pub(crate) fn render_metrics(&self) -> String {
        let series = &self.metrics.series;
        self.sample_load(series);
        self.sample_tables(series);
        self.catalog.tools.listing().entries.iter().for_each(|tool| self.sample_tool(series, tool));
        self.sample_process(series);
        series.render()
    }

    fn sample_load(&self, series: &Series) {
        let (pool, settings) = (self.pool.usage(), &self.settings);
        for (state, threads) in [("busy", pool.threads - pool.idle), ("idle", pool.idle)] {
            let help = "Threads for blocking handlers.";
            series.set("callboard_pool_threads", help, &[("state", state)], threads);
        }
        series.set_places(["callboard_calls", "callboard_calls_limit"], &self.gate, &[]);
        series.set(
            "callboard_calls",
            HOLDING,
            &[("state", "asking")],
            self.asking.len() + self.tasks.asking.len(),
        );
        let stall = self.hold_up.lock().stalled_for();
        let help = "For how long the event loop has run nothing new, once that passes a second.";
        series
            .gauge("callboard_event_loop_stalled_seconds", help, &[])
            .set(stall.unwrap_or_default());
        let gauges = [
            ("callboard_pool_queued", "Blocking calls that wait for a thread.", pool.queued),
            ("callboard_pool_limit", "The most threads, stuck ones aside.", settings.max_threads),
            ("callboard_buffered_bytes", "Bytes of messages held for clients.", budget::held()),
            ("callboard_buffered_limit_bytes", "The most bytes held.", settings.max_buffered),
            ("callboard_sessions_limit", "The most sessions.", settings.max_sessions),
            ("callboard_child_processes", "Workers and children of calls.", self.groups.len()),
            ("callboard_store_up", "0 while the store is failing.", self.storage.is_up().into()),
            (
                "callboard_ready",
                "Whether /readyz passes.",
                (self.is_ready() && stall.is_none()).into(),
            ),
        ];
        gauges.into_iter().for_each(|(name, help, value)| series.set(name, help, &[], value));
        for (state, most) in
            [("running", settings.max_tasks), ("queued", settings.max_queued_tasks)]
        {
            series.set("callboard_tasks_limit", "The most tasks.", &[("state", state)], most);
        }
    }

    fn sample_tables(&self, series: &Series) {
        let tables = [
            ("waiting_calls", self.waiting.len()),
            ("awake_sessions", self.sessions.awake.len()),
            ("resumable_streams", self.replays.len()),
            ("subscriptions", self.listeners.len()),
            ("listen_requests", self.listeners.requests.len()),
            ("callers", self.quotas.len()),
        ];
        for (table, size) in tables.into_iter().chain(self.tasks.tables()) {
            let help = "The sizes of the server's own tables.";
            series.set("callboard_table_entries", help, &[("table", table)], size);
        }
    }

    fn sample_tool(&self, series: &Series, tool: &Entry) {
        let name = ("tool", tool.name.as_str());
        let blocked = self.hold_up.lock().handlers.iter().filter(|it| **it == tool.name).count();
        let help = "Event-loop threads that an async tool is blocking now.";
        series.set("callboard_event_loop_blocked_threads", help, &[name], blocked);
        let help = "Threads still running for calls that are over.";
        series.set("callboard_stuck_threads", help, &[name], tool.stuck_threads());
        series.set_places(
            ["callboard_tool_calls", "callboard_tool_calls_limit"],
            &tool.gate,
            &[name],
        );
        if let Some(policy) = tool.task() {
            let counts =
                [("running", policy.running.taken()), ("queued", self.tasks.queued(&tool.name))];
            for (state, count) in counts {
                let help = "Tasks running here, and queued in the whole deployment.";
                series.set("callboard_tasks", help, &[name, ("state", state)], count);
            }
        }
    }

    fn sample_process(&self, series: &Series) {
        let server = &self.identity.implementation;
        let build = [
            ("version", env!("CARGO_PKG_VERSION")),
            ("server", &server.name),
            ("server_version", &server.version),
        ];
        series.set("callboard_build_info", "Callboard's version and the server's.", &build, 1);
        let counter = [("counter", self.tokens.name())];
        series.set("callboard_tokenizer_info", "What counts the tokens.", &counter, 1);
        if let Some(time) = os::cpu_time() {
            series.total("process_cpu_seconds_total", "User and system CPU time.").set(time);
        }
        let started = self.started.duration_since(SystemTime::UNIX_EPOCH).ok();
        let gauges = [
            (
                "process_start_time_seconds",
                "When the server started.",
                started.map(|it| it.as_secs()),
            ),
            ("process_resident_memory_bytes", "Resident memory.", os::resident_bytes()),
            ("process_open_fds", "Open file descriptors.", os::open_descriptors()),
            (
                "process_max_fds",
                "The limit on file descriptors.",
                Some(os::descriptor_limit() as u64),
            ),
        ];
        for (name, help, value) in gauges {
            value.inspect(|&value| series.gauge(name, help, &[]).set(value as f64));
        }
    }
}
