//! What the clients saw, to be held against what the server counted.

use std::collections::BTreeMap;

use crate::support::metrics::Metrics;

/// For a call that reached the server and whose client did not stay for the end.
pub(super) const UNSEEN: &str = "unseen";
/// For a request whose client left so soon that the server may never have read it.
pub(super) const MAYBE_SENT: &str = "maybe sent";

/// Counts of calls, by tool and outcome.
#[derive(Debug, Default)]
pub(super) struct Ledger(BTreeMap<&'static str, BTreeMap<&'static str, u64>>);

impl Ledger {
    pub(super) fn add(&mut self, tool: &'static str, outcome: &'static str, count: u64) {
        *self.0.entry(tool).or_default().entry(outcome).or_default() += count;
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        for (tool, outcomes) in other.0 {
            outcomes.into_iter().for_each(|(outcome, count)| self.add(tool, outcome, count));
        }
        self
    }

    pub(super) fn total(&self, outcome: &str) -> u64 {
        self.0.values().filter_map(|outcomes| outcomes.get(outcome)).sum()
    }

    /// Asserts that each call was counted once, and under the outcome that its client saw.
    pub(super) fn assert_agrees_with(&self, metrics: &Metrics) {
        for (tool, outcomes) in &self.0 {
            let counted = metrics.value("mcp_tool_calls_total", &[("tool", tool)]) as u64;
            let most: u64 = outcomes.values().sum();
            let least = most - outcomes.get(MAYBE_SENT).unwrap_or(&0);
            assert!(
                (least..=most).contains(&counted),
                "{tool}: {counted} counted, {outcomes:?} seen"
            );
            for (outcome, &seen) in
                outcomes.iter().filter(|it| ![UNSEEN, MAYBE_SENT].contains(it.0))
            {
                let counted = metrics.calls(tool, outcome);
                assert!(counted >= seen, "{tool} {outcome}: {counted} counted, {seen} seen");
            }
        }
    }
}
