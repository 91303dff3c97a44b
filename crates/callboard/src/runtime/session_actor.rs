//! The Session actor, which supervises a session's calls and sleeps when there are none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorStatus, SupervisionEvent};

use super::router::{RestartBudget, failed_child, unlink};
use super::session::{Session, Transport};
use super::{Runtime, spawn_child};
use crate::telemetry::metrics::ActorKind;

/// An actor takes 7 KiB and a record a few hundred bytes. Starting one again takes a microsecond
/// or two, so there is no reason to wait long.
const SLEEP_AFTER: Duration = Duration::from_millis(750);
/// Also how long a replica that missed the news could go on serving a session that has ended.
const LONGEST_RENEWAL: Duration = Duration::from_secs(10 * 60);
const RETRY_RENEWAL_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Activity {
    actor: Option<ActorRef<CheckIdle>>,
    /// The calls and streams that are open.
    busy: usize,
    last_active: Instant,
    is_check_due: bool,
    /// When its record in the store is next to be renewed, if it has one.
    renew_at: Option<Instant>,
    /// Whether its record lacks a change that could not be written.
    is_unsaved: bool,
    restarts: RestartBudget,
}

impl Activity {
    pub(super) fn new(now: Instant) -> Self {
        let restarts = RestartBudget::default();
        Self {
            actor: None,
            busy: 0,
            last_active: now,
            is_check_due: false,
            renew_at: None,
            is_unsaved: false,
            restarts,
        }
    }

    fn wake(&mut self, session: &Arc<Session>, runtime: &Arc<Runtime>) {
        if self.actor.as_ref().is_some_and(|actor| actor.get_status() < ActorStatus::Stopping) {
            return;
        }
        runtime.metrics.count_start(ActorKind::Session);
        let state = (session.clone(), runtime.clone());
        self.actor = spawn_child(SessionActor, state, runtime.router().clone());
        self.is_check_due = false;
        if let Some(actor) = &self.actor {
            runtime.sessions.awake.insert(actor.get_id(), session.clone());
        }
    }

    fn check_after(&mut self, wait: Duration) {
        // A stream can be dropped along with the event loop, when there is nothing left to do.
        if let Some(actor) = self.actor.as_ref().filter(|_| !self.is_check_due)
            && tokio::runtime::Handle::try_current().is_ok()
        {
            self.is_check_due = true;
            actor.send_after(wait, || CheckIdle);
        }
    }
}

impl Session {
    pub(crate) fn touch(&self) {
        self.activity.lock().last_active = Instant::now();
    }

    pub(crate) fn mark_stored(&self) {
        self.activity.lock().renew_at = Some(self.opened);
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.activity.lock().renew_at.is_some()
    }

    /// Whether its record in the store has all that there is to it.
    pub(super) fn is_saved(&self) -> bool {
        let activity = self.activity.lock();
        activity.renew_at.is_some() && !activity.is_unsaved
    }

    /// If the record is due as of the last activity, puts the next turn off, and says whether a
    /// change is still to be written.
    pub(crate) fn take_turn_to_renew(&self, period: Duration) -> Option<bool> {
        let mut activity = self.activity.lock();
        let now = activity.last_active;
        activity.renew_at.filter(|&due| due <= now)?;
        activity.renew_at = Some(now + period.min(LONGEST_RENEWAL));
        Some(std::mem::take(&mut activity.is_unsaved))
    }

    pub(crate) fn renew_again_soon(&self, is_unsaved: bool) {
        let mut activity = self.activity.lock();
        activity.renew_at = Some(Instant::now() + RETRY_RENEWAL_AFTER);
        activity.is_unsaved |= is_unsaved;
    }

    /// How long nothing has been open or asked.
    pub(crate) fn idle_time(&self) -> Duration {
        let activity = self.activity.lock();
        if activity.busy > 0 { Duration::ZERO } else { activity.last_active.elapsed() }
    }

    /// Replaces a failed actor, whose calls died with it and were answered by their guards.
    pub(super) fn recover(self: &Arc<Self>, runtime: &Arc<Runtime>) {
        let mut activity = self.activity.lock();
        if !activity.restarts.spend() {
            drop(activity);
            // An HTTP client can open another session. One on stdio needs a new process.
            if self.transport == Transport::Stdio {
                return runtime.fail("the Session actor keeps failing".into());
            }
            tracing::error!("ending a session whose actor keeps failing");
            return runtime.drop_session(self);
        }
        tracing::warn!("restarting a Session actor");
        runtime.metrics.count_restart(ActorKind::Session);
        activity.wake(self, runtime);
        activity.check_after(SLEEP_AFTER);
    }
}

/// Keeps a session's actor awake, and the session from expiring.
pub(crate) struct Busy {
    session: Arc<Session>,
    actor: Option<ActorCell>,
}

impl Busy {
    pub(crate) fn new(session: &Arc<Session>, runtime: &Arc<Runtime>) -> Self {
        let mut activity = session.activity.lock();
        activity.busy += 1;
        activity.wake(session, runtime);
        Self { session: session.clone(), actor: activity.actor.as_ref().map(ActorRef::get_cell) }
    }

    pub(super) fn take_actor(&mut self) -> Option<ActorCell> {
        self.actor.take()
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

pub(super) struct CheckIdle;

impl Actor for SessionActor {
    type Msg = CheckIdle;
    type Arguments = (Arc<Session>, Arc<Runtime>);
    type State = (Arc<Session>, Arc<Runtime>);

    async fn pre_start(
        &self,
        _: ActorRef<CheckIdle>,
        state: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<CheckIdle>,
        _: CheckIdle,
        (session, runtime): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let mut activity = session.activity.lock();
        activity.is_check_due = false;
        if activity.busy > 0 {
            return Ok(());
        }
        match SLEEP_AFTER.checked_sub(activity.last_active.elapsed()) {
            Some(rest) => activity.check_after(rest),
            None => {
                activity.actor = None;
                runtime.sessions.awake.remove(&myself.get_id());
                unlink(&myself);
                myself.stop(None);
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<CheckIdle>,
        event: SupervisionEvent,
        (_, runtime): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // The default would stop this actor whenever a call fails.
        failed_child(runtime, event);
        Ok(())
    }
}
