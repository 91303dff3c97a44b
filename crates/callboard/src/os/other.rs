//! Windows, where stdio and HTTP work but the protections that need Unix are missing.

use std::io;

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
