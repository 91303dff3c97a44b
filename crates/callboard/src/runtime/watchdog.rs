//! Reporting an `async fn` that blocks the event loop, from a thread that it cannot block.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{Phase, Runtime, next_id};

/// A poll that two samples find running has blocked for at least this long.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// A handler that blocks on every call is logged this often. The metric counts each time.
const LOG_EVERY: Duration = Duration::from_secs(60);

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
pub(super) struct Watched(());

pub(super) fn watch(entry: u64) -> Watched {
    SLOT.with(|slot| {
        slot.polls.store(slot.polls.load(Relaxed) + 1, Relaxed);
        slot.entry.store(entry, Relaxed);
    });
    Watched(())
}

impl Drop for Watched {
    fn drop(&mut self) {
        SLOT.with(|slot| slot.entry.store(0, Relaxed));
    }
}

pub(super) async fn patrol(runtime: Arc<Runtime>, event_loop: Handle) {
    // For each slot: the poll that was last seen running, and in how many samples.
    let mut seen = HashMap::<u64, (u64, u32)>::new();
    let mut logged = HashMap::<u64, Instant>::new();
    let mut probe = None;
    loop {
        tokio::time::sleep(SAMPLE_EVERY).await;
        if runtime.has_reached(Phase::Closed) {
            return;
        }
        // This also wakes another thread, in case the one that polled for I/O is blocked.
        let (delay, sent) = (runtime.metrics.loop_delay.clone(), Instant::now());
        if probe.as_ref().is_none_or(JoinHandle::is_finished) {
            probe = Some(event_loop.spawn(async move { delay.record(sent.elapsed()) }));
        }
        let earlier = std::mem::take(&mut seen);
        for (slot, entry, poll) in running_polls() {
            let same = earlier.get(&slot).filter(|(earlier, _)| *earlier == poll);
            let samples = same.map_or(1, |(_, samples)| samples + 1);
            seen.insert(slot, (poll, samples));
            if samples == 2 {
                report(&runtime, entry, &mut logged);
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

fn report(runtime: &Runtime, entry: u64, logged: &mut HashMap<u64, Instant>) {
    // Not found if it belongs to another server in this process.
    let Some(entry) = runtime.catalog.all().into_iter().find(|known| known.id == entry) else {
        return;
    };
    entry.tool().inspect(|tool| tool.metrics.loop_blocks.increment(1));
    logged.retain(|_, at| at.elapsed() < LOG_EVERY);
    logged.entry(entry.id).or_insert_with(|| {
        tracing::warn!(
            tool = entry.name,
            "an async {} is blocking the event loop: make it a plain fn, which gets a thread",
            entry.kind(),
        );
        Instant::now()
    });
}
