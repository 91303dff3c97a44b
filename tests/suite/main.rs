//! Callboard's black-box tests: in memory through `TestClient`, and against real processes.

mod support;

mod arguments;
mod auth;
mod authoring;
mod embedding;
mod flags;
mod guards;
mod headers;
mod http;
mod layers;
mod listening;
mod malformed;
mod metrics;
mod observability;
mod official_client;
mod protocol;
mod questions;
mod restarts;
mod sessions;
mod stdio;
mod supervision;
mod tasks;
