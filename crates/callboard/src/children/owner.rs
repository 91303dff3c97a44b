//! Waiting for a process group, and ending it: TERM, a grace, KILL, reap.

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
use crate::os;
use crate::runtime::{Registry, Runtime};

/// No event says that a group has emptied. Looking this often also keeps its id from being
/// signalled after the system has given it to another.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// After SIGKILL, only a process stuck in the kernel or a zombie of another parent takes longer.
const DYING_TIME: Duration = Duration::from_millis(400);

/// The groups that have an owner, by id, each with the way to have its owner end it.
pub(crate) type Groups = Registry<u32, Arc<Notify>>;

pub(crate) fn start(runtime: &Arc<Runtime>, command: &mut Command) -> io::Result<(Child, Owner)> {
    os::in_own_group(command);
    let mut process = command.kill_on_drop(true).spawn()?;
    let id = process.id().ok_or_else(|| io::Error::other("the process has no id"))?;
    let ((report_exit, exit), (kill, killed)) = (watch::channel(None), watch::channel(()));
    let (stdin, stdout, stderr) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let owner = Owner { group: Group::new(runtime, id), process, exit: report_exit, killed };
    Ok((Child { stdin, stdout, stderr, id, exit, kill }, owner))
}

/// Dropping this kills the group.
pub(crate) struct Owner {
    group: Group,
    process: tokio::process::Child,
    exit: watch::Sender<Option<ExitStatus>>,
    /// Changes on [`Child::kill`], and closes when the [`Child`] is dropped.
    killed: watch::Receiver<()>,
}

/// What came first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ended {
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

    /// Lets the group run while its leader lives and its [`Child`] is held.
    pub(crate) async fn keep_while_held(self) -> Ended {
        let (mut killed, mut exit) = (self.killed.clone(), self.exit.subscribe());
        let ended = async {
            tokio::select! {
                biased;
                _ = exit.changed() => Ended::Exited,
                order = killed.changed() => order.map_or(Ended::Dismissed, |()| Ended::Killed),
            }
        };
        self.keep(ended).await
    }

    async fn keep(mut self, ended: impl Future<Output = Ended>) -> Ended {
        let (id, grace) = (self.group.id, self.group.runtime.settings.cancel_grace);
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

/// A group's place in the registry, from which shutdown ends whatever is left.
struct Group {
    runtime: Arc<Runtime>,
    id: u32,
    dismissal: Arc<Notify>,
    is_empty: bool,
}

impl Group {
    fn new(runtime: &Arc<Runtime>, id: u32) -> Self {
        let dismissal = Arc::new(Notify::new());
        if let Err(cause) = os::guard_group(id) {
            static SAID: Once = Once::new();
            SAID.call_once(
                || tracing::warn!(%cause, "no /bin/sh: children would outlive a SIGKILL"),
            );
        }
        runtime.groups.insert(id, dismissal.clone());
        runtime.isolation.note_group(id, true);
        Self { runtime: runtime.clone(), id, dismissal, is_empty: false }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_empty {
            os::kill_group(self.id);
        }
        self.runtime.isolation.note_group(self.id, false);
        os::release_group(self.id);
        self.runtime.groups.remove(&self.id);
    }
}

impl Runtime {
    /// Begins to end the groups that are still wanted, such as a Worker whose [`Child`] is held.
    pub(crate) fn dismiss_groups(&self) {
        self.groups.iter().for_each(|dismissal| dismissal.notify_one());
    }

    pub(crate) fn kill_groups(&self) {
        self.groups.iter().for_each(|group| os::kill_group(*group.key()));
    }
}
