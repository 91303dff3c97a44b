//! Looking at processes from outside, through `ps`, and signalling them.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{wait_for, wait_until};

pub(super) struct Entry {
    pub(super) id: u32,
    pub(super) parent: u32,
    pub(super) group: u32,
    pub(super) resident_kib: u64,
    state: String,
    command: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        Some(Self {
            id: words.next()?.parse().ok()?,
            parent: words.next()?.parse().ok()?,
            group: words.next()?.parse().ok()?,
            resident_kib: words.next()?.parse().ok()?,
            state: words.next()?.into(),
            command: words.next()?.into(),
        })
    }

    fn is_zombie(&self) -> bool {
        self.state.starts_with('Z')
    }

    pub(super) fn is_worker(&self) -> bool {
        self.command.starts_with("callboard-worker:")
    }
}

fn all() -> Vec<Entry> {
    let columns = ["pid=", "ppid=", "pgid=", "rss=", "stat=", "args="].map(|name| ["-o", name]);
    let listing = Command::new("ps").arg("-A").args(columns.concat()).output().expect("ps runs");
    assert!(listing.status.success(), "ps failed");
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(Entry::parse).collect()
}

/// A zombie counts as gone: when an orphan is reaped is up to the system.
pub(super) fn living(is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    all().into_iter().filter(|entry| !entry.is_zombie() && is_wanted(entry)).collect()
}

pub(super) fn resident_kib(id: u32) -> u64 {
    living(|entry| entry.id == id).first().expect("the process is alive").resident_kib
}

/// Waits for a tool to have exactly one worker.
#[track_caller]
pub(super) fn worker_of(server: u32, tool: &str) -> u32 {
    let name = format!("callboard-worker:{tool}");
    wait_for(&format!("one worker of {tool}"), || {
        match &living(|entry| entry.parent == server && entry.command == name)[..] {
            [only] => Some(only.id),
            _ => None,
        }
    })
}

/// Waits for a shell that `parent` started to lead a group with a child in it.
#[track_caller]
pub(super) fn tree_under(parent: u32) -> u32 {
    wait_for("a shell and its child in a group of their own", || {
        let all = living(|_| true);
        let leads =
            |shell: &Entry| all.iter().any(|it| it.parent == shell.id && it.group == shell.id);
        let mut shells = all.iter().filter(|it| it.parent == parent && it.command == "sh");
        shells.find(|shell| shell.group == shell.id && leads(shell)).map(|shell| shell.id)
    })
}

/// Workers lead groups too, so this serves for them.
#[track_caller]
pub(super) fn wait_for_end_of_group(group: u32) {
    wait_until("a process group to end", || living(|entry| entry.group == group).is_empty());
}

#[track_caller]
pub(super) fn wait_until_reaped(parent: u32, id: u32) {
    wait_until("a child to be reaped", || {
        !all().iter().any(|it| it.parent == parent && it.id == id)
    });
}

#[track_caller]
pub(super) fn wait_until_stopped(id: u32) {
    wait_until("a process to stop", || {
        !living(|entry| entry.id == id && entry.state.starts_with('T')).is_empty()
    });
}

/// Only for a server that the test started, and for what that started.
#[track_caller]
pub(super) fn signal(signal: Signal, id: u32) {
    let process = Pid::from_raw(id.try_into().unwrap()).expect("a process id");
    kill_process(process, signal).expect("the process is there");
}
