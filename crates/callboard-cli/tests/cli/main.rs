//! The `callboard` command, driven as a process.
#![cfg(unix)]

mod authoring;
mod client;
mod commands;
mod hosting;
mod install;
mod pipes;
mod support;
