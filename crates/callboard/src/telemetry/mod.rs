//! What an operator sees: metrics, traces, logs and the console.

pub(crate) mod admin;
pub(crate) mod console;
mod log_lines;
pub(crate) mod logs;
pub(crate) mod metrics;
#[cfg(feature = "otlp")]
mod otlp;
pub(crate) mod requests;
mod scrape;
mod series;
mod tally;
pub(crate) mod tokens;
pub(crate) mod traces;
