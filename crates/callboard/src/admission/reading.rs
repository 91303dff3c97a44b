//! Reading JSON from outside: at a bounded cost in memory, and without holding up other calls.

use bytesize::ByteSize;
use callboard_protocol::{RpcError, tree_size};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{Admission, Charge, budget};
use crate::outcome::Refusal;
use crate::supervision::offload;

/// What a value may take once it is read, as a multiple of its JSON.
const MOST_GROWTH: usize = 8;

/// Why some JSON was not read.
pub(crate) enum Unread {
    /// It never will be, for this reason.
    TooDense(String),
    Refused(RpcError),
}

impl Unread {
    /// `what` names the JSON, as a sentence would begin.
    pub(crate) fn about(self, what: &str) -> RpcError {
        match self {
            Self::TooDense(why) => RpcError::invalid_params(format!("{what} has {why}")),
            Self::Refused(error) => error,
        }
    }
}

impl Admission {
    /// Makes room for `cost` bytes, which `size` bytes of JSON will take once they are read.
    /// `charge` grows to that, unless it already covers it.
    fn make_room(&self, charge: &mut Charge, size: usize, cost: usize) -> Result<(), Unread> {
        let limit = self.settings.max_message.max(size.saturating_mul(MOST_GROWTH));
        if cost > limit {
            let [cost, limit] = [cost, limit].map(|bytes| ByteSize(bytes as u64));
            return Err(Unread::TooDense(format!(
                "too many values: they would take {cost} of memory, and the limit is {limit} \
                 ({MOST_GROWTH} times their JSON, or --max-message if that is more)"
            )));
        }
        // The message is charged for already.
        let (had, cost) = (charge.bytes(), cost.saturating_sub(size));
        if cost >= had + budget::PAGE {
            charge.resize(cost);
            if !self.may_overrun_by(0) {
                charge.resize(had);
                return Err(Unread::Refused(self.refuse(Refusal::Memory)));
            }
        }
        Ok(())
    }

    /// Makes room for some JSON as a tree.
    pub(crate) fn room_for_tree(&self, json: &str) -> Result<Charge, Unread> {
        let mut charge = Charge::default();
        self.make_room(&mut charge, json.len(), tree_size(json)).map(|()| charge)
    }
}

/// What one call's arguments and answers have been read into: the most that it has needed at once.
#[derive(Default)]
pub(crate) struct Meter(Mutex<Charge>);

impl Meter {
    pub(crate) fn make_room(&self, at: &Admission, size: usize, cost: usize) -> Result<(), Unread> {
        if cost < budget::PAGE { Ok(()) } else { at.make_room(&mut self.0.lock(), size, cost) }
    }

    /// The outer error is a limit, and the inner one JSON that is no `T`.
    pub(crate) fn parse<'a, T: Deserialize<'a>>(
        &self,
        admission: &Admission,
        json: &'a str,
    ) -> Result<serde_json::Result<T>, Unread> {
        let cost = offload(json.len(), || tree_size(json));
        self.make_room(admission, json.len(), cost)?;
        Ok(offload(json.len().max(cost / MOST_GROWTH), || serde_json::from_str(json)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().bytes()
    }

    pub(crate) fn clear(&self) {
        self.0.lock().resize(0);
    }
}
