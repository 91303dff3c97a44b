//! The end of a tunnel that has the client.

use std::future::poll_fn;
use std::sync::Arc;

use callboard_protocol::incoming::Message;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{CHECK_EVERY, Letter, Packet, TunnelRequest, WINDOW};
use crate::outcome::{RpcResult, Stop, Stoppable};
use crate::primitives::random_id;
use crate::replicas::Replicas;
use crate::runtime::parked_call_is_gone;
use crate::session::{Outbox, OutboxKind, Reply, Taken};
use crate::storage::StoreResult;

/// Dropping it tells the holder that the client has gone.
pub(crate) struct Tunnel {
    replicas: Arc<Replicas>,
    id: String,
    holder: String,
    unread: Arc<Outbox>,
    /// The bytes that have been read, and how many of them the holder has been told of.
    read: u64,
    reported: u64,
}

impl Tunnel {
    /// Gives `None` if the holder is gone.
    pub(crate) async fn open(
        replicas: &Arc<Replicas>,
        holder: String,
        request: TunnelRequest,
    ) -> RpcResult<Option<Self>> {
        let storage = &replicas.mail.storage;
        let (id, unread) = (random_id(), Outbox::new(OutboxKind::Stream));
        replicas.tunnels.opened.insert(id.clone(), unread.clone());
        let tunnel = Self { replicas: replicas.clone(), id, holder, unread, read: 0, reported: 0 };
        let opened = tunnel.send(Packet::Open { from: storage.member().into(), request }).await;
        Ok(opened.map_err(|cause| storage.refuse(cause))?.then_some(tunnel))
    }

    async fn send(&self, packet: Packet) -> StoreResult<bool> {
        self.replicas.mail.send(&self.holder, &Letter::Tunnel(self.id.clone(), packet)).await
    }

    /// Tells the holder how much has been read. Gives false if its lease has run out.
    async fn report(&mut self) -> bool {
        self.reported = self.read;
        self.send(Packet::Read(self.read)).await.unwrap_or(true)
    }

    /// Gives `None` at the end, or once the holder has died. `on_silence` runs each second.
    pub(crate) async fn next(&mut self, on_silence: impl Fn()) -> Option<String> {
        if self.read - self.reported >= WINDOW / 2 && !self.unread.is_closed() {
            self.report().await;
        }
        // After an outage, the holder needs a moment to renew its lease.
        let mut misses = 0;
        while misses < 2 {
            if let Ok(taken) = timeout(CHECK_EVERY, poll_fn(|cx| self.unread.poll_take(cx))).await {
                let Taken::Lines(lines) = taken else { return None };
                self.read += lines.len() as u64;
                return String::from_utf8(lines).ok();
            }
            on_silence();
            misses = if self.report().await { 0 } else { misses + 1 };
        }
        None
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        if self.replicas.tunnels.opened.remove(&self.id).is_some() {
            self.replicas.broadcast(&Letter::Tunnel(self.id.clone(), Packet::HangUp), false);
        }
    }
}

/// Has the replica on which a call is parked take its answers.
pub(crate) fn forward(
    replicas: Arc<Replicas>,
    holder: String,
    message: String,
    mut reply: Box<Reply>,
) {
    struct Left(Notify);
    impl Stoppable for Left {
        fn stop(&self, _: Stop) {
            self.0.notify_one();
        }
    }
    let left = Arc::new(Left(Notify::new()));
    reply.allow_cancel(Arc::downgrade(&left) as _);
    let request = TunnelRequest::Answer { message, caller: reply.exchange.caller.clone() };
    tokio::spawn(async move {
        let outbox = reply.exchange.outbox.clone();
        tokio::select! {
            () = left.0.notified() => reply.withhold(),
            response = pass_on(&replicas, holder, request, &outbox) => match response {
                Ok((response, error)) => reply.send(response, error),
                Err(error) => reply.error(&error),
            },
        }
    });
}

/// Gives the response, with its code if it is an error, after passing on what comes before it.
async fn pass_on(
    replicas: &Arc<Replicas>,
    holder: String,
    request: TunnelRequest,
    outbox: &Outbox,
) -> RpcResult<(Vec<u8>, Option<i32>)> {
    let mut tunnel =
        Tunnel::open(replicas, holder, request).await?.ok_or_else(parked_call_is_gone)?;
    while let Some(lines) = tunnel.next(|| outbox.begin_stream()).await {
        for line in lines.lines() {
            let Ok(Message::Response(_, response)) = Message::parse(line) else {
                outbox.send_lossy(line.into());
                continue;
            };
            replicas.tunnels.opened.remove(&tunnel.id);
            let code = response.err().and_then(|error| error.member("code")?.get().parse().ok());
            return Ok((line.into(), code));
        }
    }
    Err(parked_call_is_gone())
}
