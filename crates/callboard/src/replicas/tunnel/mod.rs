//! Serving a request through the replica that holds what it is about: a parked call, or a stream
//! to resume.
//!
//! The [`holder`] sends no more than a window ahead of what the [`opener`] has taken. So the backlog
//! of a slow reader gathers in an outbox at one end, under the same limits as a local reader's.

mod holder;
mod opener;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Letter;
use crate::runtime::caller::Caller;
use crate::runtime::outbox::Outbox;
use crate::runtime::{Registry, Runtime};
pub(crate) use opener::{Tunnel, forward};

/// How often a silent replica is checked on, which is also when a slow reply becomes a stream.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// The holder waits once this many bytes are unread. It is well within what is kept for resuming.
const WINDOW: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    /// A request with the answers that a parked call waits for.
    Answer {
        message: String,
        caller: Caller,
    },
    Resume {
        session: u128,
        last_event_id: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Passage {
    /// To the holder.
    Open { from: String, errand: Errand },
    /// To the holder: how many bytes have been read in all. A later one makes up for a lost one.
    Read(u64),
    /// To the holder: the client has gone.
    HangUp,
    /// To the opener: whole lines for the client, or none, to see that the opener is still there.
    Lines(String),
    /// To the opener: there is no more.
    End,
}

#[derive(Default)]
pub(super) struct Tunnels {
    opened: Registry<String, Arc<Outbox>>,
    served: Registry<String, holder::Serving>,
}

pub(super) fn receive(runtime: &Arc<Runtime>, id: String, passage: Passage) {
    let Tunnels { opened, served } = &runtime.replicas.tunnels;
    match passage {
        Passage::Open { from, errand } => holder::start(runtime, id, from, errand),
        Passage::Read(total) => _ = served.get(&id).inspect(|serving| serving.note_read(total)),
        Passage::HangUp => _ = served.remove(&id).inspect(|(_, serving)| serving.abort()),
        Passage::Lines(mut lines) => match opened.get(&id) {
            // The outbox puts the last line's end back.
            Some(unread) => _ = lines.pop().map(|_| unread.send(lines.into())),
            // The first one was lost.
            None => runtime.announce(|| Letter::Tunnel(id.clone(), Passage::HangUp)),
        },
        Passage::End => _ = opened.remove(&id).inspect(|(_, unread)| unread.finish()),
    }
}
