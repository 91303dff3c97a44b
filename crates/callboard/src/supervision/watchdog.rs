//! Reporting an `async fn` that blocks the event loop, and a loop that has stalled, from a thread
//! that neither can block.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::JoinHandle;

use super::Supervisor;
use super::daemon::keep_running;
use crate::observer::{Event, HandlerInfo, Observers};
use crate::primitives::next_id;

/// A poll that two samples find running has blocked for at least this long.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// A handler that blocks on every call is logged this often. The metric counts each time.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// The event loop has stalled once it has run nothing new for this many samples.
const STALLED_AFTER: u32 = 10;
/// Reading this many bytes can take a millisecond, which is far more than changing threads does.
pub(crate) const LARGE: usize = 256 << 10;

/// What holds up the event loop now.
#[derive(Clone, Default)]
pub(crate) struct HoldUp {
    /// Counted in samples, since time also passes while the whole process is stopped.
    unanswered_for: u32,
    /// For each thread that a handler is blocking, its name.
    pub(crate) handlers: Vec<String>,
}

impl HoldUp {
    pub(crate) fn stalled_for(&self) -> Option<Duration> {
        (self.unanswered_for >= STALLED_AFTER).then(|| SAMPLE_EVERY * self.unanswered_for)
    }

    /// A sentence for the operator, if the loop has stalled.
    pub(crate) fn describe(&self) -> Option<String> {
        let (seconds, mut names) = (self.stalled_for()?.as_secs(), self.handlers.clone());
        names.sort();
        names.dedup();
        let cause = match names.is_empty() {
            true => "no one handler is blocking it".into(),
            false => format!("it is blocked by {}", names.join(", ")),
        };
        Some(format!("the event loop has been stalled for {seconds} s: {cause}"))
    }
}

/// What one event-loop thread is doing. Noting it takes no clock and no lock.
#[derive(Default)]
struct Slot {
    id: u64,
    /// The entry whose handler is being polled, or 0.
    entry: AtomicU64,
    polls: AtomicU64,
}

static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

thread_local! {
    static SLOT: Arc<Slot> = {
        let slot = Arc::new(Slot { id: next_id(), ..Slot::default() });
        SLOTS.lock().push(Arc::downgrade(&slot));
        slot
    };
}

/// Marks this thread as polling a handler, until it is dropped.
pub(crate) struct Watched(());

pub(crate) fn watch_poll(entry: u64) -> Watched {
    SLOT.with(|slot| {
        slot.polls.store(slot.polls.load(Relaxed) + 1, Relaxed);
        slot.entry.store(entry, Relaxed);
    });
    Watched(())
}

/// Runs `read`. If that is about `bytes` of work or more, the event loop moves to another thread
/// meanwhile.
pub fn offload<T>(bytes: usize, read: impl FnOnce() -> T) -> T {
    let has_threads = |handle: Handle| handle.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes < LARGE || !Handle::try_current().is_ok_and(has_threads) {
        return read();
    }
    let entry = SLOT.with(|slot| slot.entry.swap(0, Relaxed));
    let done = tokio::task::block_in_place(read);
    SLOT.with(|slot| slot.entry.store(entry, Relaxed));
    done
}

impl Drop for Watched {
    fn drop(&mut self) {
        SLOT.with(|slot| slot.entry.store(0, Relaxed));
    }
}

pub(crate) struct Watchdog {
    pub(crate) hold_up: Mutex<HoldUp>,
    observers: Observers,
}

type Find = dyn Fn(u64) -> Option<Arc<HandlerInfo>> + Send + Sync;

impl Watchdog {
    pub(crate) fn new(observers: Observers) -> Arc<Self> {
        Arc::new(Self { hold_up: Mutex::default(), observers })
    }

    /// Patrols on the Router's own loop. `find` gives nothing for another server's handler.
    pub(crate) fn start(self: &Arc<Self>, supervisor: &Arc<Supervisor>, find: Arc<Find>) {
        let (this, event_loop) = (self.clone(), supervisor.event_loop.clone());
        let patrol = move || this.clone().patrol(event_loop.clone(), find.clone());
        keep_running(supervisor, &supervisor.own_loop, "the watchdog", patrol);
    }

    async fn patrol(self: Arc<Self>, event_loop: Handle, find: Arc<Find>) {
        // For each slot: the poll that was last seen running, and in how many samples.
        let mut seen = HashMap::<u64, (u64, u32)>::new();
        let mut logged = HashMap::<u64, Instant>::new();
        let mut probe = None;
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            // This also wakes another thread, in case the one that polled for I/O is blocked.
            if probe.as_ref().is_none_or(JoinHandle::is_finished) {
                let (this, sent) = (self.clone(), Instant::now());
                self.hold_up.lock().unanswered_for = 0;
                probe = Some(event_loop.spawn(async move {
                    this.observers.emit(Event::LoopDelayed(sent.elapsed()));
                    this.hold_up.lock().unanswered_for = 0;
                }));
            }
            let (earlier, mut handlers) = (std::mem::take(&mut seen), Vec::new());
            for (slot, entry, poll) in running_polls() {
                let same = earlier.get(&slot).filter(|(earlier, _)| *earlier == poll);
                let samples = same.map_or(1, |(_, samples)| samples + 1);
                seen.insert(slot, (poll, samples));
                let Some(handler) = (samples > 1).then(|| find(entry)).flatten() else { continue };
                if samples == 2 {
                    self.observers.emit(Event::LoopBlocked(&handler));
                    report(&handler, &mut logged);
                }
                handlers.push(handler.name.clone());
            }
            let mut hold_up = self.hold_up.lock();
            *hold_up = HoldUp { unanswered_for: hold_up.unanswered_for + 1, handlers };
            if let Some(stall) =
                hold_up.describe().filter(|_| hold_up.unanswered_for == STALLED_AFTER)
            {
                tracing::error!("{stall}");
            }
        }
    }
}

fn running_polls() -> Vec<(u64, u64, u64)> {
    let mut slots = SLOTS.lock();
    slots.retain(|slot| slot.strong_count() > 0);
    (slots.iter().filter_map(Weak::upgrade))
        .map(|slot| (slot.id, slot.entry.load(Relaxed), slot.polls.load(Relaxed)))
        .filter(|&(_, entry, _)| entry != 0)
        .collect()
}

fn report(handler: &HandlerInfo, logged: &mut HashMap<u64, Instant>) {
    logged.retain(|_, at| at.elapsed() < LOG_EVERY);
    logged.entry(handler.id).or_insert_with(|| {
        let advice = "make it a plain fn, which gets a thread";
        let HandlerInfo { name, kind, .. } = handler;
        tracing::warn!(tool = name, "an async {kind} is blocking the event loop: {advice}");
        Instant::now()
    });
}
