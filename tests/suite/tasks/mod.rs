//! Durable tasks: their three forms, their limits, their store, and what survives a server.

mod client;
mod lab;
#[cfg(unix)]
mod site;

#[cfg(unix)]
mod answers;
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
mod steering;
#[cfg(unix)]
mod store;
#[cfg(unix)]
mod succession;
mod workflows;
