//! The `callboard` command, driven as a process.
#![cfg(unix)]

mod authoring;
mod commands;
mod hosting;
mod install;
mod pipes;
mod support;
