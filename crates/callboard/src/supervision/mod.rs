//! The actor tree: its root, and the actors that own threads, processes and background work.
//!
//! ```text
//! Router ─┬─ Session ── Execution …
//!         ├─ Execution (a call with no session, or a run of a task)
//!         ├─ ThreadPool
//!         └─ Daemon (a Worker, an Upstream, or background work)
//! ```
//!
//! Nothing here knows what a call or a session is. Their actors are in their own modules.

mod child;
mod daemon;
mod lifecycle;
mod pool;
mod processes;
mod router;
mod watchdog;

pub use child::Child;
pub(crate) use daemon::{Backoff, run_in_background, run_once};
pub use daemon::{Status, Supervised};
pub(crate) use lifecycle::{Lifecycle, Phase};
pub(crate) use pool::Pool;
pub(crate) use processes::Processes;
pub use router::ActorInfo;
pub(crate) use router::{ActorResult, RestartBudget, Supervisor};
pub use watchdog::offload;
pub(crate) use watchdog::{LARGE, Watchdog, watch_poll};
