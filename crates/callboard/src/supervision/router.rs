//! The Router actor: the root of the tree, which restarts what fails.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorId, ActorRef, SupervisionEvent};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;

use super::{Lifecycle, Phase};
use crate::observer::{ActorKind, Event, Observers};
use crate::primitives::spawn_event_loop;

/// Starts the replacement of a child that has failed, and is told why it did.
type Restart = Box<dyn FnOnce(String) + Send>;

/// The way to start actors under the Router, and to see them.
pub(crate) struct Supervisor {
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) observers: Observers,
    router: OnceLock<ActorCell>,
    /// Every child but the Executions, which are many and are never restarted.
    children: Mutex<HashMap<ActorId, (ActorKind, Option<Restart>)>>,
    /// Where the children run.
    pub(crate) event_loop: Handle,
    /// Where the Router runs.
    pub(super) own_loop: Handle,
}

/// One actor of the supervision tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActorInfo {
    /// Its id, for [`ServerHandle::kill_actor`](crate::ServerHandle::kill_actor).
    pub id: u64,
    /// Its supervisor's id. The router has none.
    pub supervisor: Option<u64>,
    /// What it is.
    pub kind: ActorKind,
}

impl Supervisor {
    /// Starts the Router on a thread of its own. On a busy loop it would get a turn too seldom, and
    /// its mailbox has no bound.
    pub(crate) fn start(observers: Observers) -> io::Result<Arc<Self>> {
        let (is_alive, has_ended) = oneshot::channel::<()>();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let own_loop = spawn_event_loop("callboard-router", builder.enable_time(), has_ended)?;
        let (lifecycle, router, children) = Default::default();
        let event_loop = Handle::current();
        let this = Arc::new(Self { lifecycle, observers, router, children, event_loop, own_loop });
        let own_loop = this.own_loop.clone();
        let _entered = own_loop.enter();
        let spawned = unconstrained(Router::spawn(None, Router, this.clone())).now_or_never();
        let (router, life) = spawned.and_then(Result::ok).expect("its `pre_start` cannot fail");
        let _ = this.router.set(router.get_cell());
        this.observers.emit(Event::ActorStarted(ActorKind::Router));

        let supervisor = this.clone();
        own_loop.spawn(async move {
            let _ = life.await;
            if !supervisor.lifecycle.has_reached(Phase::Closed) {
                supervisor.lifecycle.fail("the Router actor stopped".into());
            }
            let orphans = std::mem::take(&mut *supervisor.children.lock());
            drop((orphans, is_alive));
        });
        Ok(this)
    }

    pub(crate) fn router(&self) -> &ActorCell {
        self.router.get().expect("the Router starts with its supervisor")
    }

    /// Starts a long-lived actor under the Router, which calls `restart` if it fails.
    pub(crate) fn spawn<A: Actor>(
        &self,
        kind: ActorKind,
        actor: (A, A::Arguments),
        restart: Option<Restart>,
    ) -> Option<ActorRef<A::Msg>> {
        // Held over the spawn, so that the Router knows a child that fails at once.
        let mut children = self.children.lock();
        self.observers.emit(Event::ActorStarted(kind));
        let child = spawn_under(self.router().clone(), actor.0, actor.1)?;
        children.insert(child.get_id(), (kind, restart));
        Some(child)
    }

    /// What a supervising actor does with an event. Only a panic, an error or a kill is a failure.
    pub(crate) fn attend_to(&self, event: SupervisionEvent) {
        let (child, cause) = match event {
            SupervisionEvent::ActorFailed(child, error) => (child, Some(error.to_string())),
            SupervisionEvent::ActorTerminated(child, _, reason) => (child, reason),
            _ => return,
        };
        let known = self.children.lock().remove(&child.get_id());
        let Some(cause) = cause else { return };
        // A call is never run again, and its guard has answered it.
        let (kind, restart) = known.unwrap_or((ActorKind::Execution, None));
        self.observers.emit(Event::ActorFailed(kind));
        let _entered = self.event_loop.enter();
        restart.into_iter().for_each(|restart| restart(cause.clone()));
    }

    /// Ends the actors of these kinds for good, and waits for them.
    pub(crate) async fn stop_all(&self, kinds: &[ActorKind]) {
        for child in self.router().get_children() {
            if kinds.contains(&self.kind_of(&child)) {
                child.unlink(self.router().clone());
                let _ = child.kill_and_wait(None).await;
            }
        }
    }

    pub(crate) fn count(&self, wanted: ActorKind) -> usize {
        self.children.lock().values().filter(|(kind, _)| *kind == wanted).count()
    }

    /// The actors that are alive, each after its supervisor.
    pub(crate) fn tree(&self) -> Vec<(ActorCell, ActorInfo)> {
        let describe = |actor: ActorCell, supervisor, kind| {
            let id = actor.get_id().pid();
            (actor, ActorInfo { id, supervisor, kind })
        };
        let mut tree = vec![describe(self.router().clone(), None, ActorKind::Router)];
        let mut visited = 0;
        while let Some((actor, ActorInfo { id, .. })) = tree.get(visited) {
            let (children, id) = (actor.get_children().into_iter(), Some(*id));
            tree.extend(children.map(|child| describe(child.clone(), id, self.kind_of(&child))));
            visited += 1;
        }
        tree
    }

    fn kind_of(&self, child: &ActorCell) -> ActorKind {
        self.children.lock().get(&child.get_id()).map_or(ActorKind::Execution, |(kind, _)| *kind)
    }
}

/// Starts an actor under `parent`, or drops `arguments` if that has stopped.
///
/// ractor's spawn only waits for `pre_start`, and ours never wait. So dispatch can stay
/// synchronous, without the second task that `spawn_linked_instant` would cost.
fn spawn_under<A: Actor>(
    parent: ActorCell,
    actor: A,
    arguments: A::Arguments,
) -> Option<ActorRef<A::Msg>> {
    Some(unconstrained(A::spawn_linked(None, actor, arguments, parent)).now_or_never()?.ok()?.0)
}

/// Allows a few restarts a minute. More means a fault that restarting does not cure.
#[derive(Default)]
pub(crate) struct RestartBudget(VecDeque<Instant>);

impl RestartBudget {
    const RESTARTS: usize = 10;
    const WINDOW: Duration = Duration::from_secs(60);

    pub(crate) fn spend(&mut self) -> bool {
        self.0.retain(|at| at.elapsed() < Self::WINDOW);
        self.0.push_back(Instant::now());
        self.0.len() <= Self::RESTARTS
    }
}

struct Router;

impl Actor for Router {
    type Msg = ();
    type Arguments = Arc<Supervisor>;
    type State = Arc<Supervisor>;

    async fn pre_start(&self, _: ActorRef<()>, state: Self::State) -> ActorResult<Self::State> {
        Ok(state)
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        supervisor: &mut Self::State,
    ) -> ActorResult<()> {
        supervisor.attend_to(event);
        Ok(())
    }
}

pub(crate) type ActorResult<T> = Result<T, ractor::ActorProcessingErr>;
