//! No tool, client or overload takes the server down.
#![cfg(unix)]

mod rig;
mod system;

mod bad_clients;
mod bulkheads;
mod chaos;
mod children;
mod deadlines;
mod healing;
mod isolation;
mod own_main;
mod saturation;
mod shutdown;
mod workers;
