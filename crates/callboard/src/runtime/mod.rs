//! The actor tree and what its actors share.
//!
//! ```text
//! Router ─┬─ Session ── Execution …
//!         ├─ Execution (a call with no session, or a run of a task)
//!         ├─ ThreadPool
//!         └─ Worker (a child process)
//! ```
//!
//! Actors supervise and own lifetimes. Requests do not pass through their mailboxes: dispatch
//! reads the registries here, and a reply goes straight to the transport's [`outbox`].

pub(crate) mod absences;
pub(crate) mod admission;
mod arguments;
mod asking;
pub(crate) mod budget;
pub(crate) mod call;
pub(crate) mod caller;
pub(crate) mod catalog;
pub(crate) mod client;
pub(crate) mod ending;
pub(crate) mod entry;
pub(crate) mod execution;
pub(crate) mod latch;
pub(crate) mod listeners;
pub(crate) mod outbox;
pub(crate) mod pool;
pub(crate) mod reading;
pub(crate) mod relay;
pub(crate) mod reply;
pub(crate) mod router;
pub(crate) mod scope;
pub(crate) mod session;
pub(crate) mod session_actor;
pub(crate) mod sessions;
pub(crate) mod waiting_room;
pub(crate) mod watchdog;
pub(crate) mod worker;

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::Poll;
use std::time::SystemTime;

use callboard_protocol::{CacheHint, Definition, Implementation, Revision};
use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorRef};

use crate::ServeError;
use crate::auth::Auth;
use crate::auth::quotas::Quotas;
use crate::authoring::server::Plugins;
use crate::hosting::settings::Settings;
use crate::isolation::Isolation;
use crate::output::Outputs;
use crate::questions::seal::Seal;
use crate::replicas::Replicas;
use crate::storage::Storage;
use crate::tasks::Tasks;
use crate::telemetry::console::Failures;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::tokens::Tokens;
use crate::transport::http::replay::Replays;
use admission::{Gate, Lane};
use call::Call;
use catalog::Catalog;
use entry::Entry;
use latch::Latch;
use listeners::Listeners;
use pool::Pool;
use sessions::Sessions;
use waiting_room::WaitingRoom;

/// Clients choose no key that is stored in one, so a fast hash is safe.
pub(crate) type Registry<K, V> = dashmap::DashMap<K, V, foldhash::fast::RandomState>;

/// One running server.
// Aligned away from its `Arc`'s count, which every call changes.
#[repr(align(64))]
pub(crate) struct Runtime {
    pub(crate) identity: Identity,
    /// `identity.implementation` as every 2026-07-28 result carries it.
    pub(crate) server_info: String,
    pub(crate) settings: Settings,
    pub(crate) catalog: Catalog,
    pub(crate) gate: Gate,
    /// Counts the calls that are not in the lane of work, and bounds nothing.
    side_gate: Gate,
    /// The calls that wait for their client. Tasks have a room of their own.
    pub(crate) asking: WaitingRoom,
    pub(crate) sessions: Sessions,
    pub(crate) listeners: Arc<Listeners>,
    pub(crate) absences: absences::Absences,
    pub(crate) pool: Arc<Pool>,
    /// The process groups that calls and Workers own.
    pub(crate) groups: crate::children::Groups,
    pub(crate) isolation: Isolation,
    /// The calls that did not finish in one poll, by id. The others are never seen waiting.
    pub(crate) waiting: Registry<u64, Arc<Call>>,
    /// Replicas set it from their store. Any other server makes its own.
    pub(crate) seal: OnceLock<Seal>,
    pub(crate) auth: Option<Auth>,
    pub(crate) quotas: Quotas,
    pub(crate) replicas: Replicas,
    pub(crate) replays: Arc<Replays>,
    pub(crate) storage: Storage,
    pub(crate) tasks: Tasks,
    /// The handler of the `tasks/*` methods in each lane.
    pub(crate) task_methods: [Arc<Entry>; Lane::ALL.len()],
    pub(crate) metrics: Metrics,
    pub(crate) tokens: Tokens,
    pub(crate) outputs: Outputs,
    pub(crate) failures: Failures,
    pub(crate) hold_up: parking_lot::Mutex<watchdog::HoldUp>,
    pub(crate) started: SystemTime,
    phase: Latch,
    router: OnceLock<ActorCell>,
    failure: OnceLock<String>,
}

/// What a server says about itself.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) implementation: Implementation,
    pub(crate) instructions: parking_lot::RwLock<Option<String>>,
    pub(crate) list_cache: CacheHint,
}

impl Identity {
    pub(crate) fn add_instructions(&self, more: String) {
        let mut instructions = self.instructions.write();
        let parts: Vec<_> = instructions.take().into_iter().chain([more]).collect();
        *instructions = Some(parts.join("\n\n"));
    }
}

/// Where a server is in its life. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Ready = 1,
    /// Readiness fails, but all is still served.
    Leaving,
    /// No new connections. Requests already sent are served.
    Draining,
    /// No new calls, and running ones are stopped.
    Closed,
    /// Even the admin address is gone.
    Stopped,
}

impl Runtime {
    pub(crate) fn new(
        identity: Identity,
        settings: Settings,
        plugins: Plugins,
        isolation: Isolation,
    ) -> Result<Arc<Self>, ServeError> {
        let (metrics, is_worker) = (Metrics::new(), isolation.is_worker());
        Ok(Arc::new(Self {
            storage: Storage::new(&identity.implementation.name, &settings)?,
            tasks: Tasks::new(&settings),
            task_methods: Lane::ALL.map(|lane| Arc::new(Entry::for_task_methods(lane))),
            side_gate: Gate::new(usize::MAX, usize::MAX, None),
            asking: WaitingRoom::new(&settings),
            server_info: identity.implementation.to_json(Revision::MODERN),
            identity,
            catalog: Catalog::default(),
            gate: Gate::new(settings.max_concurrency, settings.max_queue, settings.rate_limit),
            sessions: Sessions::default(),
            listeners: Arc::default(),
            absences: Default::default(),
            hold_up: Default::default(),
            pool: Arc::new(Pool::new(settings.max_threads)),
            groups: Registry::default(),
            isolation,
            waiting: Registry::default(),
            seal: OnceLock::new(),
            auth: match is_worker {
                true => None,
                false => Auth::new(&settings, plugins.verifier).map_err(ServeError::Setting)?,
            },
            quotas: Quotas::default(),
            replicas: Replicas::default(),
            replays: Arc::default(),
            tokens: Tokens::new(plugins.token_counter.filter(|_| !is_worker), &metrics)?,
            outputs: Outputs::default(),
            failures: Failures::default(),
            started: SystemTime::now(),
            metrics,
            settings,
            phase: Latch::default(),
            router: OnceLock::new(),
            failure: OnceLock::new(),
        }))
    }

    pub(crate) fn router(&self) -> &ActorCell {
        self.router.get().expect("the router starts before anything is served")
    }

    pub(crate) fn seal(&self) -> &Seal {
        self.seal.get_or_init(|| Seal::new(random()))
    }

    pub(crate) fn kill_router(&self) {
        self.router.get().inspect(|router| router.kill());
    }

    pub(crate) fn waiting_calls(&self) -> Vec<Arc<Call>> {
        self.waiting.iter().map(|call| call.clone()).collect()
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.raise(phase as u8);
    }

    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        self.phase.level() >= phase as u8
    }

    pub(crate) async fn reaches(&self, phase: Phase) {
        self.phase.reaches(phase as u8).await;
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.phase.level() == Phase::Ready as u8
    }

    /// Gives up: readiness fails, and whoever runs the server shuts it down with this error.
    pub(crate) fn fail(&self, reason: String) {
        let _ = self.failure.set(reason);
        self.enter(Phase::Leaving);
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }
}

/// A number that no other call, entry or stream of this process has.
pub(crate) fn next_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

/// An id that a call of another process, or of an earlier start, is most unlikely to have had.
pub(crate) fn call_id() -> u64 {
    // Of 14 digits at most, which every JSON parser and log store reads exactly.
    static FIRST: LazyLock<u64> = LazyLock::new(|| u64::from_ne_bytes(random()) >> 18);
    *FIRST + next_id()
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}

/// An id that no one can guess.
pub(crate) fn random_id() -> String {
    format!("{:032x}", u128::from_ne_bytes(random()))
}

/// Starts an actor under `supervisor`, or drops `arguments` if the supervisor has stopped.
///
/// ractor's spawn only waits for `pre_start`, and ours never wait. So dispatch can stay
/// synchronous, without the second task that `spawn_linked_instant` would cost.
fn spawn_child<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    supervisor: ActorCell,
) -> Option<ActorRef<A::Msg>> {
    let spawn = A::spawn_linked(None, actor, arguments, supervisor);
    let (child, _) = tokio::task::unconstrained(spawn).now_or_never()?.ok()?;
    Some(child)
}

/// Goes to the back of this thread's queue. tokio's `yield_now` would also poll for I/O.
pub(crate) async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
