//! No tool, client or overload takes the server down.
#![cfg(unix)]

mod rig;
mod system;

mod bad_clients;
mod bulkheads;
mod chaos;
mod children;
mod deadlines;
#[cfg(target_os = "linux")]
mod dense_messages;
mod giving_way;
mod healing;
mod isolation;
mod leaks;
mod orphans;
mod own_main;
mod saturation;
mod shutdown;
mod workers;
