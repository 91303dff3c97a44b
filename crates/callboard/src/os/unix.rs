//! Linux and macOS.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Input, Output};

/// Moves the protocol to private descriptors that no child inherits. From then on, standard
/// input is empty and standard output is standard error.
pub(crate) fn take_stdio() -> io::Result<(Input, Output)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    // Hosts give pipes or sockets, which the event loop can wait on with no thread in between.
    let input: Input = match make_pollable(&input)? {
        true => Box::new(pipe::Receiver::from_file_unchecked(input)?),
        false => Box::new(tokio::fs::File::from_std(input)),
    };
    let output: Output = match make_pollable(&output)? {
        true => Box::new(pipe::Sender::from_file_unchecked(output)?),
        false => Box::new(tokio::fs::File::from_std(output)),
    };
    Ok((input, output))
}

/// A file cannot be polled, and a terminal is shared with a shell that expects it to block.
fn make_pollable(file: &File) -> io::Result<bool> {
    let kind = file.metadata()?.file_type();
    let is_pollable = kind.is_fifo() || kind.is_socket();
    if is_pollable {
        rustix::io::ioctl_fionbio(file, true)?;
    }
    Ok(is_pollable)
}

pub(crate) fn raise_descriptor_limit() {
    /// macOS reports no hard limit, but refuses more than its `OPEN_MAX`.
    const MOST: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(MOST).min(MOST);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

pub(crate) fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| limit.try_into().ok())
        .unwrap_or(usize::MAX)
}

/// The signals that ask a server to stop.
pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }
}
