//! What the rounds of one case on one server came to.

use crate::figure::{Column, Sample};
use crate::server::Server;
use crate::workload::Case;

pub struct Row {
    pub server: Server,
    pub case: Case,
    /// One sample for each round, unless a round failed.
    pub samples: anyhow::Result<Vec<Sample>>,
}

impl Row {
    pub fn columns(&self) -> Option<Vec<Column>> {
        let sample = self.samples.as_ref().ok()?.first()?;
        Some(sample.iter().map(|&(column, _)| column).collect())
    }

    pub fn median(&self, column: Column) -> Option<f64> {
        let figures = self.samples.as_ref().ok()?.iter().flatten();
        let mut values: Vec<f64> = figures.filter(|it| it.0 == column).map(|it| it.1).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
    }

    pub fn name(&self) -> String {
        match self.case.label {
            "" => self.server.name.into(),
            label => format!("{}, {label}", self.server.name),
        }
    }
}
