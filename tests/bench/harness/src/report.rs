//! Turns a workload's samples into a Markdown table.

use crate::measure::Sample;
use crate::server::{Role, Server};
use crate::workload::Workload;

pub struct Row {
    pub server: Server,
    pub outcome: Outcome,
}

pub enum Outcome {
    /// One sample for each round.
    Measured(Vec<Sample>),
    Unsupported(&'static str),
    Failed(anyhow::Error),
}

type Figure = fn(&Sample) -> f64;

/// Each column's heading, figure and decimal places.
const COLUMNS: &[(&str, Figure, usize)] = &[
    ("Calls/s", |sample| sample.calls_per_second, 0),
    ("CPU a call (µs)", |sample| sample.cpu_micros_per_call, 1),
    ("p99 (ms)", |sample| sample.p99_millis, 2),
    ("Peak memory (MiB)", |sample| sample.peak_memory_mib, 1),
    ("Core busy (%)", |sample| sample.busy_percent, 0),
    ("Reply (bytes)", |sample| sample.reply_bytes, 0),
];

impl Row {
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }

    fn median(&self, figure: Figure) -> Option<f64> {
        let Outcome::Measured(samples) = &self.outcome else {
            return None;
        };
        let mut values: Vec<f64> = samples.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
    }

    fn cells(&self) -> impl Iterator<Item = String> {
        COLUMNS.iter().map(|&(_, figure, decimals)| match self.median(figure) {
            Some(value) => format!("{value:.decimals$}"),
            None if self.has_failed() => "failed".into(),
            None => "n/a".into(),
        })
    }

    /// Why the row has no figures, if it has none.
    fn note(&self) -> Option<String> {
        let name = self.server.name;
        match &self.outcome {
            Outcome::Measured(_) => None,
            Outcome::Unsupported(reason) => Some(format!("{name} cannot run this: {reason}.")),
            Outcome::Failed(error) => {
                Some(format!("**{name} failed**: {error:#}").replace('\n', " "))
            }
        }
    }
}

pub fn table(workload: &Workload, rows: &[Row]) -> String {
    let mut text = format!("### {} (`{}`)\n\n", workload.title, workload.name);
    text += &line("Server", COLUMNS.iter().map(|column| column.0.into()));
    text += &line("---", COLUMNS.iter().map(|_| "---:".into()));
    for row in rows {
        text += &line(row.server.name, row.cells());
    }
    let notes = rows.iter().filter_map(Row::note);
    for paragraph in ratio(rows).into_iter().chain(notes) {
        text += &format!("\n{paragraph}\n");
    }
    text
}

fn line(first: &str, cells: impl Iterator<Item = String>) -> String {
    format!("| {first} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn ratio(rows: &[Row]) -> Option<String> {
    let cheapest = |role| {
        rows.iter()
            .filter(|row| row.server.role == role)
            .filter_map(|row| Some((row.server.name, row.median(|s| s.cpu_micros_per_call)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    };
    let (peer, peer_cpu) = cheapest(Role::Peer)?;
    let (_, callboard_cpu) = cheapest(Role::Callboard)?;
    let ratio = peer_cpu / callboard_cpu;
    Some(format!("CPU a call, best peer ({peer}) over Callboard: **{ratio:.2}x**"))
}
