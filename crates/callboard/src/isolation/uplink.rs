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

use super::frames::{self, Report};
use crate::HandlerError;
use crate::authoring::error::Failure;
use crate::runtime::call::Call;
use crate::runtime::ending::{Ending, Output, Stop};
use crate::runtime::entry::Pending;
use crate::runtime::next_id;
use crate::runtime::relay::{Notice, Relay, Request};

pub(crate) struct Uplink {
    /// Writes block, so that what a tool reports arrives even if it then spins or crashes.
    pipe: Mutex<File>,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Result<Value, Failure>>>>,
}

impl Uplink {
    pub(super) fn new(mut pipe: File) -> Arc<Self> {
        // Ends any line that `main` left unfinished.
        let _ = pipe.write_all(b"\n");
        Arc::new(Self { pipe: Mutex::new(pipe), awaited: Mutex::default() })
    }

    pub(super) fn send(&self, report: &Report) {
        let line = frames::line(report);
        let _ = self.pipe.lock().write_all(&line);
    }

    /// Does not wait on a write that is stuck.
    pub(super) fn send_last(&self, cause: String) {
        if let Some(mut pipe) = self.pipe.try_lock_for(Duration::from_millis(20)) {
            let _ = pipe.write_all(&frames::line(&Report::Fatal(cause)));
        }
    }

    pub(super) fn answer(&self, number: u64, answer: Result<Value, Failure>) {
        self.awaited.lock().remove(&number).map(|waiting| waiting.send(answer));
    }

    pub(super) fn relay(self: &Arc<Self>) -> Arc<dyn Relay> {
        Arc::new(ForCall { uplink: self.clone(), is_over: AtomicBool::new(false) })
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

    fn request(self: Arc<Self>, request: Request) -> Pending<Value> {
        async move {
            let (number, (sender, answer)) = (next_id(), oneshot::channel());
            self.uplink.awaited.lock().insert(number, sender);
            self.uplink.send(&Report::Request(number, request));
            Ok(answer.await.map_err(|_| Stop::Cancelled)??)
        }
        .boxed()
    }

    fn conclude(self: Arc<Self>, call: &Call, ending: Ending) {
        self.is_over.store(true, Ordering::SeqCst);
        let result = ending.map_err(HandlerError::into_failure).and_then(|output| match output {
            Output::Tool(result) => Ok(result),
            _ => Err(Failure::Internal("a worker serves only tools".into())),
        });
        let entry = call.entry.clone();
        tokio::spawn(async move {
            // The one place is free once the call's threads have ended.
            drop(entry.gate.running.take().await);
            self.uplink.awaited.lock().clear();
            self.uplink.send(&Report::Done(result));
        });
    }
}
