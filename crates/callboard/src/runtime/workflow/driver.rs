//! Polling a handler so that its steps end in the same order in every run.
//!
//! Steps that run side by side finish in any order, and that order decides which branch of a race
//! wins and how later steps are numbered. So a step that has finished waits for its turn. The
//! driver gives one turn at a time, in the journal's order, and only once the handler has done all
//! that the last turn let it do. That is also when it can tell that the handler only waits.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;

use super::{Busy, Commit, JournalEntry, commit};
use crate::outcome::{HandlerResult, Pending, Stop, Stoppable};
use crate::primitives::next_id;
use crate::runtime::{Call, Notice};

/// A handler that wakes itself so often in a row may never be idle, so the next step gets its turn.
const MOST_RESTLESS: usize = 1000;
/// After so many polls, the event loop gets to do other work.
const POLLS_IN_A_ROW: usize = 16;
/// The turns of steps that have yet to start come after those of all that have ended.
const STARTS: u64 = 1 << 62;

scoped_tls::scoped_thread_local! {
    static DRIVER: Arc<Driver>
}

#[derive(Default)]
pub(super) struct Driver {
    is_woken: AtomicBool,
    task: AtomicWaker,
    queue: Mutex<Queue>,
    /// Whether the handler may block the thread that it is on.
    pub(super) is_on_thread: bool,
}

#[derive(Default)]
struct Queue {
    turns: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    /// Each with its turn.
    unwritten: Vec<(u64, JournalEntry)>,
    /// The commit that is under way, with the turn of its first entry.
    writing: Option<(u64, Pending<()>)>,
    /// What each sleep or question is shown as, by when it ends.
    waits: BTreeMap<(u64, u64), String>,
    must_leave: bool,
}

impl Wake for Driver {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.task.wake();
    }
}

/// Runs `work`, or drops it if the task is to wait without it.
pub(super) async fn drive<T>(
    call: &Arc<Call>,
    is_on_thread: bool,
    work: impl Future<Output = HandlerResult<T>>,
) -> HandlerResult<T> {
    let driver = Arc::new(Driver { is_woken: true.into(), is_on_thread, ..Driver::default() });
    let (waker, mut work) = (Waker::from(driver.clone()), pin!(work));
    let mut restless = 0;
    let result = poll_fn(|cx| {
        driver.task.take();
        for _ in 0..POLLS_IN_A_ROW {
            if driver.is_woken.swap(false, SeqCst) {
                let poll = || work.as_mut().poll(&mut Context::from_waker(&waker));
                if let Poll::Ready(result) = DRIVER.set(&driver, poll) {
                    return Poll::Ready(result);
                }
            }
            let mut queue = driver.queue.lock();
            let (is_written, is_idle) = (queue.write(call, cx), !driver.is_woken.load(SeqCst));
            if queue.must_leave {
                return Poll::Ready(Err(Stop::Parked.into()));
            }
            restless = if is_idle { 0 } else { (restless + 1) % MOST_RESTLESS };
            let has_given = restless == 0 && queue.give_turn();
            if has_given || !is_idle {
                continue;
            }
            if is_written && queue.park(call) {
                return Poll::Ready(Err(Stop::Parked.into()));
            }
            driver.task.register(cx.waker());
            if !driver.is_woken.load(SeqCst) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    // A step that has finished is written even if nothing waits for it any more.
    poll_fn(|cx| if driver.queue.lock().write(call, cx) { Poll::Ready(()) } else { Poll::Pending })
        .await;
    while driver.queue.lock().give_turn() {}
    result
}

impl Queue {
    /// Commits what has gathered since the last commit. Says whether nothing is left to write.
    fn write(&mut self, call: &Arc<Call>, cx: &mut Context<'_>) -> bool {
        loop {
            match self.writing.as_mut().map(|(_, writing)| writing.poll_unpin(cx)) {
                Some(Poll::Pending) => return false,
                Some(Poll::Ready(Err(_))) => (self.turns, self.unwritten) = Default::default(),
                _ => {}
            }
            self.writing = None;
            let Some(&(first, _)) = self.unwritten.first() else { return true };
            let entries = self.unwritten.drain(..).map(|(_, entry)| entry).collect();
            let writing = commit(call.clone(), Commit { entries, checkpoint: None });
            self.writing = Some((first, writing.boxed()));
        }
    }

    fn give_turn(&mut self) -> bool {
        let unwritten = self.writing.as_ref().map_or(STARTS, |(first, _)| *first)..STARTS;
        let next = self.turns.first_entry().filter(|turn| !unwritten.contains(&turn.key().0));
        next.map(|turn| turn.remove().send(())).is_some()
    }

    /// Ends the run if it only waits, and for long enough.
    fn park(&self, call: &Call) -> bool {
        let Some((&(due, _), shown)) = self.waits.first_key_value() else { return false };
        let wait = call.runtime.clock.until(due);
        let is_long = super::parks_after(call).is_some_and(|least| wait >= least);
        let parks = is_long && call.workflow().is_idle() && call.stop_reason().is_none();
        if parks {
            let questions = self.waits.range((u64::MAX, 0)..).count();
            call.tell(Notice::Park { wait, questions, shown: shown.clone() });
            call.stop(Stop::Parked);
        }
        parks
    }
}

/// There is none in a tool that keeps no journal, or in a tokio task that a handler has spawned.
pub(super) fn current() -> Option<Arc<Driver>> {
    DRIVER.is_set().then(|| DRIVER.with(Arc::clone))
}

pub(super) fn turn_to_start(due: Option<u64>) -> u64 {
    STARTS.saturating_add(due.unwrap_or(0))
}

impl Driver {
    /// Waits for a turn. If it is that of a new entry, that is written first.
    pub(super) async fn turn(&self, turn: u64, entry: Option<JournalEntry>) -> Option<()> {
        let (sender, given) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            queue.turns.insert((turn, next_id()), sender);
            queue.unwritten.extend(entry.map(|entry| (turn, entry)));
        }
        // A turn that tokio put off would be overtaken by the next.
        unconstrained(given).await.ok()
    }

    /// Has the driver drop the handler.
    pub(super) fn leave(&self) {
        self.queue.lock().must_leave = true;
    }
}

/// Counts as something that the task can wait for without running, until it is dropped.
pub(super) struct Wait<'a>(Result<(Arc<Driver>, (u64, u64)), Busy<'a>>);

impl<'a> Wait<'a> {
    /// A question has no `due`.
    pub(super) fn new(call: &'a Call, due: Option<u64>, shown: String) -> Self {
        let key = (due.unwrap_or(u64::MAX), next_id());
        let driver = current().inspect(|driver| _ = driver.queue.lock().waits.insert(key, shown));
        Self(driver.map(|driver| (driver, key)).ok_or_else(|| Busy::new(call)))
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(|(driver, key)| driver.queue.lock().waits.remove(key));
    }
}
