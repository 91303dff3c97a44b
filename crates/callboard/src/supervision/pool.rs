//! The ThreadPool actor and the threads that run blocking handlers.
//!
//! Each job is a message to the actor, which queues it and wakes or starts a thread for it. The
//! threads and their queue outlive the actor, so its failure loses no job.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use ractor::{Actor, ActorRef};

use super::{ActorResult, RestartBudget, Supervisor};
use crate::observer::{ActorKind, Event};
use crate::primitives::{let_others_run, next_id};

/// Long enough to span the gaps in a model's run of calls.
const RETIRE_AFTER: Duration = Duration::from_secs(10);
/// What a main thread gets on Linux, so that code which works there works here.
const STACK_SIZE: usize = 8 << 20;
const RETRY_SPAWN_AFTER: Duration = Duration::from_millis(100);

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Pool {
    /// Threads that are stuck or wait for a client do not count against this, but against their
    /// tools and the waiting room.
    max_threads: usize,
    actor: RwLock<Option<ActorRef<PoolMessage>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By number, so oldest first.
    queue: BTreeMap<u64, Job>,
    /// The most recently used comes last and is woken first, so that spare threads retire.
    idle: Vec<Arc<Condvar>>,
    threads: usize,
    /// Those of the threads that have yet to reach the queue.
    starting: usize,
    stuck: usize,
    /// Whether a thread is already on its way to the queue. It summons the next in turn, so a
    /// burst of short jobs wakes few threads and a job that blocks still holds up no other.
    is_summoned: bool,
    is_closed: bool,
}

enum PoolMessage {
    Run(Parcel),
    /// Takes back the job with this number, if it is still queued.
    Withdraw(u64),
    /// Asks for a thread to come to the queue.
    Summon,
}

/// A job on its way to the queue. It gets there even if the actor dies with it unread.
struct Parcel(Arc<Pool>, u64, Option<Job>);

impl Drop for Parcel {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let job = self.2.take_if(|_| !state.is_closed);
        state.queue.extend(job.map(|job| (self.1, job)));
        self.0.ask_actor(&mut state);
    }
}

/// Dropping it takes its job back, if that is still queued.
pub(crate) struct Submitted<'a>(&'a Pool, u64);

impl Drop for Submitted<'_> {
    fn drop(&mut self) {
        self.0.send(PoolMessage::Withdraw(self.1));
    }
}

/// The pool's numbers at one moment.
pub(crate) struct PoolUsage {
    pub(crate) threads: usize,
    pub(crate) idle: usize,
    pub(crate) queued: usize,
}

impl Pool {
    pub(crate) fn start(supervisor: &Arc<Supervisor>, max_threads: usize) -> Arc<Self> {
        let pool = Arc::new(Self { max_threads, actor: None.into(), state: Mutex::default() });
        pool.clone().start_actor(supervisor.clone(), RestartBudget::default());
        pool
    }

    fn start_actor(self: Arc<Self>, supervisor: Arc<Supervisor>, mut budget: RestartBudget) {
        let (pool, router) = (self.clone(), supervisor.clone());
        let restart = Box::new(move |_| {
            if !budget.spend() {
                return router.lifecycle.fail("the ThreadPool actor keeps failing".into());
            }
            tracing::warn!("restarting the ThreadPool actor");
            router.observers.emit(Event::ActorRestarted(ActorKind::Pool));
            pool.start_actor(router, budget);
        });
        let actor = supervisor.spawn(ActorKind::Pool, (ThreadPool, self.clone()), Some(restart));
        // Dropped with no lock held, since an unread job may go with it.
        let _last = std::mem::replace(&mut *self.actor.write(), actor);
        // A request for a thread may have been lost with the last actor's mailbox.
        self.summon_again();
    }

    /// The queue needs no bound of its own: each job belongs to an admitted call.
    pub(crate) fn submit(self: &Arc<Self>, job: Job) -> Submitted<'_> {
        let number = next_id();
        self.send(PoolMessage::Run(Parcel(self.clone(), number, Some(job))));
        Submitted(self, number)
    }

    fn send(&self, message: PoolMessage) -> bool {
        // A message that comes back is dropped with no lock held.
        let actor = self.actor.read().clone();
        actor.is_some_and(|actor| actor.cast(message).is_ok())
    }

    pub(crate) fn note_stuck(&self, threads: usize) {
        let mut state = self.state.lock();
        state.stuck += threads;
        self.summon(state);
    }

    pub(crate) fn note_unstuck(&self, threads: usize) {
        self.state.lock().stuck -= threads;
    }

    pub(crate) fn usage(&self) -> PoolUsage {
        let state = self.state.lock();
        PoolUsage { threads: state.threads, idle: state.idle.len(), queued: state.queue.len() }
    }

    /// Ends each thread once it is free.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        for bell in state.idle.drain(..) {
            bell.notify_one();
        }
        let never_run = std::mem::take(&mut state.queue);
        drop((state, never_run));
    }

    fn summon(&self, mut state: MutexGuard<'_, State>) {
        if state.is_summoned || state.queue.is_empty() {
            return;
        }
        if let Some(bell) = state.idle.pop() {
            state.is_summoned = true;
            drop(state);
            bell.notify_one();
        } else {
            self.ask_actor(&mut state);
        }
    }

    fn summon_again(&self) {
        let mut state = self.state.lock();
        state.is_summoned = false;
        self.summon(state);
    }

    fn ask_actor(&self, state: &mut State) {
        if !state.is_summoned && (!state.idle.is_empty() || self.shortfall(state) > 0) {
            state.is_summoned = self.send(PoolMessage::Summon);
        }
    }

    /// The jobs that no new thread is on its way to, as far as the limit allows one for each.
    fn shortfall(&self, state: &State) -> usize {
        let room = self.max_threads.saturating_sub(state.threads.saturating_sub(state.stuck));
        state.queue.len().saturating_sub(state.starting).min(room)
    }

    /// Wakes a thread if one is idle. Otherwise gives the number to start, and counts them. It
    /// doubles, so that a few short jobs start few threads and many slow ones wait few turns.
    fn threads_to_start(&self) -> usize {
        let mut state = self.state.lock();
        let wanted = self.shortfall(&state).min(state.threads.saturating_sub(state.stuck).max(1));
        if state.idle.is_empty() && wanted > 0 {
            state.threads += wanted;
            state.starting += wanted;
            return wanted;
        }
        state.is_summoned = false;
        self.summon(state);
        0
    }

    /// Starts a thread that is already counted.
    fn start_thread(self: &Arc<Self>) -> std::io::Result<()> {
        let (pool, event_loop) = (self.clone(), tokio::runtime::Handle::current());
        let thread = std::thread::Builder::new().name("callboard-pool".into());
        let spawned = thread.stack_size(STACK_SIZE).spawn(move || {
            let _entered = event_loop.enter();
            pool.work();
        });
        spawned.map(drop).inspect_err(|_| {
            let mut state = self.state.lock();
            state.threads -= 1;
            state.starting -= 1;
        })
    }

    fn work(&self) {
        let bell = Arc::new(Condvar::new());
        let mut state = self.state.lock();
        state.starting -= 1;
        state.is_summoned = false;
        while !state.is_closed {
            if let Some((_, job)) = state.queue.pop_first() {
                self.summon(state);
                // A job catches its handler's panic. This is for one in a destructor.
                let _ = catch_unwind(AssertUnwindSafe(job));
                state = self.state.lock();
                continue;
            }
            state.idle.push(bell.clone());
            let timed_out = bell.wait_for(&mut state, RETIRE_AFTER).timed_out();
            match state.idle.iter().position(|idle| Arc::ptr_eq(idle, &bell)) {
                None => state.is_summoned = false,
                Some(place) => {
                    state.idle.remove(place);
                    if timed_out && state.queue.is_empty() {
                        break;
                    }
                }
            }
        }
        state.threads -= 1;
    }
}

struct ThreadPool;

impl Actor for ThreadPool {
    type Msg = PoolMessage;
    type Arguments = Arc<Pool>;
    type State = Arc<Pool>;

    async fn pre_start(&self, _: ActorRef<PoolMessage>, pool: Arc<Pool>) -> ActorResult<Arc<Pool>> {
        Ok(pool)
    }

    async fn handle(
        &self,
        _: ActorRef<PoolMessage>,
        message: PoolMessage,
        pool: &mut Arc<Pool>,
    ) -> ActorResult<()> {
        match message {
            PoolMessage::Run(parcel) => {
                // A woken thread may take this core at once. Called last, it finds the jobs of all
                // the calls that were ready, rather than costing two switches of thread for each.
                if !pool.state.lock().is_summoned {
                    let_others_run().await;
                }
                drop(parcel);
            }
            PoolMessage::Withdraw(number) => {
                let job = pool.state.lock().queue.remove(&number);
                drop(job);
            }
            PoolMessage::Summon => {
                let starts: Vec<_> =
                    (0..pool.threads_to_start()).map(|_| pool.start_thread()).collect();
                if let Some(error) = starts.into_iter().find_map(Result::err) {
                    tracing::warn!(%error, "cannot start a thread; blocking calls wait for one");
                    tokio::time::sleep(RETRY_SPAWN_AFTER).await;
                    pool.summon_again();
                }
            }
        }
        Ok(())
    }
}
