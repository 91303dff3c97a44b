//! The `callboard` command, driven as a process.
#![cfg(unix)]

mod access;
mod authoring;
mod client;
mod commands;
mod hosting;
mod install;
mod library;
mod pipes;
mod safety;
mod support;
mod tasks;
