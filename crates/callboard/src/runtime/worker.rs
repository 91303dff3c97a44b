//! The Worker actor, which owns a child process that outlives calls.

use std::io;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::process::Command;

use super::router::finished;
use super::{Phase, spawn_child};
use crate::children::{self, Ended};
use crate::{ActorKind, Child, ServerHandle};

impl ServerHandle {
    /// Starts a program that outlives calls, in its own process group and under a Worker actor.
    /// The group is ended when the program exits, the [`Child`] is dropped, or the server stops.
    /// Starting it again is up to you.
    pub fn spawn_worker(&self, command: &mut Command) -> io::Result<Child> {
        let runtime = &self.runtime;
        if runtime.has_reached(Phase::Closed) {
            return Err(io::Error::other("the server is shutting down"));
        }
        let (child, owner) = children::start(runtime, command)?;
        runtime.metrics.count_start(ActorKind::Worker);
        spawn_child(Worker, owner.keep_while_held().boxed(), runtime.router().clone());
        Ok(child)
    }
}

struct Worker;

/// Its message type, by which a supervisor knows a Worker. None is ever sent.
pub(super) enum WorkerMessage {}

impl Actor for Worker {
    type Msg = WorkerMessage;
    type Arguments = BoxFuture<'static, Ended>;
    type State = BoxFuture<'static, Ended>;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        life: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(life)
    }

    async fn post_start(
        &self,
        myself: ActorRef<Self::Msg>,
        life: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match life.await {
            Ended::Dismissed => Err(finished(&myself)),
            Ended::Exited | Ended::Killed => Err("its process failed".into()),
        }
    }
}
