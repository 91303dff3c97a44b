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

use crate::caller::Caller;
use crate::primitives::Table;
use crate::session::Outbox;
use holder::Serving;
pub(crate) use holder::{Holder, Resume};
pub(crate) use opener::{Tunnel, forward};

/// How often a silent replica is checked on, which is also when a slow reply becomes a stream.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// The holder waits once this many bytes are unread. It is well within what is kept for resuming.
const WINDOW: u64 = 64 << 10;

/// With the tunnel's id. Its JSON passes between the releases of a rolling upgrade.
#[derive(Serialize, Deserialize)]
pub(super) enum Letter {
    Tunnel(String, Packet),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum TunnelRequest {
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
pub(crate) enum Packet {
    /// To the holder.
    Open {
        from: String,
        #[serde(rename = "errand")]
        request: TunnelRequest,
    },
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
    opened: Table<String, Arc<Outbox>>,
    served: Table<String, Serving>,
}

pub(super) fn receive(holder: &Arc<Holder>, Letter::Tunnel(id, packet): Letter) {
    let Tunnels { opened, served } = &holder.replicas.tunnels;
    match packet {
        Packet::Open { from, request } => holder.start(id, from, request),
        Packet::Read(total) => _ = served.get(&id).inspect(|serving| serving.note_read(total)),
        Packet::HangUp => _ = served.remove(&id).inspect(|(_, serving)| serving.task.abort()),
        Packet::Lines(mut lines) => match opened.get(&id) {
            // The outbox puts the last line's end back.
            Some(unread) => _ = lines.pop().map(|_| unread.send(lines.into())),
            // The first one was lost.
            None => holder.replicas.broadcast(&Letter::Tunnel(id.clone(), Packet::HangUp), false),
        },
        Packet::End => _ = opened.remove(&id).inspect(|(_, unread)| unread.finish()),
    }
}
