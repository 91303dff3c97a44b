//! Windows, where stdio and HTTP work but the protections that need Unix are missing.

use std::io;

use tokio::process::Command;

use super::{Input, Output};

/// The standard streams stay shared here, so a tool must not print to standard output.
pub(crate) fn take_stdio() -> io::Result<(Input, Output)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}

pub(crate) fn raise_descriptor_limit() {}

pub(crate) fn descriptor_limit() -> usize {
    usize::MAX
}

pub(crate) struct Signals(tokio::signal::windows::CtrlC);

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }
}

// No tool is isolated here, so no process is a worker.

pub(crate) fn take_stdio_as_worker() -> io::Result<(Input, std::fs::File)> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn this_program_as(_: &str) -> io::Result<Command> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn parent_id() -> u32 {
    0
}

pub(crate) fn resident_bytes() -> Option<u64> {
    None
}

// There are no process groups. A child alone is killed, when its owner drops it.

pub(crate) fn in_own_group(_: &mut Command) {}

pub(crate) fn guard_group(_: u32) -> io::Result<()> {
    Ok(())
}

pub(crate) fn release_group(_: u32) {}

pub(crate) fn terminate_group(_: u32) {}

pub(crate) fn kill_group(_: u32) {}

pub(crate) fn reap_group(_: u32) -> bool {
    false
}
