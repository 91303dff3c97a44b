//! A step, and its tries.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use bytesize::ByteSize;
use callboard_protocol::{RawJson, excerpt};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::clean_up::{self, Undo};
use super::{Busy, INSIDE, JournalEntry, Names, StepKind, check, reach, record, waits};
use crate::outcome::{Failure, HandlerError, HandlerResult, Retry};
use crate::primitives::{backoff, builder_methods, random_id};
use crate::runtime::{Call, Context, Notice, digest};

/// A larger value belongs in a file or a database, with its address as the step's value.
const LARGEST_VALUE: usize = 2 << 20;
const LONGEST_NAME: usize = 256;
/// Of an error's text in the journal.
const LONGEST_ERROR: usize = 4096;

/// A named piece of a task's work, from [`Context::step`]. Awaiting it gives its value.
#[must_use = "a step does nothing until it is awaited"]
pub struct Step<'a, T, F> {
    call: &'a Arc<Call>,
    entry: JournalEntry,
    work: F,
    tries: Tries,
    undo: Option<Undo>,
    value: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy)]
pub(super) struct Tries {
    pub(super) most: u32,
    first_delay: Duration,
    longest_delay: Duration,
    timeout: Option<Duration>,
}

/// Makes one try, which gives the JSON of its value.
pub(super) type Work<'a, 'b> =
    &'b mut (dyn FnMut() -> BoxFuture<'a, HandlerResult<RawJson>> + Send + 'b);

impl Context {
    /// Does some work once, however often a [`resumable`](crate::Tool::resumable) task's function is
    /// run. When the work has finished, its value or its error is stored, and later runs get that.
    ///
    /// A step is found by its name, and by how often the run has used that name. Work that is cut
    /// short runs again, so pass [`step_key`](Self::step_key) to outside services. In any other tool,
    /// a step has its tries and stores nothing.
    pub fn step<T, F, Running>(&self, name: impl Into<String>, work: F) -> Step<'_, T, F>
    where
        F: FnOnce() -> Running + Clone,
        Running: Future<Output = Result<T, HandlerError>>,
    {
        let (first_delay, longest_delay) = (Duration::from_secs(1), Duration::from_secs(60));
        Step {
            call: &self.call,
            entry: self.call.workflow().name(StepKind::Step, name.into()),
            work,
            tries: Tries { most: 1, first_delay, longest_delay, timeout: None },
            undo: None,
            value: PhantomData,
        }
    }

    /// An idempotency key for the step that is running, of 32 hex digits. It is the same in every
    /// try, in the step's [`undo`](Step::undo), and in an operator's retry of a step that was not undone.
    /// Outside a step, it stands for the whole task.
    pub fn step_key(&self) -> String {
        let of_step = |names: &Names| names.keyed.as_ref().unwrap_or(&names.within).clone();
        let path = INSIDE.try_with(|names| of_step(&names.lock())).unwrap_or_default();
        let seed = match self.call.input.task_run() {
            Some(run) => run.lineage.key_seed.as_ref().unwrap_or(&run.task),
            None => self.call.workflow().seed.get_or_init(random_id),
        };
        digest(json!([seed, path]))
    }
}

impl<T, F> Step<'_, T, F> {
    builder_methods! { self;
        /// Sets how many times the work is tried before the step fails. The default is once. An error
        /// that is [`permanent`](HandlerError::permanent) is not tried again, and neither is a panic.
        tries(tries: u32) => self.tries.most = tries;
        /// Fails a try that takes longer than this. It cannot interrupt code that blocks.
        timeout(timeout: Duration) => self.tries.timeout = Some(timeout);
    }

    /// Sets the delay between tries, which doubles from the first to the longest. The default is
    /// from a second to a minute.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.tries.first_delay, self.tries.longest_delay) = (first, longest.max(first));
        self
    }

    /// Says how to take the step back if its task fails or is cancelled. Steps are undone last first,
    /// each with at least 10 tries, even if no process was running the task when it ended.
    ///
    /// `undo` gets the step's value. It gets `None` if the step began and gave none, in which case its
    /// work may or may not have taken effect.
    pub fn undo<U, Undoing>(mut self, undo: U) -> Self
    where
        T: DeserializeOwned,
        U: FnOnce(Option<T>) -> Undoing + Clone + Send + 'static,
        Undoing: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let read = |json: &str| serde_json::from_str(json).ok();
        self.undo = Some(Box::new(move |json| Box::pin(undo.clone()(json.and_then(read)))));
        self
    }
}

impl<'a, T, F, Running> IntoFuture for Step<'a, T, F>
where
    T: Serialize + DeserializeOwned + 'a,
    F: FnOnce() -> Running + Clone + Send + 'a,
    Running: Future<Output = Result<T, HandlerError>> + Send + 'a,
{
    type Output = Result<T, HandlerError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { call, mut entry, work, tries, undo, .. } = self;
        let mut try_once = move || -> BoxFuture<'a, _> {
            let running = work.clone()();
            Box::pin(async {
                RawJson::of(&running.await?).map_err(|it| HandlerError::from(it).permanent())
            })
        };
        Box::pin(async move {
            perform(call, &mut entry, (tries, undo), &mut try_once).await?;
            // Read back in the first run too, so that every run goes on with the same value.
            let json = entry.outcome().expect("the step has ended")?;
            serde_json::from_str(json).map_err(|error| {
                let message =
                    format!("The stored value of {} does not fit its type", called(&entry));
                call.workflow().fail(message, error.to_string())
            })
        })
    }
}

fn called(entry: &JournalEntry) -> String {
    format!("the step {:?}", excerpt(&entry.name))
}

pub(super) fn check_name(call: &Call, entry: &JournalEntry) -> HandlerResult<()> {
    let message = || format!("The name of {} has over {LONGEST_NAME} bytes", called(entry));
    let too_long = || call.workflow().fail(message(), String::new());
    (entry.name.len() <= LONGEST_NAME).then_some(()).ok_or_else(too_long)
}

/// Brings the entry to its end.
pub(super) async fn perform(
    call: &Arc<Call>,
    entry: &mut JournalEntry,
    (tries, undo): (Tries, Option<Undo>),
    work: Work<'_, '_>,
) -> HandlerResult<()> {
    check_name(call, entry)?;
    let (turn, has_undo) = (call.workflow().recall(entry), undo.is_some());
    if let Some(undo) = undo {
        clean_up::offer(call, entry, tries, undo).await?;
    }
    reach(call, entry, turn).await?;
    // Written before the work, which may take effect and then be cut short.
    if has_undo && entry.ended.is_none() && !std::mem::replace(&mut entry.has_undo, true) {
        record(call, entry).await?;
    }
    while entry.ended.is_none() {
        if let Some(due) = entry.due.take() {
            waits::until(call, due, &format!("{}: try {}", entry.name, entry.tries + 1)).await?;
        }
        check(call)?;
        let _busy = Busy::new(call);
        let tried = try_once(call, entry, tries, work).await;
        let now = call.runtime.clock.now();
        entry.tries += 1;
        match tried {
            Ok(value) if value.get().len() > LARGEST_VALUE => {
                let [size, most] = [value.get().len(), LARGEST_VALUE].map(|it| ByteSize(it as u64));
                let message =
                    format!("The value of {} has {size}, and may have {most}", called(entry));
                return Err(call.workflow().fail(message, String::new()));
            }
            Ok(value) => (entry.ended, entry.value, entry.error) = (Some(now), Some(value), None),
            Err(error) => {
                // Work that was told to stop has not failed.
                check(call)?;
                let delay = tries.delay_after(entry.tries, error.retry());
                tracing::warn!(
                    step = entry.name,
                    tries = entry.tries,
                    cause = error.cause(),
                    "a step failed"
                );
                entry.due = delay.map(|delay| call.runtime.clock.after(delay));
                (entry.ended, entry.error) =
                    (delay.is_none().then_some(now), Some(kept(entry, error)));
            }
        }
        record(call, entry).await?;
    }
    Ok(())
}

async fn try_once(
    call: &Call,
    entry: &JournalEntry,
    tries: Tries,
    work: Work<'_, '_>,
) -> HandlerResult<RawJson> {
    call.tell(Notice::Step(entry.name.clone(), Duration::ZERO));
    // An undo has the key of its step.
    let is_undo = entry.kind == StepKind::Undo;
    let step = is_undo.then(|| JournalEntry { kind: StepKind::Step, ..entry.clone() });
    let (within, keyed) = (entry.path(), step.map(|step| step.path()));
    let names = Names { within, keyed, ..Names::default() };
    let trying = INSIDE.scope(names.into(), async { work().await });
    let Some(limit) = tries.timeout else { return trying.await };
    let late = |_| {
        HandlerError::internal(format!("timed out after {}", humantime::format_duration(limit)))
    };
    tokio::time::timeout(limit, trying).await.map_err(late)?
}

/// An error as the journal keeps it.
pub(super) fn kept(entry: &JournalEntry, error: HandlerError) -> Failure {
    let cause = error.cause();
    match error.into_failure() {
        told @ (Failure::Message(_) | Failure::NotFound(_) | Failure::Denied(_)) => told,
        told @ (Failure::InvalidArguments(_) | Failure::Protocol(_)) => told,
        _ => {
            let cause = &cause[..cause.floor_char_boundary(LONGEST_ERROR)];
            Failure::Internal(format!("{} failed: {cause}", called(entry)))
        }
    }
}

impl Tries {
    /// `None` if there is to be no other try.
    fn delay_after(self, tries: u32, retry: Retry) -> Option<Duration> {
        let mut delays = backoff(self.first_delay, self.longest_delay).build();
        match retry {
            _ if tries >= self.most => None,
            Retry::Never => None,
            Retry::After(delay) => Some(delay),
            Retry::Usual => delays.nth(tries.min(64) as usize - 1),
        }
    }
}
