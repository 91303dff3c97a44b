//! Reading JSON from outside: at a bounded cost in memory, and without holding up other calls.

use bytesize::ByteSize;
use callboard_protocol::{RpcError, tree_size};
use serde::Deserialize;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::admission::Refusal;
use super::budget::{self, Charge};
use super::call::Call;
use super::{Runtime, watchdog};
use crate::{Context, HandlerError};

/// What a value may take once it is read, as a multiple of its JSON.
const MOST_GROWTH: usize = 8;

/// Reading this many bytes can take a millisecond, which is far more than changing threads does.
pub(crate) const LARGE: usize = 256 << 10;

/// Runs `read`. If that is about `bytes` of work or more, the event loop moves to another thread
/// meanwhile.
#[doc(hidden)]
pub fn unhurried<T>(bytes: usize, read: impl FnOnce() -> T) -> T {
    let has_threads =
        |event_loop: Handle| event_loop.runtime_flavor() == RuntimeFlavor::MultiThread;
    match bytes >= LARGE && Handle::try_current().is_ok_and(has_threads) {
        true => watchdog::unwatched(|| tokio::task::block_in_place(read)),
        false => read(),
    }
}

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

impl Runtime {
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
            if !self.holds_at_most(self.settings.max_buffered.saturating_mul(2)) {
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

impl Call {
    /// Charges the call, until it ends, for the most that it has had to read at once.
    pub(crate) fn make_room(&self, size: usize, cost: usize) -> Result<(), Unread> {
        if cost < budget::PAGE {
            return Ok(());
        }
        let mut charge = std::mem::take(&mut self.state.lock().reading);
        let made = self.runtime.make_room(&mut charge, size, cost);
        let mut state = self.state.lock();
        if charge.bytes() > state.reading.bytes() {
            state.reading = charge;
        }
        made
    }

    /// The outer error is a limit, and the inner one JSON that is no `T`.
    pub(crate) fn parse<'a, T: Deserialize<'a>>(
        &self,
        json: &'a str,
    ) -> Result<serde_json::Result<T>, Unread> {
        let cost = unhurried(json.len(), || tree_size(json));
        self.make_room(json.len(), cost)?;
        Ok(unhurried(json.len().max(cost / MOST_GROWTH), || serde_json::from_str(json)))
    }
}

impl Context {
    /// Reads JSON that came from outside, such as another server's reply, as a client's is read:
    /// within the limit on memory, and without holding up other calls.
    pub fn parse_json<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, HandlerError> {
        let failed = |unread| match unread {
            Unread::TooDense(why) => HandlerError::new(format!("a reply has {why}")),
            // Some of the work has been done, so the client is not told that it may retry.
            Unread::Refused(_) => HandlerError::new("the server has no room to read a reply"),
        };
        Ok(self.call.parse(json).map_err(failed)??)
    }
}
