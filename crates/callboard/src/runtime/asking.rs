//! A call that waits for its client's answer gives up its running places, and then takes them again.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::poll_immediate;
use tokio::time::Instant;

use super::admission::{Lane, Places};
use super::call::{Call, CallState};
use super::ending::Stop;
use super::waiting_room::{Occupant, WaitingRoom, Weight};

/// About what each takes of memory while it waits.
const ACTOR: usize = 16 << 10;
const THREAD: usize = 256 << 10;
const PROCESS: usize = 4 << 20;

/// What a call has given up.
pub(super) struct Aside {
    ticket: u64,
    threads: usize,
    had_callers_place: bool,
}

/// A call's wait for its turn after an answer.
#[derive(Clone, Copy, Default)]
pub(super) enum Comeback {
    #[default]
    None,
    Queued,
    Made(Instant),
}

impl Call {
    /// Waits for an answer with no running place, and then for the call's turn to go on.
    pub(crate) async fn awaiting_client<T>(
        self: &Arc<Self>,
        answer: impl Future<Output = T>,
    ) -> Result<T, Stop> {
        let mut answer = pin!(self.until_stopped(answer));
        if let Some(at_once) = poll_immediate(&mut answer).await {
            return at_once;
        }
        let question = OpenQuestion::new(self);
        let answer = answer.await?;
        drop(question);
        self.until_stopped(self.come_back()).await.map(|()| answer)
    }

    /// When it was last waiting for its turn after an answer.
    pub(crate) fn last_queued(&self) -> Option<Instant> {
        match self.state.lock().comeback {
            Comeback::None => None,
            Comeback::Queued => Some(Instant::now()),
            Comeback::Made(at) => Some(at),
        }
    }

    /// The handler's places and the server's, and the room to wait in.
    fn quarters(&self) -> (&Places, &Places, &WaitingRoom) {
        let runtime = &self.runtime;
        match self.attempt().and(self.entry.task()) {
            Some(policy) => (&policy.running, &runtime.tasks.running, &runtime.tasks.asking),
            None => (&self.entry.gate.running, &runtime.gate.running, &runtime.asking),
        }
    }

    fn step_aside(self: &Arc<Self>, state: &mut CallState) {
        if self.entry.lane != Lane::Work || self.runtime.isolation.is_worker() || state.is_concluded
        {
            return;
        }
        let is_isolated = self.entry.tool().is_some_and(|tool| tool.workers.is_some());
        let weight = Weight {
            footprint: ACTOR + THREAD * state.threads + if is_isolated { PROCESS } else { 0 },
            buffered: self.charge.bytes() + state.reading.bytes(),
        };
        let (caller, is_a_task) = (self.caller(), self.attempt().is_some());
        let occupant =
            Occupant { call: Arc::downgrade(self) as _, weight, can_give_way: !is_a_task };
        let Some(ticket) =
            self.quarters().2.enter(caller.key(), caller.claims().is_some(), occupant)
        else {
            return;
        };
        let had_callers_place = state.callers_permit.take().is_some();
        state.aside = Some(Aside { ticket, threads: state.threads, had_callers_place });
        state.server_permit = None;
        state.permit.take_if(|_| !self.entry.keeps_place);
        self.runtime.pool.note_stuck(state.threads);
        if is_a_task {
            self.runtime.tasks.note_room();
        }
    }

    /// Takes running places again, unless another question is open.
    async fn come_back(&self) {
        let due = |state: &CallState| {
            state
                .aside
                .as_ref()
                .filter(|_| state.open_questions == 0)
                .map(|it| it.had_callers_place)
        };
        let Some(had_callers_place) = due(&self.state.lock()) else { return };
        self.state.lock().comeback = Comeback::Queued;
        let of_caller =
            self.runtime.quota_of(self.caller(), |quota| quota.places(Lane::Work).clone());
        let (of_handler, of_server, _) = self.quarters();
        let caller = match of_caller.filter(|_| had_callers_place) {
            Some(places) => Some(places.take().await),
            None => None,
        };
        let handler = if self.entry.keeps_place { None } else { Some(of_handler.take().await) };
        let server = of_server.take().await;

        let mut state = self.state.lock();
        state.comeback = Comeback::Made(Instant::now());
        let Some(aside) = due(&state).and_then(|_| state.aside.take()) else { return };
        (state.permit, state.server_permit) = (state.permit.take().or(handler), Some(server));
        state.callers_permit = caller;
        self.leave_room(aside);
    }

    pub(super) fn leave_room(&self, aside: Aside) {
        self.runtime.pool.note_unstuck(aside.threads);
        self.quarters().2.leave(self.caller().key(), aside.ticket);
    }

    /// Only a call that is waiting for a person may be stopped to make room.
    fn note_questions(&self, state: &CallState) {
        if let Some(aside) = state.aside.as_ref().filter(|_| self.attempt().is_none()) {
            self.quarters().2.set_can_give_way(
                self.caller().key(),
                aside.ticket,
                state.open_questions > 0,
            );
        }
    }
}

/// If the wait is given up, the call goes on within the room's bounds until it ends.
struct OpenQuestion<'a>(&'a Call);

impl<'a> OpenQuestion<'a> {
    fn new(call: &'a Arc<Call>) -> Self {
        let mut state = call.state.lock();
        state.open_questions += 1;
        match state.aside {
            Some(_) => call.note_questions(&state),
            None => call.step_aside(&mut state),
        }
        Self(call)
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.open_questions -= 1;
        self.0.note_questions(&state);
    }
}
