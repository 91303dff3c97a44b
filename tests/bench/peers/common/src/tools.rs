//! The tools' arguments and bodies. Each peer only wraps them in its SDK's types.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::units::{self, Unit};

/// What each tool says about itself in `tools/list`.
pub mod about {
    pub const CONVERT: &str = "Express a length or a mass in another unit.";
    pub const COUNT: &str = "Count upwards, reporting each step as progress.";
    pub const ECHO: &str = "Return the text unchanged.";
    pub const ROWS: &str = "Return a table of made-up rows.";
    pub const SLEEP: &str = "Wait, then return.";
}

const DONE: &str = "done";

/// The shape of structured content that is not an object by itself.
#[derive(Serialize, JsonSchema)]
pub struct Wrapped<T> {
    result: T,
}

/// A result in the two forms that Callboard sends.
pub struct Structured {
    /// The bare value as JSON text.
    pub text: String,
    /// The value under `result`, as the tree that all three SDKs require.
    pub content: Value,
}

impl Structured {
    fn new(result: impl Serialize) -> Self {
        Self {
            text: serde_json::to_string(&result).expect("results are plain data"),
            content: serde_json::to_value(Wrapped { result }).expect("results are plain data"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Convert {
    value: f64,
    from_unit: Unit,
    to_unit: Unit,
}

impl Convert {
    pub fn run(self) -> Result<Structured, String> {
        units::convert(self.value, self.from_unit, self.to_unit).map(Structured::new)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Rows {
    count: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    id: u32,
    name: String,
    score: f64,
    active: bool,
    group: String,
}

impl Rows {
    pub fn run(self) -> Structured {
        let row = |id| Row {
            id,
            name: format!("row {id}"),
            score: f64::from(id) * 0.5,
            active: id % 2 == 0,
            group: format!("group {}", id % 10),
        };
        Structured::new((0..self.count).map(row).collect::<Vec<_>>())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Sleep {
    ms: u64,
}

impl Sleep {
    pub async fn run(self) -> &'static str {
        pause(self.ms).await;
        DONE
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Count {
    to: u32,
    step_ms: u64,
}

impl Count {
    /// Calls `report(step, total)` for each step.
    pub async fn run<F: Future>(self, report: impl Fn(u32, u32) -> F) -> &'static str {
        for step in 1..=self.to {
            pause(self.step_ms).await;
            report(step, self.to).await;
        }
        DONE
    }
}

async fn pause(ms: u64) {
    // Even a zero-length sleep would wait for the timer's next tick.
    if ms > 0 {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
}
