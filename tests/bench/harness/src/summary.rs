//! The comparisons under a table.

use crate::figure::{CPU, Column, P50};
use crate::row::Row;
use crate::server::Role;

#[derive(Clone, Copy)]
pub enum Summary {
    /// For each case, the lowest of the peers' figures over Callboard's.
    BestPeer(Column),
    /// Callboard's figure in each case over the one before, which would be `work` if cost
    /// followed work exactly.
    Growth { column: Column, work: u32 },
    /// For each case, Callboard's figure over the highest of the engines'.
    BestEngine(Column),
    /// What the last case costs beyond each of the others.
    Overhead,
    /// Each other row's figure over that of the row named `base`.
    Ratio { column: Column, base: &'static str },
}

impl Summary {
    pub fn sentences(self, rows: &[Row]) -> Vec<String> {
        let ours = rows.iter().filter(|row| row.server.role == Role::Callboard);
        match self {
            Self::BestPeer(column) => ours.filter_map(|row| best_peer(rows, row, column)).collect(),
            Self::BestEngine(column) => {
                ours.filter_map(|row| best_engine(rows, row, column)).collect()
            }
            Self::Growth { column, work } => {
                let steps = ours.clone().zip(ours.skip(1));
                steps.filter_map(|(small, large)| growth(small, large, column, work)).collect()
            }
            Self::Overhead => rows.split_last().map_or_else(Vec::new, |(last, others)| {
                others.iter().filter_map(|base| overhead(last, base)).collect()
            }),
            Self::Ratio { column, base } => {
                let (base, others): (Vec<_>, Vec<_>) =
                    rows.iter().partition(|row| row.name() == base);
                others.iter().filter_map(|row| ratio(row, base.first()?, column)).collect()
            }
        }
    }
}

fn best_peer(rows: &[Row], ours: &Row, column: Column) -> Option<String> {
    let (peer, best) = rows
        .iter()
        .filter(|row| row.server.role == Role::Peer && row.case.label == ours.case.label)
        .filter_map(|row| Some((row.name(), row.median(column)?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))?;
    let ratio = best / ours.median(column)?;
    Some(format!("{}, best peer ({peer}) over Callboard: **{ratio:.2}x**", column.heading))
}

fn best_engine(rows: &[Row], ours: &Row, column: Column) -> Option<String> {
    let (engine, best) = rows
        .iter()
        .filter(|row| row.server.role == Role::Engine && row.case.label == ours.case.label)
        .filter_map(|row| Some((row.name(), row.median(column)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    let ratio = ours.median(column)? / best;
    Some(format!("{}, Callboard over the best ({engine}): **{ratio:.1}x**", column.heading))
}

fn growth(small: &Row, large: &Row, column: Column, work: u32) -> Option<String> {
    let ratio = large.median(column)? / small.median(column)?;
    Some(format!(
        "{}, Callboard at {} over {}: **{ratio:.2}x** for {work}x the work",
        column.heading, large.case.label, small.case.label,
    ))
}

fn ratio(row: &Row, base: &Row, column: Column) -> Option<String> {
    let ratio = row.median(column)? / base.median(column)?;
    let short =
        |row: &Row| if row.case.label.is_empty() { row.server.name } else { row.case.label };
    Some(format!("{}, {} over {}: **{ratio:.2}x**", column.heading, short(row), short(base)))
}

fn overhead(row: &Row, base: &Row) -> Option<String> {
    let extra = |column| Some(row.median(column)? - base.median(column)?);
    Some(format!(
        "{} over {}: **{:+.0} µs** of round trip (p50) and **{:+.1} µs** of CPU",
        row.case.label,
        base.case.label,
        extra(P50)?,
        extra(CPU)?,
    ))
}
