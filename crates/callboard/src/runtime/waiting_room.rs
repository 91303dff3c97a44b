//! Calls that only wait for their client's answer. They give up their running places meanwhile,
//! and count against bounds of their own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::pin::pin;
use std::sync::{Arc, Weak};

use futures_util::future::poll_immediate;
use parking_lot::Mutex;

use super::admission::{Lane, Places};
use super::call::Call;
use super::ending::Stop;
use super::next_id;
use super::outbox::Stoppable;
use crate::hosting::settings::Settings;

/// What a room may take in actors, threads and processes, by the three figures below.
const MOST_FOOTPRINT: usize = 256 << 20;
const ACTOR: usize = 8 << 10;
const THREAD: usize = 256 << 10;
const PROCESS: usize = 4 << 20;

pub(crate) struct WaitingRoom {
    most_buffered: usize,
    most_for_a_caller: usize,
    occupants: Mutex<Occupants>,
}

#[derive(Default)]
struct Occupants {
    /// By ticket, so oldest first.
    all: BTreeMap<u64, Occupant>,
    by_caller: HashMap<String, BTreeSet<u64>>,
    footprint: usize,
    buffered: usize,
}

struct Occupant {
    call: Weak<Call>,
    /// Anonymous callers cannot be told apart, so they have no bound of their own.
    caller: Option<String>,
    footprint: usize,
    buffered: usize,
}

/// What a call has given up.
pub(super) struct Aside {
    ticket: u64,
    threads: usize,
    had_callers_place: bool,
}

impl Occupants {
    fn add(&mut self, ticket: u64, new: Occupant) {
        self.footprint += new.footprint;
        self.buffered += new.buffered;
        if let Some(caller) = &new.caller {
            self.by_caller.entry(caller.clone()).or_default().insert(ticket);
        }
        self.all.insert(ticket, new);
    }

    fn remove(&mut self, ticket: u64) -> Option<Occupant> {
        let gone = self.all.remove(&ticket)?;
        self.footprint -= gone.footprint;
        self.buffered -= gone.buffered;
        if let Some(caller) = &gone.caller
            && self.by_caller.get_mut(caller).is_some_and(|it| it.remove(&ticket) && it.is_empty())
        {
            self.by_caller.remove(caller);
        }
        Some(gone)
    }
}

impl WaitingRoom {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (most_buffered, most_for_a_caller) =
            (settings.max_buffered / 4, settings.caller_concurrency);
        Self { most_buffered, most_for_a_caller, occupants: Mutex::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.occupants.lock().all.len()
    }

    /// The ticket of one that would have to go before `new` fits.
    fn in_the_way(&self, occupants: &Occupants, new: &Occupant) -> Option<u64> {
        let own = new.caller.as_ref().and_then(|caller| occupants.by_caller.get(caller));
        if let Some(own) = own.filter(|own| own.len() >= self.most_for_a_caller) {
            return own.first().copied();
        }
        let mut all = occupants.all.iter();
        let found = if occupants.footprint + new.footprint > MOST_FOOTPRINT {
            all.next()
        } else if new.buffered > 0 && occupants.buffered + new.buffered > self.most_buffered {
            all.find(|(_, occupant)| occupant.buffered > 0)
        } else {
            None
        };
        found.map(|(ticket, _)| *ticket)
    }

    /// In a full room, those who have waited longest are stopped if `may_displace`: their clients
    /// are the likeliest to have gone. Otherwise there is no ticket.
    fn enter(&self, new: Occupant, may_displace: bool) -> Option<u64> {
        let (ticket, mut occupants) = (next_id(), self.occupants.lock());
        let mut displaced = Vec::new();
        while let Some(oldest) = self.in_the_way(&occupants, &new) {
            displaced.extend(may_displace.then(|| occupants.remove(oldest))?);
        }
        occupants.add(ticket, new);
        drop(occupants);
        let displaced = displaced.iter().filter_map(|occupant| occupant.call.upgrade());
        displaced.for_each(|call| call.stop(Stop::Displaced));
        Some(ticket)
    }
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

    /// The handler's places and the server's, and the room to wait in.
    fn quarters(&self) -> (&Places, &Places, &WaitingRoom) {
        let runtime = &self.runtime;
        match self.attempt().and(self.entry.task()) {
            Some(policy) => (&policy.running, &runtime.tasks.running, &runtime.tasks.asking),
            None => (&self.entry.gate.running, &runtime.gate.running, &runtime.asking),
        }
    }

    fn step_aside(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let is_a_matter_here = self.entry.lane == Lane::Work && !self.runtime.isolation.is_worker();
        if !is_a_matter_here || state.aside.is_some() || state.is_concluded {
            return;
        }
        let is_isolated = self.entry.tool().is_some_and(|tool| tool.workers.is_some());
        let occupant = Occupant {
            call: Arc::downgrade(self),
            caller: self.caller().claims().map(|claims| claims.key.clone()),
            footprint: ACTOR + THREAD * state.threads + if is_isolated { PROCESS } else { 0 },
            buffered: self.charge.bytes() + state.reading.bytes(),
        };
        // A task was acknowledged, so it is never displaced.
        let is_a_task = self.attempt().is_some();
        let Some(ticket) = self.quarters().2.enter(occupant, !is_a_task) else { return };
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
        let is_due =
            |state: &super::call::CallState| state.aside.is_some() && state.open_questions == 0;
        if !is_due(&self.state.lock()) {
            return;
        }
        let (of_handler, of_server, _) = self.quarters();
        let handler = if self.entry.keeps_place { None } else { Some(of_handler.take().await) };
        let server = of_server.take().await;
        let mut state = self.state.lock();
        let Some(aside) = is_due(&state).then(|| state.aside.take()).flatten() else { return };
        (state.permit, state.server_permit) = (state.permit.take().or(handler), Some(server));
        if aside.had_callers_place {
            let again = self.runtime.quota_of(self.caller(), |quota| quota.place_in(Lane::Work));
            state.callers_permit = again.flatten();
        }
        self.leave_room(aside);
    }

    pub(super) fn leave_room(&self, aside: Aside) {
        self.runtime.pool.note_unstuck(aside.threads);
        self.quarters().2.occupants.lock().remove(aside.ticket);
    }
}

/// If the wait is given up, the call goes on from the room until it ends or is answered.
struct OpenQuestion<'a>(&'a Call);

impl<'a> OpenQuestion<'a> {
    fn new(call: &'a Arc<Call>) -> Self {
        call.state.lock().open_questions += 1;
        call.step_aside();
        Self(call)
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.state.lock().open_questions -= 1;
    }
}
