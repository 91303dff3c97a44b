//! The ThreadPool actor and the threads that run blocking handlers.
//!
//! Jobs go straight into a queue that outlives the actor. The actor wakes a thread for them, or
//! starts one when all are busy.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};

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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with a number, which grows.
    queue: VecDeque<(u64, Job)>,
    submitted: u64,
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
    actor: Option<ActorRef<Summon>>,
}

/// Dropping it takes its job back, if that is still queued.
pub(super) struct Submitted<'a>(&'a Pool, u64);

impl Submitted<'_> {
    /// For a job that has left the queue.
    pub(super) fn forget(self) {
        std::mem::forget(self);
    }
}

impl Drop for Submitted<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let place = state.queue.binary_search_by_key(&self.1, |(number, _)| *number);
        let job = place.ok().and_then(|place| state.queue.remove(place));
        drop((state, job));
    }
}

/// The pool's numbers at one moment.
pub(crate) struct PoolUsage {
    pub(crate) threads: usize,
    pub(crate) idle: usize,
    pub(crate) queued: usize,
}

impl Pool {
    pub(super) fn new(max_threads: usize) -> Self {
        Self { max_threads, state: Mutex::default() }
    }

    /// The queue needs no bound of its own: each job belongs to an admitted call.
    pub(super) fn submit(&self, job: Job) -> Submitted<'_> {
        let mut state = self.state.lock();
        state.submitted += 1;
        let number = state.submitted;
        if !state.is_closed {
            state.queue.push_back((number, job));
            self.ask_actor(&mut state);
        }
        Submitted(self, number)
    }

    pub(super) fn note_stuck(&self, threads: usize) {
        let mut state = self.state.lock();
        state.stuck += threads;
        self.summon(state);
    }

    pub(super) fn note_unstuck(&self, threads: usize) {
        self.state.lock().stuck -= threads;
    }

    pub(crate) fn usage(&self) -> PoolUsage {
        let state = self.state.lock();
        PoolUsage { threads: state.threads, idle: state.idle.len(), queued: state.queue.len() }
    }

    /// Ends each thread once it is free.
    pub(super) fn close(&self) {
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

    fn ask_actor(&self, state: &mut State) {
        if !state.is_summoned && (!state.idle.is_empty() || self.shortfall(state) > 0) {
            let actor = state.actor.as_ref();
            state.is_summoned = actor.is_some_and(|actor| actor.cast(Summon).is_ok());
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
            if let Some((_, job)) = state.queue.pop_front() {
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

pub(super) struct ThreadPool;

/// Asks for a thread to come to the queue.
pub(super) struct Summon;

impl ThreadPool {
    pub(super) fn start(pool: &Arc<Pool>, router: ActorCell) {
        let actor = super::spawn_child(Self, pool.clone(), router);
        let mut state = pool.state.lock();
        // A request for a thread may have been lost with the last actor's mailbox.
        (state.actor, state.is_summoned) = (actor, false);
        pool.summon(state);
    }
}

impl Actor for ThreadPool {
    type Msg = Summon;
    type Arguments = Arc<Pool>;
    type State = Arc<Pool>;

    async fn pre_start(
        &self,
        _: ActorRef<Summon>,
        pool: Arc<Pool>,
    ) -> Result<Arc<Pool>, ActorProcessingErr> {
        Ok(pool)
    }

    async fn handle(
        &self,
        _: ActorRef<Summon>,
        _: Summon,
        pool: &mut Arc<Pool>,
    ) -> Result<(), ActorProcessingErr> {
        // A woken thread may take this core at once. Going last, it finds all the calls that were
        // ready, rather than costing two switches of thread for each.
        super::let_others_run().await;
        let starts: Vec<_> = (0..pool.threads_to_start()).map(|_| pool.start_thread()).collect();
        if let Some(error) = starts.into_iter().find_map(Result::err) {
            tracing::warn!(%error, "cannot start a thread; blocking calls wait for a free one");
            tokio::time::sleep(RETRY_SPAWN_AFTER).await;
            let mut state = pool.state.lock();
            state.is_summoned = false;
            pool.summon(state);
        }
        Ok(())
    }
}
