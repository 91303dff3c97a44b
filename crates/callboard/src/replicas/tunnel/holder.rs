//! The end of a tunnel that has the call or the stream.

use std::future::poll_fn;
use std::sync::Arc;

use callboard_protocol::incoming::Message;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::{CHECK_EVERY, Letter, Packet, TunnelRequest, WINDOW};
use crate::caller::Caller;
use crate::dispatch;
use crate::replicas::Replicas;
use crate::runtime::Runtime;
use crate::session::{Exchange, Outbox, OutboxKind, Session, Taken};
use crate::storage::persistently;

type Bytes = BoxStream<'static, Vec<u8>>;
/// Gives a session's events after the one with this id, if they are kept.
pub(crate) type Resume = Box<dyn Fn(&Arc<Session>, &str) -> Option<Bytes> + Send + Sync>;

pub(crate) struct Holder {
    pub(crate) replicas: Arc<Replicas>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) resume: Resume,
}

pub(super) struct Serving {
    pub(super) task: AbortHandle,
    read: watch::Sender<u64>,
}

impl Serving {
    pub(super) fn note_read(&self, total: u64) {
        self.read.send_modify(|known| *known = total.max(*known));
    }
}

impl Holder {
    pub(super) fn start(self: &Arc<Self>, id: String, opener: String, request: TunnelRequest) {
        let (read, has_read) = watch::channel(0);
        // Held over the spawn, so that the task cannot leave the registry before it is in it.
        let slot = self.replicas.tunnels.served.entry(id.clone());
        let task = tokio::spawn(self.clone().serve(id, opener, request, has_read)).abort_handle();
        slot.insert(Serving { task, read });
    }

    async fn serve(
        self: Arc<Self>,
        id: String,
        opener: String,
        request: TunnelRequest,
        mut read: watch::Receiver<u64>,
    ) {
        let Self { replicas, runtime, resume } = &*self;
        // So that a drain waits for the last of it to be sent.
        let _permit = runtime.admission.gate.running.try_take();
        let mut output = match request {
            TunnelRequest::Answer { message, caller } => answer(runtime, &message, caller),
            TunnelRequest::Resume { session, last_event_id } => {
                let events =
                    runtime.sessions.get(session).and_then(|it| resume(&it, &last_event_id));
                stream::iter(events).flatten().boxed()
            }
        };
        let mut sent = 0;
        loop {
            let room = read.wait_for(|read| sent < read + WINDOW);
            let has_room = timeout(CHECK_EVERY, room).await.is_ok();
            let packet = match has_room {
                true => output.next().await.map_or(Packet::End, |bytes| {
                    let lines = String::from_utf8_lossy(&bytes).into_owned();
                    sent += lines.len() as u64;
                    Packet::Lines(lines)
                }),
                false => Packet::Lines(String::new()),
            };
            let is_last = matches!(packet, Packet::End);
            let letter = Letter::Tunnel(id.clone(), packet);
            let mail = || replicas.mail.insist(&opener, &letter);
            if !persistently("a reply for another replica", mail).await {
                // If the opener has only stalled, this reaches it, and its client stops waiting.
                replicas.broadcast(&Letter::Tunnel(id.clone(), Packet::End), false);
                break;
            }
            if is_last {
                break;
            }
        }
        replicas.tunnels.served.remove(&id);
    }
}

fn answer(runtime: &Arc<Runtime>, message: &str, caller: Caller) -> Bytes {
    struct Reading(Arc<Outbox>);
    impl Drop for Reading {
        fn drop(&mut self) {
            self.0.abandon();
        }
    }
    let reading = Reading(Outbox::new(OutboxKind::Stream));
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
