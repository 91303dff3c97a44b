//! Durable tasks: their three forms, their limits, their store, and what survives a server.

mod client;
mod lab;
#[cfg(unix)]
mod site;

mod core_form;
mod extension;
mod format;
mod handles;
#[cfg(unix)]
mod kills;
mod limits;
mod metrics;
#[cfg(unix)]
mod recovery;
#[cfg(unix)]
mod sharing;
#[cfg(unix)]
mod store;
