//! Sleeps and questions: what a task can wait for without running.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use callboard_protocol::RawJson;
use serde_json::Value;

use super::driver::Wait;
use super::step::{check_name, kept};
use super::{Busy, JournalEntry, StepKind, check, has_journal, parks_after, reach, record};
use crate::outcome::{HandlerError, HandlerResult};
use crate::runtime::questions::ask_raw;
use crate::runtime::{Call, Context, Notice, Origin, RawQuestion, digest};

/// The least time that a question gets to reach the store, before its run ends for it.
const SHORTEST_STAY: Duration = Duration::from_millis(20);
/// The last time that has a date of four digits.
const END_OF_TIME: u64 = 253_402_300_799_000;

impl Context {
    /// Waits for a time, which counts from when the task first came here. A
    /// [`resumable`](crate::Tool::resumable) task that only waits is not running, and its function
    /// is run again from the top when the wait is over. A sleep is named as a [`step`](Self::step) is.
    pub fn sleep(
        &self,
        name: impl Into<String>,
        time: Duration,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send {
        let entry = self.call.workflow().name(StepKind::Sleep, name.into());
        sleep(&self.call, entry, move || self.call.runtime.clock.after(time))
    }

    /// Like [`sleep`](Self::sleep), until a time. A later run keeps to the time that the first gave.
    pub fn sleep_until(
        &self,
        name: impl Into<String>,
        time: impl Into<SystemTime>,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send {
        let entry = self.call.workflow().name(StepKind::Sleep, name.into());
        let since_1970 = time.into().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        sleep(&self.call, entry, move || {
            since_1970.as_nanos().div_ceil(1_000_000).min(END_OF_TIME.into()) as u64
        })
    }

    /// The time by which sleeps go. It is the system's, apart from what a test has
    /// [skipped](crate::testing::TestClient::skip).
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.call.runtime.clock.now())
    }
}

async fn sleep(
    call: &Arc<Call>,
    mut entry: JournalEntry,
    due: impl FnOnce() -> u64,
) -> HandlerResult<()> {
    check_name(call, &entry)?;
    let turn = call.workflow().recall(&mut entry);
    reach(call, &mut entry, turn).await?;
    if entry.ended.is_none() {
        let due = *entry.due.get_or_insert_with(due);
        if turn.is_none() && due > call.runtime.clock.now() {
            record(call, &entry).await?;
        }
        until(call, due, &entry.name).await?;
        entry.ended = Some(call.runtime.clock.now());
        record(call, &entry).await?;
    }
    Ok(())
}

pub(super) async fn until(call: &Call, due: u64, name: &str) -> HandlerResult<()> {
    let left = call.runtime.clock.until(due);
    if !left.is_zero() {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(due.min(END_OF_TIME));
        let shown = format!("{name} (waiting until {})", humantime::format_rfc3339_seconds(time));
        call.tell(Notice::Step(shown.clone(), left));
        let _wait = (Wait::new(call, Some(due.min(END_OF_TIME)), shown), Silence(call));
        call.until_stopped(call.runtime.clock.reaches(due)).await?;
    }
    Ok(())
}

/// Ends the silence that a wait has announced, also if the wait is given up.
struct Silence<'a>(&'a Call);

impl Drop for Silence<'_> {
    fn drop(&mut self) {
        self.0.tell(Notice::Awake);
    }
}

/// Asks a question. In a handler that uses steps, it is one of them.
pub(in crate::runtime) async fn ask(
    call: &Arc<Call>,
    question: RawQuestion,
    origin: Origin,
) -> HandlerResult<Value> {
    if !has_journal(call) || matches!(origin, Origin::Parameter(_)) {
        return ask_raw(call, question, origin).await;
    }
    let workflow = call.workflow();
    let mut entry = workflow.name(StepKind::Question, digest(question.digest().into()));
    // Any other handler was promised that the code before a question does not run again.
    if !workflow.state.lock().is_used {
        let _busy = Busy::new(call);
        return ask_raw(call, question, origin).await;
    }
    let turn = workflow.recall(&mut entry);
    reach(call, &mut entry, turn).await?;
    if entry.ended.is_none() {
        // An answer that comes at once is not worth another run.
        let stay = async {
            let busy = Busy::new(call);
            tokio::time::sleep(parks_after(call).unwrap_or_default().max(SHORTEST_STAY)).await;
            let _wait = Wait::new(call, None, "Waiting for an answer".into());
            drop(busy);
            pending().await
        };
        let asking = ask_raw(call, question, Origin::Step(Box::new(entry.clone())));
        match tokio::select! { biased; answer = asking => answer, never = stay => never } {
            Ok(answer) => entry.value = Some(RawJson::of(&answer)?),
            Err(error) => entry.error = Some(check(call).map(|()| kept(&entry, error))?),
        }
        entry.ended = Some(call.runtime.clock.now());
        record(call, &entry).await?;
    }
    Ok(serde_json::from_str(entry.outcome().expect("it has been answered")?)?)
}
