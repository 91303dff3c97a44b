//! The Router actor: the root of the tree, which restarts what fails.

use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;

use super::execution::ExecutionMessage;
use super::pool::{Summon, ThreadPool};
use super::session_actor::CheckIdle;
use super::worker::WorkerMessage;
use super::{Phase, Runtime, watchdog};
use crate::telemetry::metrics::ActorKind;

/// Starts the tree, and the watchdog beside its root.
///
/// They have a thread of their own. On a busy event loop the Router would get a turn too seldom,
/// and its mailbox has no bound.
pub(crate) fn start(runtime: &Arc<Runtime>) -> io::Result<()> {
    let event_loop = Handle::current();
    let own_loop = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let spawned = {
        let _entered = own_loop.enter();
        let router = Router { event_loop: event_loop.clone() };
        unconstrained(Router::spawn(None, router, runtime.clone())).now_or_never()
    };
    let (router, life) = spawned.and_then(Result::ok).expect("its `pre_start` cannot wait or fail");
    let _ = runtime.router.set(router.get_cell());
    runtime.metrics.count_start(ActorKind::Router);
    start_pool(runtime);
    if !runtime.isolation.is_worker() {
        own_loop.spawn(watchdog::patrol(runtime.clone(), event_loop));
    }
    // Dropping a tokio runtime is not allowed here, and a failed spawn would drop it.
    let (runtime, own_loop) = (runtime.clone(), ManuallyDrop::new(own_loop));
    let supervise = move || {
        let _ = ManuallyDrop::into_inner(own_loop).block_on(life);
        if !runtime.has_reached(Phase::Closed) {
            runtime.fail("the Router actor stopped".into());
        }
        runtime.pool.close();
    };
    std::thread::Builder::new().name("callboard-router".into()).spawn(supervise).map(drop)
}

/// Hides a normal exit from the supervisor, which would only have to discard it.
pub(super) fn unlink(actor: &ActorCell) {
    actor.try_get_supervisor().into_iter().for_each(|supervisor| actor.unlink(supervisor));
}

/// The normal exit of an actor that works in `post_start`. Leaving with an error, rather than
/// asking to stop, spares ractor a message loop that would never see a message.
pub(super) fn finished(actor: &ActorCell) -> ActorProcessingErr {
    #[derive(Debug, thiserror::Error)]
    #[error("finished")]
    struct Finished;

    unlink(actor);
    Box::new(Finished)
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
    let (SupervisionEvent::ActorFailed(child, _) | SupervisionEvent::ActorTerminated(child, ..)) =
        event
    else {
        return None;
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

struct Router {
    /// Where its children run.
    event_loop: Handle,
}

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
        let _entered = self.event_loop.enter();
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
