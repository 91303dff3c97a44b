//! Child processes. Each leads a process group, and no member of it outlives its owner.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::Child;
use crate::observer::{Event, Observers};
use crate::os;
use crate::primitives::Table;

/// No event says that a group has emptied. Looking this often also keeps its id from being
/// signalled after the system has given it to another.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// After SIGKILL, only a process stuck in the kernel or a zombie of another parent takes longer.
const DYING_TIME: Duration = Duration::from_millis(400);

pub(crate) struct Processes {
    /// The groups that have an owner, by id, each with the way to have its owner end it.
    groups: Table<u32, Arc<Notify>>,
    /// The time between SIGTERM and SIGKILL.
    grace: Duration,
    observers: Observers,
}

impl Processes {
    pub(crate) fn new(grace: Duration, observers: Observers) -> Arc<Self> {
        Arc::new(Self { groups: Table::default(), grace, observers })
    }

    pub(crate) fn start(self: &Arc<Self>, command: &mut Command) -> io::Result<(Child, Owner)> {
        os::in_own_group(command);
        let mut process = command.kill_on_drop(true).spawn()?;
        let id = process.id().ok_or_else(|| io::Error::other("the process has no id"))?;
        let ((report_exit, exit), (kill, killed)) = (watch::channel(None), watch::channel(()));
        let (stdin, stdout, stderr) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take());
        if let Err(cause) = os::guard_group(id) {
            static SAID: Once = Once::new();
            SAID.call_once(
                || tracing::warn!(%cause, "no /bin/sh: children would outlive a SIGKILL"),
            );
        }
        let dismissal = self.groups.entry(id).or_default().clone();
        self.observers.emit(Event::ProcessGroup(id, true));
        let group = Group { processes: self.clone(), id, dismissal, is_empty: false };
        let owner = Owner { group, process, exit: report_exit, killed };
        Ok((Child { stdin, stdout, stderr, id, exit, kill }, owner))
    }

    pub(crate) fn len(&self) -> usize {
        self.groups.len()
    }

    /// Begins to end the groups that are still wanted, such as one whose [`Child`] is held.
    pub(crate) fn dismiss_all(&self) {
        self.groups.iter().for_each(|dismissal| dismissal.notify_one());
    }

    pub(crate) fn kill_all(&self) {
        self.groups.iter().for_each(|group| os::kill_group(*group.key()));
    }
}

/// Waits for a group, and ends it: TERM, a grace, KILL, reap. Dropping this kills the group.
pub(crate) struct Owner {
    group: Group,
    process: tokio::process::Child,
    exit: watch::Sender<Option<ExitStatus>>,
    /// Changes on [`Child::kill`], and closes when the [`Child`] is dropped.
    killed: watch::Receiver<()>,
}

/// What came first.
#[derive(Clone, Copy, PartialEq)]
enum Ended {
    Exited,
    Killed,
    Dismissed,
}

impl Owner {
    /// Lets the group run, even without its leader, until `over`.
    pub(crate) async fn keep_until(self, over: impl Future<Output = ()>) {
        let mut killed = self.killed.clone();
        let killed = async {
            if killed.changed().await.is_err() {
                pending::<()>().await;
            }
        };
        let ended = async {
            tokio::select! { () = killed => Ended::Killed, () = over => Ended::Dismissed }
        };
        self.keep(ended).await;
    }

    /// Lets the group run while its leader lives and its [`Child`] is held. Fails if it is the
    /// leader that goes first.
    pub(crate) async fn keep_while_held(self) -> Result<(), String> {
        let (mut killed, mut exit) = (self.killed.clone(), self.exit.subscribe());
        let ended = async {
            tokio::select! {
                biased;
                _ = exit.changed() => Ended::Exited,
                order = killed.changed() => order.map_or(Ended::Dismissed, |()| Ended::Killed),
            }
        };
        (self.keep(ended).await == Ended::Dismissed)
            .then_some(())
            .ok_or("its process failed".into())
    }

    async fn keep(mut self, ended: impl Future<Output = Ended>) -> Ended {
        let (id, grace) = (self.group.id, self.group.processes.grace);
        let dismissal = self.group.dismissal.clone();
        let mut emptied = pin!(async {
            self.exit.send_replace(self.process.wait().await.ok());
            while os::reap_group(id) {
                sleep(LOOK_EVERY).await;
            }
            self.group.is_empty = true;
        });
        let ended = tokio::select! {
            biased;
            ended = ended => ended,
            () = &mut emptied => return Ended::Exited,
            () = dismissal.notified() => Ended::Dismissed,
        };
        if ended != Ended::Killed {
            os::terminate_group(id);
            if timeout(grace, &mut emptied).await.is_ok() {
                return ended;
            }
        }
        os::kill_group(id);
        let _ = timeout(DYING_TIME, emptied).await;
        ended
    }
}

/// A group's entry in the table, from which shutdown ends whatever is left.
struct Group {
    processes: Arc<Processes>,
    id: u32,
    dismissal: Arc<Notify>,
    is_empty: bool,
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_empty {
            os::kill_group(self.id);
        }
        self.processes.observers.emit(Event::ProcessGroup(self.id, false));
        os::release_group(self.id);
        self.processes.groups.remove(&self.id);
    }
}
