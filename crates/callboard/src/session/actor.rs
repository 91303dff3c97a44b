//! The Session actor. It supervises a session's calls, stores its changes in order, and sleeps
//! when it has nothing to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ractor::{Actor, ActorCell, ActorRef, ActorStatus, SupervisionEvent};

use super::{Change, News, Reply, Session};
use crate::observer::{ActorKind, Event, Transport};
use crate::supervision::{ActorResult, RestartBudget};

/// An actor takes 7 KiB and a record a few hundred bytes. Starting one again takes a microsecond
/// or two, so there is no reason to wait long.
const SLEEP_AFTER: Duration = Duration::from_millis(750);

pub(super) struct Activity {
    actor: Option<ActorRef<SessionMessage>>,
    /// The calls and streams that are open.
    busy: usize,
    pub(super) last_active: Instant,
    is_check_due: bool,
    restarts: RestartBudget,
}

impl Activity {
    pub(super) fn new(now: Instant) -> Self {
        let restarts = RestartBudget::default();
        Self { actor: None, busy: 0, last_active: now, is_check_due: false, restarts }
    }

    /// How long nothing has been open or asked.
    pub(super) fn idle_time(&self) -> Duration {
        if self.busy > 0 { Duration::ZERO } else { self.last_active.elapsed() }
    }

    fn wake(&mut self, session: &Arc<Session>) {
        if self.actor.as_ref().is_some_and(|actor| actor.get_status() < ActorStatus::Stopping) {
            return;
        }
        let (supervisor, failed) = (&session.sessions.supervisor, session.clone());
        let restart = Box::new(move |_| restart(&failed));
        let actor = (SessionActor, session.clone());
        self.actor = supervisor.spawn(ActorKind::Session, actor, Some(restart));
        self.is_check_due = false;
    }

    fn check_after(&mut self, wait: Duration) {
        // A stream can be dropped along with the event loop, when there is nothing left to do.
        if let Some(actor) = self.actor.as_ref().filter(|_| !self.is_check_due)
            && tokio::runtime::Handle::try_current().is_ok()
        {
            self.is_check_due = true;
            actor.send_after(wait, || SessionMessage::CheckIdle);
        }
    }
}

/// Replaces a failed actor, whose calls died with it and were answered by their guards.
fn restart(session: &Arc<Session>) {
    let (supervisor, mut activity) = (&session.sessions.supervisor, session.activity.lock());
    if !activity.restarts.spend() {
        drop(activity);
        // An HTTP client can open another session. One on stdio needs a new process.
        if session.transport == Transport::Stdio {
            return supervisor.lifecycle.fail("the Session actor keeps failing".into());
        }
        tracing::error!("ending a session whose actor keeps failing");
        return session.release();
    }
    tracing::warn!("restarting a Session actor");
    supervisor.observers.emit(Event::ActorRestarted(ActorKind::Session));
    activity.wake(session);
    activity.check_after(SLEEP_AFTER);
}

/// Keeps a session's actor awake, and the session from expiring.
pub(crate) struct Busy {
    session: Arc<Session>,
    pub(crate) actor: Option<ActorCell>,
}

impl Busy {
    pub(crate) fn new(session: &Arc<Session>) -> Self {
        let mut activity = session.activity.lock();
        activity.busy += 1;
        activity.wake(session);
        Self { session: session.clone(), actor: activity.actor.as_ref().map(ActorRef::get_cell) }
    }

    /// Has the actor store the session. A change that was made here comes with its request.
    pub(super) fn save(mut self, made_here: Option<(Change, Box<Reply>)>) {
        if let Some(actor) = self.actor.take() {
            let _ = actor.send_message(SessionMessage::Save(self, made_here));
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = self.session.activity.lock();
        activity.busy -= 1;
        if activity.busy == 0 {
            activity.last_active = Instant::now();
            activity.check_after(SLEEP_AFTER);
        }
    }
}

struct SessionActor;

enum SessionMessage {
    /// Goes to sleep, if nothing has happened for long enough.
    CheckIdle,
    Save(Busy, Option<(Change, Box<Reply>)>),
}

impl Actor for SessionActor {
    type Msg = SessionMessage;
    type Arguments = Arc<Session>;
    type State = Arc<Session>;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, it: Self::State) -> ActorResult<Self::State> {
        Ok(it)
    }

    async fn handle(
        &self,
        myself: ActorRef<SessionMessage>,
        message: SessionMessage,
        session: &mut Arc<Session>,
    ) -> ActorResult<()> {
        match message {
            SessionMessage::CheckIdle => {
                let mut activity = session.activity.lock();
                activity.is_check_due = false;
                match SLEEP_AFTER.checked_sub(activity.idle_time()) {
                    Some(_) if activity.busy > 0 => {}
                    Some(rest) => activity.check_after(rest),
                    None => activity.actor.take().map_or((), |_| myself.stop(None)),
                }
            }
            SessionMessage::Save(_busy, made_here) => {
                session.sessions.store.clone().renew(session.clone(), true).await;
                if let Some((change, reply)) = made_here {
                    session.sessions.tell_peers(News::SessionChanged(session.id, change)).await;
                    reply.result(|_| {});
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SessionMessage>,
        event: SupervisionEvent,
        session: &mut Arc<Session>,
    ) -> ActorResult<()> {
        // The default would stop this actor whenever a call ends.
        session.sessions.supervisor.attend_to(event);
        Ok(())
    }
}
