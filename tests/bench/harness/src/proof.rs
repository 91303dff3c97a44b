//! Evidence that Callboard was measured with its actors and metrics on.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::http;

/// A metric's name, and a label that its series must have.
type Series = (&'static str, &'static str);

pub const SLEEPING: Series = ("mcp_tool_in_flight", r#"tool="sleep""#);
pub const REFUSED: Series = ("mcp_tool_calls_total", r#"outcome="overloaded""#);
pub const FINISHED_JOBS: Series = ("callboard_tasks_finished_total", r#"tool="job_once""#);
/// The counters that must grow with every tool call.
const FOR_EACH_CALL: [Series; 2] = [
    ("mcp_tool_calls_total", r#"outcome="ok""#),
    ("callboard_actor_starts_total", r#"kind="execution""#),
];

/// Fails unless the metrics account for all the `tool_calls` made since the process started.
pub async fn check_calls(admin: Option<SocketAddr>, tool_calls: u64) -> Result<()> {
    check(admin, &FOR_EACH_CALL, tool_calls).await
}

pub async fn check_total(admin: Option<SocketAddr>, series: Series, least: u64) -> Result<()> {
    check(admin, &[series], least).await
}

pub async fn read(admin: SocketAddr, (name, label): Series) -> Result<f64> {
    Ok(total(&http::get(admin, "/metrics").await?, name, label))
}

/// Passes a server that has no metrics to show.
async fn check(admin: Option<SocketAddr>, all_series: &[Series], least: u64) -> Result<()> {
    let Some(admin) = admin else { return Ok(()) };
    let page = http::get(admin, "/metrics").await?;
    for (name, label) in all_series {
        let counted = total(&page, name, label);
        ensure!(counted >= least as f64, "{name}{{{label}}} is {counted}, short of {least}");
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
