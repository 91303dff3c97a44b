//! A worker's line to its server.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use super::frames::{Report, line};
use crate::observer::{Event, Observer};
use crate::outcome::{Failure, HandlerError, HandlerResult, Pending, Stop};
use crate::primitives::next_id;
use crate::runtime::{Call, Demand, Notice, Output, Relay};
use crate::session::{News, Peers};

pub(crate) struct Uplink {
    /// Writes block, so that what a tool reports arrives even if it then spins or crashes.
    pipe: Mutex<File>,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Result<Value, Failure>>>>,
}

impl Uplink {
    pub(crate) fn new(mut pipe: File) -> Arc<Self> {
        // Ends any line that `main` left unfinished.
        let _ = pipe.write_all(b"\n");
        Arc::new(Self { pipe: Mutex::new(pipe), awaited: Mutex::default() })
    }

    pub(super) fn send(&self, report: &Report) {
        let line = line(report);
        let _ = self.pipe.lock().write_all(&line);
    }

    /// Does not wait on a write that is stuck.
    pub(super) fn send_last(&self, cause: String) {
        if let Some(mut pipe) = self.pipe.try_lock_for(Duration::from_millis(20)) {
            let _ = pipe.write_all(&line(&Report::Fatal(cause)));
        }
    }

    pub(super) fn answer(&self, number: u64, answer: Result<Value, Failure>) {
        self.awaited.lock().remove(&number).map(|waiting| waiting.send(answer));
    }

    pub(super) fn relay(self: &Arc<Self>) -> Arc<dyn Relay> {
        Arc::new(ForCall { uplink: self.clone(), is_over: AtomicBool::new(false) })
    }
}

/// The server keeps track of this process's groups, in case it dies.
impl Observer for Uplink {
    fn observe(&self, event: &Event<'_>) {
        if let Event::ProcessGroup(id, is_alive) = *event {
            self.send(&Report::Group(id, is_alive));
        }
    }
}

impl Peers for Uplink {
    fn announce(&self, news: News) {
        if let News::ResourceUpdated(uri) = news {
            self.send(&Report::ResourceUpdated(uri));
        }
    }
}

struct ForCall {
    uplink: Arc<Uplink>,
    /// A context that outlives its call must not speak to the next call's client.
    is_over: AtomicBool,
}

impl Relay for ForCall {
    fn tell(&self, notice: Notice) {
        if !self.is_over.load(Ordering::SeqCst) {
            self.uplink.send(&Report::Notice(notice));
        }
    }

    fn request(self: Arc<Self>, request: Demand) -> Pending<Value> {
        async move {
            let (number, (sender, answer)) = (next_id(), oneshot::channel());
            self.uplink.awaited.lock().insert(number, sender);
            self.uplink.send(&Report::Request(number, request));
            Ok(answer.await.map_err(|_| Stop::Cancelled)??)
        }
        .boxed()
    }

    fn conclude(self: Arc<Self>, call: &Call, result: HandlerResult<Output>) {
        self.is_over.store(true, Ordering::SeqCst);
        let result = result.map_err(HandlerError::into_failure).and_then(|output| match output {
            Output::Tool(result) => Ok(result),
            _ => Err(Failure::Internal("a worker serves only tools".into())),
        });
        let entry = call.entry.clone();
        tokio::spawn(async move {
            // The one permit is free once the call's threads have ended.
            drop(entry.gate.running.take().await);
            self.uplink.awaited.lock().clear();
            self.uplink.send(&Report::Done(result));
        });
    }
}
