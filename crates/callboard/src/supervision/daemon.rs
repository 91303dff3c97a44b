//! The Daemon actor, which runs one long-lived future, and the one way in which it is restarted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ractor::{Actor, ActorRef};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::{ActorResult, Phase, RestartBudget, Supervisor};
use crate::observer::{ActorKind, Event};
use crate::primitives::backoff;

/// One that stayed up this long was not crashing in a loop.
const STEADY_AFTER: Duration = Duration::from_secs(10);

type Life = BoxFuture<'static, Result<(), String>>;

struct Daemon;

/// Runs the future. The actor stops when that returns, and fails if that does.
struct Run(Life);

impl Actor for Daemon {
    type Msg = Run;
    type Arguments = ();
    type State = ();

    async fn pre_start(&self, _: ActorRef<Run>, (): ()) -> ActorResult<()> {
        Ok(())
    }

    async fn handle(&self, myself: ActorRef<Run>, Run(life): Run, (): &mut ()) -> ActorResult<()> {
        life.await?;
        myself.stop(None);
        Ok(())
    }
}

/// Runs `life` under the Router, once.
pub(crate) fn run_once(supervisor: &Supervisor, kind: ActorKind, life: Life) {
    let _entered = supervisor.event_loop.enter();
    supervisor.spawn(kind, (Daemon, ()), None).map(|actor| actor.cast(Run(life)));
}

/// Runs `work` under the Router, and again if it panics. If it keeps on, the server fails.
pub(crate) fn run_in_background<
    T: Clone + Send + Sync + 'static,
    Working: Future<Output = ()> + Send + 'static,
>(
    supervisor: &Arc<Supervisor>,
    name: &'static str,
    state: T,
    work: impl Fn(T) -> Working + Send + Sync + 'static,
) {
    keep_running(supervisor, &supervisor.event_loop, name, move || work(state.clone()));
}

/// The same, on this event loop.
pub(super) fn keep_running<Working: Future<Output = ()> + Send + 'static>(
    supervisor: &Arc<Supervisor>,
    on: &Handle,
    name: &'static str,
    work: impl Fn() -> Working + Send + Sync + 'static,
) {
    let (budget, lifecycle) = (Mutex::new(RestartBudget::default()), supervisor.lifecycle.clone());
    let life = move |status: Status<()>| {
        if !budget.lock().spend() {
            lifecycle.fail(format!("{name} keeps failing"));
        }
        status.up(());
        work().map(Ok)
    };
    let named = (ActorKind::Background, name);
    Kept::new(supervisor, on.clone(), named, Backoff::USUAL, life).start(Duration::ZERO);
}

/// How long a restart waits. The wait doubles from the first to one of the other two.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) after_crash: Duration,
    pub(crate) after_failed_start: Duration,
}

impl Backoff {
    pub(crate) const USUAL: Self = Self {
        first: Duration::from_millis(100),
        after_crash: Duration::from_secs(10),
        after_failed_start: Duration::from_secs(10),
    };

    fn delays(self) -> ExponentialBackoff {
        backoff(self.first, self.after_crash.max(self.after_failed_start)).build()
    }
}

/// Something that is started again whenever it fails, such as a process, and is reached through
/// a `T` while it is up. Dropping this ends it.
pub struct Supervised<T>(Arc<Kept<T>>);

/// How one life of something [`Supervised`] says that it is up.
#[derive(Clone)]
pub struct Status<T>(Arc<Kept<T>>);

enum State<T> {
    Starting,
    /// With since when.
    Up(T, Instant),
    /// The last start failed, for this reason.
    Down(String),
    Dismissed,
}

struct Kept<T> {
    supervisor: Arc<Supervisor>,
    on: Handle,
    kind: ActorKind,
    name: String,
    backoff: Backoff,
    delays: Mutex<ExponentialBackoff>,
    life: Box<dyn Fn(Status<T>) -> Life + Send + Sync>,
    state: watch::Sender<State<T>>,
}

impl<T: Send + Sync + 'static> Kept<T> {
    fn new<Living: Future<Output = Result<(), String>> + Send + 'static>(
        supervisor: &Arc<Supervisor>,
        on: Handle,
        (kind, name): (ActorKind, &str),
        backoff: Backoff,
        life: impl Fn(Status<T>) -> Living + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (supervisor, name) = (supervisor.clone(), name.into());
        let (delays, state) = (backoff.delays().into(), watch::Sender::new(State::Starting));
        let life = Box::new(move |status| life(status).boxed());
        Arc::new(Self { supervisor, on, kind, name, backoff, delays, life, state })
    }

    fn start(self: Arc<Self>, delay: Duration) {
        let (this, on) = (self.clone(), self.on.clone());
        let _entered = on.enter();
        let restart = Box::new(move |cause| this.restart(cause));
        let actor = self.supervisor.spawn(self.kind, (Daemon, ()), Some(restart));
        let life = async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let is_dismissed = matches!(*self.state.borrow(), State::Dismissed);
            if is_dismissed { Ok(()) } else { (self.life)(Status(self.clone())).await }
        };
        actor.map(|actor| actor.cast(Run(life.boxed())));
    }

    fn restart(self: Arc<Self>, cause: String) {
        let (next, longest) = match &*self.state.borrow() {
            State::Dismissed => return,
            _ if self.supervisor.lifecycle.has_reached(Phase::Closed) => return,
            State::Up(_, since) => {
                (since.elapsed() > STEADY_AFTER).then(|| self.reset_backoff());
                (State::Starting, self.backoff.after_crash)
            }
            _ => (State::Down(cause.clone()), self.backoff.after_failed_start),
        };
        self.set(next);
        let delay = self.delays.lock().next().map_or(longest, |delay| delay.min(longest));
        let pause = humantime::format_duration(Duration::from_millis(delay.as_millis() as u64));
        let (kind, name) = (self.kind.label(), &self.name);
        tracing::warn!(kind, name, "{cause}; the next start is in {pause}");
        self.supervisor.observers.emit(Event::ActorRestarted(self.kind));
        self.start(delay);
    }
}

impl<T> Kept<T> {
    fn set(&self, mut next: State<T>) {
        self.state.send_if_modified(|state| {
            (!matches!(state, State::Dismissed)).then(|| std::mem::swap(state, &mut next)).is_some()
        });
    }

    fn reset_backoff(&self) {
        *self.delays.lock() = self.backoff.delays();
    }
}

impl<T> Status<T> {
    /// Says that it has started, and how it is reached.
    pub fn up(&self, link: T) {
        self.0.set(State::Up(link, Instant::now()));
    }

    /// Returns once its [`Supervised`] has been dropped. The life should then end, with `Ok`.
    pub async fn dismissed(&self) {
        let _ = self.0.state.subscribe().wait_for(|it| matches!(it, State::Dismissed)).await;
    }
}

impl<T: Clone + Send + Sync + 'static> Supervised<T> {
    pub(crate) fn start<Living: Future<Output = Result<(), String>> + Send + 'static>(
        supervisor: &Arc<Supervisor>,
        named: (ActorKind, &str),
        backoff: Backoff,
        life: impl Fn(Status<T>) -> Living + Send + Sync + 'static,
    ) -> Self {
        let kept = Kept::new(supervisor, supervisor.event_loop.clone(), named, backoff, life);
        kept.clone().start(Duration::ZERO);
        Self(kept)
    }

    /// Its link, if it is up.
    pub fn current(&self) -> Option<T> {
        if let State::Up(link, _) = &*self.0.state.borrow() { Some(link.clone()) } else { None }
    }

    /// Why its last start failed, if it did.
    pub fn failure(&self) -> Option<String> {
        if let State::Down(why) = &*self.0.state.borrow() { Some(why.clone()) } else { None }
    }

    /// Waits for a link that `is_usable`, or else gives the cause when the next start fails.
    pub async fn link(&self, is_usable: impl Fn(&T) -> bool) -> Result<T, String> {
        let (mut state, mut is_news) = (self.0.state.subscribe(), false);
        loop {
            match &*state.borrow_and_update() {
                State::Up(link, _) if is_usable(link) => return Ok(link.clone()),
                State::Down(why) if is_news => return Err(why.clone()),
                _ => is_news = true,
            }
            state.changed().await.map_err(|error| error.to_string())?;
        }
    }

    /// Says that it has just done its job, so that its next failure counts as a first.
    pub(crate) fn note_success(&self) {
        self.0.reset_backoff();
    }
}

impl<T> Drop for Supervised<T> {
    fn drop(&mut self) {
        self.0.set(State::Dismissed);
    }
}
