//! The Router actor: the root of the tree, which restarts what fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::execution::{ExecutionMessage, Finished};
use super::pool::{Summon, ThreadPool};
use super::session_actor::CheckIdle;
use super::worker::WorkerMessage;
use super::{Phase, Runtime};
use crate::telemetry::metrics::ActorKind;

/// Starts the tree.
pub(crate) async fn start(runtime: &Arc<Runtime>) -> Result<(), ractor::SpawnErr> {
    let (router, life) = Router::spawn(None, Router, runtime.clone()).await?;
    let _ = runtime.router.set(router.get_cell());
    runtime.metrics.count_start(ActorKind::Router);
    start_pool(runtime);
    let runtime = runtime.clone();
    tokio::spawn(async move {
        let _ = life.await;
        if !runtime.has_reached(Phase::Closed) {
            runtime.fail("the Router actor stopped".into());
        }
        runtime.pool.close();
    });
    Ok(())
}

fn start_pool(runtime: &Runtime) {
    runtime.metrics.count_start(ActorKind::Pool);
    ThreadPool::start(&runtime.pool, runtime.router().clone());
}

pub(crate) fn kind_of(actor: &ActorCell) -> ActorKind {
    let kinds = [
        (actor.is_message_type_of::<ExecutionMessage>(), ActorKind::Execution),
        (actor.is_message_type_of::<CheckIdle>(), ActorKind::Session),
        (actor.is_message_type_of::<Summon>(), ActorKind::Pool),
        (actor.is_message_type_of::<WorkerMessage>(), ActorKind::Worker),
    ];
    kinds
        .into_iter()
        .find(|(is_it, _)| *is_it == Some(true))
        .map_or(ActorKind::Router, |(_, kind)| kind)
}

/// Counts and gives the child that this event says has panicked or been killed, if any.
pub(super) fn failed_child(
    runtime: &Runtime,
    event: SupervisionEvent,
) -> Option<(ActorCell, ActorKind)> {
    let child = match event {
        SupervisionEvent::ActorFailed(child, cause) if !cause.is::<Finished>() => child,
        // Our actors give no reason when they stop of their own accord.
        SupervisionEvent::ActorTerminated(child, _, Some(_)) => child,
        _ => return None,
    };
    let kind = kind_of(&child);
    runtime.metrics.count_failure(kind);
    runtime.failures.note_actor(kind);
    Some((child, kind))
}

/// Allows a few restarts a minute. More means a fault that restarting does not cure.
#[derive(Default)]
pub(crate) struct RestartBudget(VecDeque<Instant>);

impl RestartBudget {
    const RESTARTS: usize = 10;
    const WINDOW: Duration = Duration::from_secs(60);

    pub(super) fn spend(&mut self) -> bool {
        self.0.retain(|at| at.elapsed() < Self::WINDOW);
        self.0.push_back(Instant::now());
        self.0.len() <= Self::RESTARTS
    }
}

struct Router;

impl Actor for Router {
    type Msg = ();
    type Arguments = Arc<Runtime>;
    type State = (Arc<Runtime>, RestartBudget);

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        runtime: Arc<Runtime>,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok((runtime, RestartBudget::default()))
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (runtime, pool_restarts): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match failed_child(runtime, event) {
            Some((_, ActorKind::Pool)) if pool_restarts.spend() => {
                tracing::warn!("restarting the ThreadPool actor");
                runtime.metrics.count_restart(ActorKind::Pool);
                start_pool(runtime);
            }
            Some((_, ActorKind::Pool)) => runtime.fail("the ThreadPool actor keeps failing".into()),
            Some((child, ActorKind::Session)) => {
                if let Some((_, session)) = runtime.sessions.awake.remove(&child.get_id()) {
                    session.recover(runtime);
                }
            }
            // A call is never run again, and its guard has answered it. A Worker is replaced by
            // whoever holds its process.
            _ => {}
        }
        Ok(())
    }
}
