//! Linux and macOS.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Input, Output};

/// Moves the protocol to private descriptors that no child inherits. From then on, standard
/// input is empty and standard output is standard error.
pub(crate) fn take_stdio() -> io::Result<(Input, Output)> {
    let (input, output) = make_stdio_private()?;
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

/// Like [`take_stdio`], with an output that blocks.
pub(crate) fn take_stdio_as_worker() -> io::Result<(Input, File)> {
    let (input, output) = make_stdio_private()?;
    Ok((Box::new(pipe::Receiver::from_file(input)?), output))
}

fn make_stdio_private() -> io::Result<(File, File)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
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
        // With a handler, which stays for good, a file that may grow no more is an error to its
        // writer and not the end of the process.
        drop(signal(SignalKind::from_raw(process::Signal::XFSZ.as_raw()))?);
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }
}

/// A command that runs this program under another name.
pub(crate) fn this_program_as(name: &str) -> io::Result<Command> {
    // On Linux this is the running binary even after a deploy has replaced its file.
    let path =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0(name);
    Ok(command)
}

pub(crate) fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

pub(crate) fn resident_bytes() -> Option<u64> {
    memory_stats::memory_stats().map(|stats| stats.physical_mem as u64)
}

pub(crate) fn in_own_group(command: &mut Command) {
    command.process_group(0);
}

pub(crate) fn terminate_group(id: u32) {
    signal_group(id, process::Signal::TERM);
    // A stopped process acts on a signal only once it runs.
    signal_group(id, process::Signal::CONT);
}

pub(crate) fn kill_group(id: u32) {
    signal_group(id, process::Signal::KILL);
}

/// Says whether a group whose leader is gone has members left. As a container's first process,
/// the server inherits them, so it reaps the dead ones.
pub(crate) fn reap_group(id: u32) -> bool {
    group(id).is_some_and(|group| {
        while let Ok(Some(_)) = process::waitpgid(group, WaitOptions::NOHANG) {}
        process::test_kill_process_group(group).is_ok()
    })
}

fn signal_group(id: u32, signal: process::Signal) {
    let _ = group(id).map(|group| process::kill_process_group(group, signal));
}

/// To the system, group 1 would mean every process.
fn group(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok().filter(|&id| id > 1)?)
}
