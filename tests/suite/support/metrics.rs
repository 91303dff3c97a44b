//! Reading Prometheus's text format.

use super::wait_until;

/// One scrape.
pub(crate) struct Metrics(pub(crate) String);

impl Metrics {
    /// The sum of the series that have this name and these labels, of which there must be some.
    #[track_caller]
    pub(crate) fn value(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let has_labels = |series: &str| {
            labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        };
        (self.0.lines().filter_map(|line| line.rsplit_once(' ')))
            .filter(|(series, _)| series.split('{').next() == Some(name) && has_labels(series))
            .map(|(_, value)| value.parse::<f64>().expect("a sample is a number"))
            .reduce(|sum, value| sum + value)
            .unwrap_or_else(|| panic!("there is no series {name} with {labels:?}"))
    }

    #[track_caller]
    pub(crate) fn calls(&self, tool: &str, outcome: &str) -> u64 {
        self.value("mcp_tool_calls_total", &[("tool", tool), ("outcome", outcome)]) as u64
    }

    #[track_caller]
    pub(crate) fn in_flight(&self, tool: &str) -> u64 {
        self.value("mcp_tool_in_flight", &[("tool", tool)]) as u64
    }

    #[track_caller]
    pub(crate) fn tasks(&self, tool: &str, state: &str) -> u64 {
        self.value("callboard_tasks", &[("tool", tool), ("state", state)]) as u64
    }

    #[track_caller]
    pub(crate) fn tasks_finished(&self, tool: &str, status: &str) -> u64 {
        self.value("callboard_tasks_finished_total", &[("tool", tool), ("status", status)]) as u64
    }

    #[track_caller]
    pub(crate) fn of_tool(&self, name: &str, tool: &str) -> f64 {
        self.value(name, &[("tool", tool)])
    }

    #[track_caller]
    pub(crate) fn sessions(&self, transport: &str) -> u64 {
        self.value("mcp_sessions", &[("transport", transport)]) as u64
    }

    #[track_caller]
    pub(crate) fn actor_starts(&self, kind: &str) -> u64 {
        self.value("callboard_actor_starts_total", &[("kind", kind)]) as u64
    }
}

/// A server whose metrics can be read.
pub(crate) trait Scrape {
    fn metrics(&self) -> Metrics;

    #[track_caller]
    fn wait_for_calls(&self, tool: &str, outcome: &str, count: u64) {
        let what = format!("{count} calls of {tool} to end as {outcome}");
        wait_until(&what, || self.metrics().calls(tool, outcome) == count);
    }

    #[track_caller]
    fn wait_for_in_flight(&self, tool: &str, count: u64) {
        let what = format!("{count} calls of {tool} in flight");
        wait_until(&what, || self.metrics().in_flight(tool) == count);
    }

    #[track_caller]
    fn wait_for_sessions(&self, transport: &str, count: u64) {
        let what = format!("{count} {transport} sessions");
        wait_until(&what, || self.metrics().sessions(transport) == count);
    }
}

impl Scrape for callboard::testing::TestClient {
    fn metrics(&self) -> Metrics {
        Metrics(self.server().metrics())
    }
}
