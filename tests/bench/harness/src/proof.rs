//! Evidence that Callboard was measured with its actors and metrics on.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use crate::http;

const SCRAPE_LIMIT: Duration = Duration::from_secs(10);

/// Each counter that must grow with every tool call, and the label that its series must have.
const COUNTERS: [(&str, &str); 2] = [
    ("mcp_tool_calls_total", r#"outcome="ok""#),
    ("callboard_actor_starts_total", r#"kind="execution""#),
];

/// Fails unless the metrics account for all the `tool_calls` made since the process started.
pub async fn check_metrics(admin: SocketAddr, tool_calls: u64) -> Result<()> {
    let scrape = timeout(SCRAPE_LIMIT, http::get(admin, "/metrics")).await;
    let page = scrape.context("/metrics did not answer")??;
    for (name, label) in COUNTERS {
        let counted = total(&page, name, label);
        ensure!(
            counted >= tool_calls as f64,
            "{name}{{{label}}} is {counted} after {tool_calls} tool calls"
        );
    }
    Ok(())
}

fn total(page: &str, name: &str, label: &str) -> f64 {
    page.lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once('}'))
        .filter(|(labels, _)| labels.split(',').any(|candidate| candidate == label))
        .filter_map(|(_, value)| value.trim().parse::<f64>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::total;

    #[test]
    fn sums_only_the_series_with_the_name_and_label() {
        let page = r#"# TYPE calls counter
calls{tool="a",outcome="ok"} 3
calls{outcome="ok",tool="b"} 4
calls{tool="a",outcome="crash"} 50
calls_refused{outcome="ok"} 600
"#;
        assert_eq!(total(page, "calls", r#"outcome="ok""#), 7.0);
    }
}
