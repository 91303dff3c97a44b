//! What an operator sees: metrics, traces, logs, and the latest failures. Each is an observer.

mod failures;
mod gauges;
mod log_lines;
mod logs;
mod meters;
#[cfg(feature = "otlp")]
mod otlp;
mod requests;
mod tokens;

pub(crate) use failures::Failures;
pub(crate) use gauges::Telemetry;
pub(crate) use logs::install_log;
pub(crate) use meters::Meters;
pub(crate) use requests::Spans;
pub use tokens::TokenCounter;

#[cfg(feature = "exact-tokens")]
pub use tokens::O200k;
