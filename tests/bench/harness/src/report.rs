//! Turns a workload's rows into a Markdown table.

use crate::figure::Column;
use crate::row::Row;
use crate::workload::Workload;

pub fn table(workload: &Workload, rows: &[Row]) -> String {
    let mut text = format!("### {} (`{}`)\n", workload.title, workload.name);
    let mut columns = Vec::new();
    for column in rows.iter().filter_map(Row::columns).flatten() {
        if !columns.contains(&column) {
            columns.push(column);
        }
    }
    if !columns.is_empty() {
        text += "\n";
        text += &line("Server", columns.iter().map(|column| column.heading.into()));
        text += &line("---", columns.iter().map(|_| "---:".into()));
        for row in rows {
            text += &line(&row.name(), columns.iter().map(|&column| cell(row, column)));
        }
    }
    let failures = rows.iter().filter_map(failure);
    let summaries = workload.summaries.iter().flat_map(|summary| summary.sentences(rows));
    for paragraph in summaries.chain(failures) {
        text += &format!("\n{paragraph}\n");
    }
    text
}

fn line(first: &str, cells: impl Iterator<Item = String>) -> String {
    format!("| {first} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn cell(row: &Row, column: Column) -> String {
    let missing = if row.samples.is_ok() { "" } else { "failed" };
    row.median(column).map_or(missing.into(), |value| format!("{value:.0$}", column.decimals))
}

fn failure(row: &Row) -> Option<String> {
    let error = row.samples.as_ref().err()?;
    Some(format!("**{} failed**: {error:#}", row.name()).replace('\n', " "))
}
