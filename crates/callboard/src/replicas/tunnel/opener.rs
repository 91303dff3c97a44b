//! The end of a tunnel that has the client.

use std::future::poll_fn;
use std::sync::Arc;

use callboard_protocol::RpcError;
use callboard_protocol::incoming::Message;
use callboard_store::StoreError;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{CHECK_EVERY, Errand, Passage, WINDOW};
use crate::questions::rounds::parked_call_is_gone;
use crate::replicas::Letter;
use crate::runtime::ending::Stop;
use crate::runtime::outbox::{Outbox, Span, Stoppable, Taken};
use crate::runtime::reply::Reply;
use crate::runtime::{Runtime, random_id};

/// Dropping it tells the holder that the client has gone.
pub(crate) struct Tunnel {
    runtime: Arc<Runtime>,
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
        runtime: &Arc<Runtime>,
        holder: String,
        errand: Errand,
    ) -> Result<Option<Self>, RpcError> {
        let (id, unread) = (random_id(), Outbox::new(Span::Stream));
        runtime.replicas.tunnels.opened.insert(id.clone(), unread.clone());
        let tunnel = Self { runtime: runtime.clone(), id, holder, unread, read: 0, reported: 0 };
        let opened =
            tunnel.send(Passage::Open { from: runtime.storage.member().into(), errand }).await;
        Ok(opened.map_err(|cause| runtime.store_failed(&cause))?.then_some(tunnel))
    }

    async fn send(&self, passage: Passage) -> Result<bool, StoreError> {
        self.runtime.mail(&self.holder, &Letter::Tunnel(self.id.clone(), passage)).await
    }

    /// Tells the holder how much has been read. Gives false if its lease has run out.
    async fn report(&mut self) -> bool {
        self.reported = self.read;
        self.send(Passage::Read(self.read)).await.unwrap_or(true)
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
        if self.runtime.replicas.tunnels.opened.remove(&self.id).is_some() {
            self.runtime.announce(|| Letter::Tunnel(self.id.clone(), Passage::HangUp));
        }
    }
}

/// Has the replica on which a call is parked take its answers.
pub(crate) fn forward(runtime: &Arc<Runtime>, holder: String, message: String, mut reply: Reply) {
    struct Left(Notify);
    impl Stoppable for Left {
        fn stop(&self, _: Stop) {
            self.0.notify_one();
        }
    }
    let (runtime, left) = (runtime.clone(), Arc::new(Left(Notify::new())));
    reply.allow_cancel(Arc::downgrade(&left) as _);
    let errand = Errand::Answer { message, caller: reply.exchange.caller.clone() };
    tokio::spawn(async move {
        let outbox = reply.exchange.outbox.clone();
        tokio::select! {
            () = left.0.notified() => reply.withhold(),
            response = pass_on(&runtime, holder, errand, &outbox) => match response {
                Ok((response, error)) => reply.pass_on(response, error),
                Err(error) => reply.error(&error),
            },
        }
    });
}

/// Gives the response, with its code if it is an error, after passing on what comes before it.
async fn pass_on(
    runtime: &Arc<Runtime>,
    holder: String,
    errand: Errand,
    outbox: &Outbox,
) -> Result<(Vec<u8>, Option<i32>), RpcError> {
    let mut tunnel =
        Tunnel::open(runtime, holder, errand).await?.ok_or_else(parked_call_is_gone)?;
    while let Some(lines) = tunnel.next(|| outbox.begin_stream()).await {
        for line in lines.lines() {
            let Ok(Message::Response(_, response)) = Message::parse(line) else {
                outbox.send_lossy(line.into());
                continue;
            };
            runtime.replicas.tunnels.opened.remove(&tunnel.id);
            let code = response.err().and_then(|error| error.member("code")?.get().parse().ok());
            return Ok((line.into(), code));
        }
    }
    Err(parked_call_is_gone())
}
