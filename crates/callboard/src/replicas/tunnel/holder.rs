//! The end of a tunnel that has the call or the stream.

use std::future::poll_fn;
use std::sync::Arc;

use callboard_protocol::incoming::Message;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::{CHECK_EVERY, Errand, Passage, WINDOW};
use crate::dispatch;
use crate::replicas::Letter;
use crate::runtime::Runtime;
use crate::runtime::caller::Caller;
use crate::runtime::outbox::{Outbox, Span, Taken};
use crate::runtime::reply::Exchange;
use crate::storage::persistently;

pub(super) struct Serving {
    task: AbortHandle,
    read: watch::Sender<u64>,
}

impl Serving {
    pub(super) fn note_read(&self, total: u64) {
        self.read.send_modify(|known| *known = total.max(*known));
    }

    pub(super) fn abort(&self) {
        self.task.abort();
    }
}

pub(super) fn start(runtime: &Arc<Runtime>, id: String, opener: String, errand: Errand) {
    let (read, has_read) = watch::channel(0);
    // Held over the spawn, so that the task cannot leave the registry before it is in it.
    let slot = runtime.replicas.tunnels.served.entry(id.clone());
    let task = tokio::spawn(serve(runtime.clone(), id, opener, errand, has_read)).abort_handle();
    slot.insert(Serving { task, read });
}

async fn serve(
    runtime: Arc<Runtime>,
    id: String,
    opener: String,
    errand: Errand,
    mut read: watch::Receiver<u64>,
) {
    // So that a drain waits for the last of it to be sent.
    let _place = runtime.gate.running.try_take();
    let mut output = match errand {
        Errand::Answer { message, caller } => answer(&runtime, &message, caller),
        Errand::Resume { session, last_event_id } => resume(&runtime, session, &last_event_id),
    };
    let mut sent = 0;
    loop {
        let room = read.wait_for(|read| sent < read + WINDOW);
        let has_room = timeout(CHECK_EVERY, room).await.is_ok();
        let passage = match has_room {
            true => output.next().await.map_or(Passage::End, |bytes| {
                let lines = String::from_utf8_lossy(&bytes).into_owned();
                sent += lines.len() as u64;
                Passage::Lines(lines)
            }),
            false => Passage::Lines(String::new()),
        };
        let is_last = matches!(passage, Passage::End);
        let letter = Letter::Tunnel(id.clone(), passage);
        let mail = || runtime.mail_patiently(&opener, &letter);
        if !persistently("a reply for another replica", mail).await {
            // If the opener has only stalled, this reaches it, and its client stops waiting.
            runtime.announce(|| Letter::Tunnel(id.clone(), Passage::End));
            break;
        }
        if is_last {
            break;
        }
    }
    runtime.replicas.tunnels.served.remove(&id);
}

fn resume(runtime: &Arc<Runtime>, session: u128, last_seen: &str) -> BoxStream<'static, Vec<u8>> {
    let events = |session| runtime.replays.resume(runtime, &session, last_seen).ok()?;
    stream::iter(runtime.sessions.get(session).and_then(events))
        .flat_map(|mut events| stream::poll_fn(move |cx| events.poll_next(cx)))
        .map(Vec::from)
        .boxed()
}

fn answer(runtime: &Arc<Runtime>, message: &str, caller: Caller) -> BoxStream<'static, Vec<u8>> {
    struct Reading(Arc<Outbox>);
    impl Drop for Reading {
        fn drop(&mut self) {
            self.0.abandon();
        }
    }
    let reading = Reading(Outbox::new(Span::Stream));
    match Message::parse(message) {
        Ok(message) => {
            dispatch::message(runtime, Exchange::new(reading.0.clone(), None, caller), message)
        }
        Err(_) => reading.0.finish(),
    }
    let next = |reading: Reading| async {
        match poll_fn(|cx| reading.0.poll_take(cx)).await {
            Taken::Lines(lines) => Some((lines, reading)),
            Taken::Release | Taken::End => None,
        }
    };
    stream::unfold(reading, next).boxed()
}
