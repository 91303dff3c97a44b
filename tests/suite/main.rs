//! Callboard's black-box tests: in memory through `TestClient`, and against real processes.

mod support;

mod embedding;
mod flags;
mod guards;
mod headers;
mod http;
mod listening;
mod malformed;
mod metrics;
mod sessions;
mod stdio;
mod supervision;
