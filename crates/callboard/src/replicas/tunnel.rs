//! Serving a request through the replica that holds what it is about: a parked call, or a stream
//! to resume.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::RpcError;
use callboard_protocol::incoming::Message;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::Letter;
use crate::dispatch;
use crate::questions::rounds::parked_call_is_gone;
use crate::runtime::budget::Charge;
use crate::runtime::caller::Caller;
use crate::runtime::ending::Stop;
use crate::runtime::outbox::{Outbox, Span, Stoppable, Taken};
use crate::runtime::reply::{Exchange, Reply};
use crate::runtime::{Registry, Runtime, random_id};
use crate::storage::persistently;

/// How often a silent replica is checked on, which is also when a slow reply becomes a stream.
const CHECK_EVERY: Duration = Duration::from_secs(1);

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
    Open {
        from: String,
        errand: Errand,
    },
    /// What the holder has for the client. `None` is the end.
    Back(Option<String>),
    /// Does nothing, but shows whether the holder's lease is live.
    Probe,
    HangUp,
}

#[derive(Default)]
pub(super) struct Tunnels {
    opened: Registry<String, mpsc::UnboundedSender<(String, Charge)>>,
    served: Registry<String, AbortHandle>,
}

/// The end that has the client. Dropping it tells the holder that the client has gone.
pub(crate) struct Tunnel {
    runtime: Arc<Runtime>,
    id: String,
    holder: String,
    back: mpsc::UnboundedReceiver<(String, Charge)>,
}

impl Tunnel {
    /// Gives `None` if the holder is gone.
    pub(crate) async fn open(
        runtime: &Arc<Runtime>,
        holder: String,
        errand: Errand,
    ) -> Result<Option<Self>, RpcError> {
        let (id, (sender, back)) = (random_id(), mpsc::unbounded_channel());
        runtime.replicas.tunnels.opened.insert(id.clone(), sender);
        let tunnel = Self { runtime: runtime.clone(), id, holder, back };
        let opened =
            tunnel.send(Passage::Open { from: runtime.storage.member().into(), errand }).await;
        Ok(opened.map_err(|cause| runtime.store_failed(&cause))?.then_some(tunnel))
    }

    async fn send(&self, passage: Passage) -> Result<bool, callboard_store::StoreError> {
        self.runtime.mail(&self.holder, &Letter::Tunnel(self.id.clone(), passage)).await
    }

    /// Gives `None` at the end, or once the holder has died. `on_silence` runs each second.
    pub(crate) async fn next(&mut self, on_silence: impl Fn()) -> Option<String> {
        // After an outage, the holder needs a moment to renew its lease.
        let mut misses = 0;
        while misses < 2 {
            if let Ok(next) = timeout(CHECK_EVERY, self.back.recv()).await {
                return next.map(|(text, _)| text);
            }
            on_silence();
            misses =
                if matches!(self.send(Passage::Probe).await, Ok(false)) { misses + 1 } else { 0 };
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

pub(super) fn take(runtime: &Arc<Runtime>, id: String, passage: Passage) {
    let tunnels = &runtime.replicas.tunnels;
    match passage {
        Passage::Open { from, errand } => {
            let slot = tunnels.served.entry(id.clone());
            slot.insert(tokio::spawn(serve(runtime.clone(), id, from, errand)).abort_handle());
        }
        Passage::Back(Some(text)) => {
            let charge = Charge::of(text.len());
            tunnels.opened.get(&id).inspect(|back| drop(back.send((text, charge))));
        }
        Passage::Back(None) => drop(tunnels.opened.remove(&id)),
        Passage::Probe => {}
        Passage::HangUp => tunnels.served.remove(&id).iter().for_each(|(_, task)| task.abort()),
    }
}

async fn serve(runtime: Arc<Runtime>, id: String, to: String, errand: Errand) {
    // So that a drain waits for the last of it to be sent.
    let _place = runtime.gate.running.try_take();
    let mut output = match errand {
        Errand::Answer { message, caller } => answer(&runtime, &message, caller),
        Errand::Resume { session, last_event_id } => {
            let resume =
                |session| runtime.replays.resume(&runtime, &session, &last_event_id).ok()?;
            stream::iter(runtime.sessions.get(session).and_then(resume))
                .flat_map(|mut events| stream::poll_fn(move |cx| events.poll_next(cx)))
                .map(Vec::from)
                .boxed()
        }
    };
    loop {
        let text = output.next().await.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let is_last = text.is_none();
        let letter = Letter::Tunnel(id.clone(), Passage::Back(text));
        if !persistently("a reply for another replica", || runtime.mail(&to, &letter)).await
            || is_last
        {
            break;
        }
    }
    runtime.replicas.tunnels.served.remove(&id);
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
