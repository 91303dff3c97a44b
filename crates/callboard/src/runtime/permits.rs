//! What a call holds of the server: its permits and its threads.
//!
//! A call that waits for its client's answer gives up its permits, and then takes them again.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::poll_immediate;
use tokio::sync::oneshot;

use super::Call;
use crate::admission::{Lane, Occupant, PermitPool, Permits, WaitingRoom, Weight};
use crate::outcome::{HandlerResult, Stop};

/// About what each takes of memory while it waits.
const ACTOR: usize = 16 << 10;
const THREAD: usize = 256 << 10;
const PROCESS: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Holdings {
    pub(crate) permits: Permits,
    pub(crate) open_questions: usize,
    /// Set while it is in the waiting room.
    aside: Option<Aside>,
    is_coming_back: bool,
    came_back: Option<Instant>,
    threads: usize,
    /// Whether the Execution actor is gone, so that any thread still running is stuck.
    is_closed: bool,
}

/// What a call has given up.
struct Aside {
    ticket: u64,
    threads: usize,
    had_callers_permit: bool,
}

/// Where a call's permits come from, and where it waits without them.
pub(crate) struct Limits<'a> {
    pub(crate) handler: &'a PermitPool,
    pub(crate) server: &'a PermitPool,
    pub(crate) room: &'a WaitingRoom,
}

impl Holdings {
    /// When the call was last waiting for its turn after an answer.
    pub(crate) fn last_queued(&self) -> Option<Instant> {
        self.is_coming_back.then(Instant::now).or(self.came_back)
    }

    fn step_aside(&mut self, call: &Arc<Call>) {
        let Some(limits) = limits_of(call).filter(|_| !self.is_closed) else { return };
        let is_isolated = call.entry.tool().is_some_and(|tool| tool.options.is_isolated);
        let weight = Weight {
            footprint: ACTOR + THREAD * self.threads + if is_isolated { PROCESS } else { 0 },
            buffered: call.charge.bytes() + call.meter.bytes(),
        };
        let (caller, can_give_way) = (&call.input.caller, call.input.relayed.is_none());
        let occupant = Occupant { call: Arc::downgrade(call) as _, weight, can_give_way };
        if let Some(ticket) = limits.room.enter(caller.key(), caller.claims().is_some(), occupant) {
            let had_callers_permit = self.permits.caller.take().is_some();
            self.aside = Some(Aside { ticket, threads: self.threads, had_callers_permit });
            self.permits.server = None;
            self.permits.handler.take_if(|_| !call.entry.keeps_permit);
            call.runtime.pool.note_stuck(self.threads);
            limits.room.entered.notify_one();
        }
    }

    fn leave_room(&mut self, call: &Call) {
        if let Some(aside) = self.aside.take() {
            call.runtime.pool.note_unstuck(aside.threads);
            limits_of(call).inspect(|it| it.room.leave(call.input.caller.key(), aside.ticket));
        }
    }

    /// Only a call that is waiting for a person may be stopped to make room.
    fn note_questions(&self, call: &Call) {
        if let Some(aside) = self.aside.as_ref().filter(|_| call.input.relayed.is_none()) {
            let (room, caller) = (&call.runtime.admission.waiting_room, call.input.caller.key());
            room.set_can_give_way(caller, aside.ticket, self.open_questions > 0);
        }
    }

    /// Frees what the call held. A thread that runs on keeps its tool's permit, so that only that
    /// tool pays for it.
    pub(super) fn close(&mut self, call: &Call) {
        self.is_closed = true;
        let handler = self.permits.handler.take().filter(|_| self.threads > 0);
        self.permits = Permits { handler, ..Permits::default() };
        self.leave_room(call);
        if self.threads > 0 {
            call.entry.gate.stuck_threads.fetch_add(self.threads, Relaxed);
            call.runtime.pool.note_stuck(self.threads);
            let (tool, call) = (&call.entry.info.name, call.id);
            tracing::warn!(tool, call, "a thread is still running after its call ended");
        }
    }
}

/// `None` for a call that keeps its permits while it waits.
fn limits_of(call: &Call) -> Option<Limits<'_>> {
    let (gate, admission) = (&call.entry.gate, &call.runtime.admission);
    let (server, room) = (&admission.gate.running, &admission.waiting_room);
    match call.input.relay() {
        Some(relay) => relay.limits(),
        None => {
            (gate.lane == Lane::Work).then_some(Limits { handler: &gate.running, server, room })
        }
    }
}

/// Waits for the turn of a call that was queued.
pub(super) async fn leave_queue(call: &Call) {
    // The handler's turn comes first, so that a queue behind one slow tool holds none of the
    // permits that the other tools share.
    let handler = call.entry.gate.running.take().await;
    let server = call.runtime.admission.gate_for(&call.entry.gate).running.take().await;
    let permits = &mut call.holdings.lock().permits;
    (permits.handler, permits.server, permits.queued) = (Some(handler), Some(server), None);
}

/// Waits for an answer with no permit, and then for the call's turn to go on.
pub(super) async fn await_client<T>(
    call: &Arc<Call>,
    answer: impl Future<Output = T>,
) -> Result<T, Stop> {
    let mut answer = pin!(call.until_stopped(answer));
    if let Some(at_once) = poll_immediate(&mut answer).await {
        return at_once;
    }
    let question = OpenQuestion::new(call);
    let answer = answer.await?;
    drop(question);
    call.until_stopped(come_back(call)).await.map(|()| answer)
}

/// Takes permits again, unless another question is open.
async fn come_back(call: &Call) {
    let due = |it: &Holdings| {
        Some(it.aside.as_ref()?.had_callers_permit).filter(|_| it.open_questions == 0)
    };
    let Some((had_callers, limits)) = due(&call.holdings.lock()).zip(limits_of(call)) else {
        return;
    };
    call.holdings.lock().is_coming_back = true;
    let quotas = &call.runtime.admission.quotas;
    let of_caller = quotas.with(&call.input.caller, |quota| quota.calls(Lane::Work).clone());
    let caller = match of_caller.filter(|_| had_callers) {
        Some(pool) => Some(pool.take().await),
        None => None,
    };
    let handler = if call.entry.keeps_permit { None } else { Some(limits.handler.take().await) };
    let server = Some(limits.server.take().await);

    let mut holdings = call.holdings.lock();
    (holdings.is_coming_back, holdings.came_back) = (false, Some(Instant::now()));
    if due(&holdings).is_some() {
        let handler = holdings.permits.handler.take().or(handler);
        holdings.permits = Permits { handler, server, caller, queued: None };
        holdings.leave_room(call);
    }
}

/// If the wait is given up, the call goes on within the room's bounds until it ends.
struct OpenQuestion<'a>(&'a Call);

impl<'a> OpenQuestion<'a> {
    fn new(call: &'a Arc<Call>) -> Self {
        let mut holdings = call.holdings.lock();
        holdings.open_questions += 1;
        match holdings.aside {
            Some(_) => holdings.note_questions(call),
            None => holdings.step_aside(call),
        }
        Self(call)
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let mut holdings = self.0.holdings.lock();
        holdings.open_questions -= 1;
        holdings.note_questions(self.0);
    }
}

/// Runs blocking code on the pool. Its panic continues here.
pub(crate) async fn on_thread<T: Send + 'static>(
    call: &Arc<Call>,
    body: impl FnOnce() -> HandlerResult<T> + Send + 'static,
) -> HandlerResult<T> {
    let ((sender, result), own) = (oneshot::channel(), call.clone());
    let job = call.runtime.pool.submit(Box::new(move || {
        if enter_thread(&own) {
            let result = catch_unwind(AssertUnwindSafe(|| own.in_scope(body)));
            leave_thread(&own);
            let _ = sender.send(result);
        }
    }));
    let result = result.await;
    // It has left the queue, so there is nothing to take back.
    std::mem::forget(job);
    match result {
        Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
        Err(_never_ran) => Err(call.stop_reason().unwrap_or(Stop::ShuttingDown).into()),
    }
}

fn enter_thread(call: &Call) -> bool {
    let mut holdings = call.holdings.lock();
    let is_wanted = !holdings.is_closed && call.stop_reason().is_none();
    holdings.threads += usize::from(is_wanted);
    is_wanted
}

fn leave_thread(call: &Call) {
    let holdings = &mut *call.holdings.lock();
    holdings.threads -= 1;
    if holdings.is_closed {
        call.entry.gate.stuck_threads.fetch_sub(1, Relaxed);
        call.runtime.pool.note_unstuck(1);
        holdings.permits.handler.take_if(|_| holdings.threads == 0);
    }
}
