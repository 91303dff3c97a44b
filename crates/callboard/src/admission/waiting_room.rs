//! The bounds on calls that wait for their client's answer, and who gives way past them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Weak;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::outcome::{Stop, Stoppable};
use crate::primitives::next_id;
use crate::settings::Settings;

/// What a room may take in actors, threads and processes.
const MOST_FOOTPRINT: usize = 256 << 20;

pub(crate) struct WaitingRoom {
    /// Told when a call has come in and given up its permits.
    pub(crate) entered: Notify,
    most_buffered: usize,
    most_for_a_caller: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_caller: HashMap<String, Share>,
    total: Weight,
}

#[derive(Default)]
struct Share {
    /// By ticket, so oldest first.
    occupants: BTreeMap<u64, Occupant>,
    total: Weight,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    pub(crate) footprint: usize,
    pub(crate) buffered: usize,
}

pub(crate) struct Occupant {
    pub(crate) call: Weak<dyn Stoppable>,
    pub(crate) weight: Weight,
    /// False for a task, which was acknowledged, and for a call whose wait is over.
    pub(crate) can_give_way: bool,
}

/// Who has to go before a newcomer fits.
enum InTheWay {
    NoOne,
    This(String, u64),
    /// Its caller holds the most, and has no other call that can go.
    Newcomer,
}

impl Weight {
    fn change(&mut self, by: Self, operation: fn(usize, usize) -> usize) {
        self.footprint = operation(self.footprint, by.footprint);
        self.buffered = operation(self.buffered, by.buffered);
    }
}

impl State {
    fn remove(&mut self, caller: &str, ticket: u64) -> Option<Occupant> {
        let share = self.by_caller.get_mut(caller)?;
        let gone = share.occupants.remove(&ticket)?;
        share.total.change(gone.weight, usize::saturating_sub);
        self.total.change(gone.weight, usize::saturating_sub);
        if share.occupants.is_empty() {
            self.by_caller.remove(caller);
        }
        Some(gone)
    }
}

impl WaitingRoom {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (most_buffered, most_for_a_caller) =
            (settings.max_buffered / 4, settings.caller_concurrency);
        Self { entered: Notify::new(), most_buffered, most_for_a_caller, state: Mutex::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.state.lock().by_caller.values().map(|share| share.occupants.len()).sum()
    }

    /// Gives a ticket, having stopped those in the way. With none, the newcomer has been stopped
    /// itself if it can give way. Anonymous callers are not `known`, and have no bound of their own.
    pub(crate) fn enter(&self, caller: &str, is_known: bool, new: Occupant) -> Option<u64> {
        let (mut state, mut displaced) = (self.state.lock(), Vec::new());
        let ticket = loop {
            match self.in_the_way(&state, caller, is_known, new.weight) {
                InTheWay::This(caller, ticket) => displaced.extend(state.remove(&caller, ticket)),
                InTheWay::Newcomer => {
                    displaced.extend(Some(new).filter(|new| new.can_give_way));
                    break None;
                }
                InTheWay::NoOne => {
                    state.total.change(new.weight, usize::saturating_add);
                    let (ticket, share) =
                        (next_id(), state.by_caller.entry(caller.into()).or_default());
                    share.total.change(new.weight, usize::saturating_add);
                    share.occupants.insert(ticket, new);
                    break Some(ticket);
                }
            }
        };
        drop(state);
        displaced.iter().filter_map(|it| it.call.upgrade()).for_each(|it| it.stop(Stop::Displaced));
        ticket
    }

    pub(crate) fn set_can_give_way(&self, caller: &str, ticket: u64, can_give_way: bool) {
        let mut state = self.state.lock();
        if let Some(it) =
            state.by_caller.get_mut(caller).and_then(|it| it.occupants.get_mut(&ticket))
        {
            it.can_give_way = can_give_way;
        }
    }

    pub(crate) fn leave(&self, caller: &str, ticket: u64) {
        self.state.lock().remove(caller, ticket);
    }

    fn in_the_way(&self, state: &State, caller: &str, is_known: bool, new: Weight) -> InTheWay {
        let own = state.by_caller.get(caller);
        let heaviest = |measure: fn(Weight) -> usize| {
            let with_new = own.map_or(0, |share| measure(share.total)) + measure(new);
            let most = state.by_caller.iter().max_by_key(|(_, share)| measure(share.total));
            most.filter(|(_, share)| measure(share.total) > with_new).map_or(caller, |(key, _)| key)
        };
        // One message may be larger than the room.
        let buffered = Some(state.total.buffered).filter(|&held| held > 0 && new.buffered > 0);
        let (loser, is_for_bytes) = if buffered
            .is_some_and(|it| it + new.buffered > self.most_buffered)
        {
            (heaviest(|weight| weight.buffered), true)
        } else if is_known && own.is_some_and(|own| own.occupants.len() >= self.most_for_a_caller) {
            (caller, false)
        } else if state.total.footprint + new.footprint > MOST_FOOTPRINT {
            (heaviest(|weight| weight.footprint), false)
        } else {
            return InTheWay::NoOne;
        };

        let occupants = state.by_caller.get(loser).into_iter().flat_map(|share| &share.occupants);
        let mut willing = occupants.filter(|(_, it)| it.can_give_way);
        // The oldest is the likeliest to have been abandoned.
        let found = match is_for_bytes {
            true => (willing.filter(|(_, it)| it.weight.buffered > 0))
                .min_by_key(|(_, it)| Reverse(it.weight.buffered)),
            false => willing.next(),
        };
        found.map_or(InTheWay::Newcomer, |(ticket, _)| InTheWay::This(loser.into(), *ticket))
    }
}
