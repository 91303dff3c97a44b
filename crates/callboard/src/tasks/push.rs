//! Telling clients of a task's changes without being asked.

use std::sync::{Arc, Weak};

use callboard_protocol::tasks::RELATED_TASK;
use callboard_protocol::{
    Capability, JsonObject, ObjectWriter, RequestId, Revision, RpcError, outgoing,
};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::ledger::Ledger;
use super::task::Task;
use super::watch::{Watch, Watcher};
use crate::caller::Caller;
use crate::outcome::RpcResult;
use crate::runtime::{Call, Feed, Notice};
use crate::session::{News, Outbox, SUBSCRIPTION_ID, Session};

/// To the 2025-11-25 session that made the task.
pub(super) struct StatusPusher {
    session: Weak<Session>,
    task: String,
    progress_token: Option<RequestId>,
    last_progress: Mutex<f64>,
}

impl StatusPusher {
    pub(super) fn to_client_of(call: &Call, task: &str) -> Option<Arc<dyn Watcher>> {
        Some(Arc::new(Self {
            session: Arc::downgrade(call.input.legacy_session()?),
            task: task.into(),
            progress_token: call.conversation.lock().reply.as_ref()?.progress_token.clone(),
            last_progress: Mutex::new(f64::NEG_INFINITY),
        }))
    }

    fn send(&self, method: &str, params: impl FnOnce(&mut ObjectWriter<'_>)) {
        if let Some(stream) = self.session.upgrade().and_then(|session| session.stream()) {
            stream.send_lossy(outgoing::notification(method, params));
        }
    }

    fn tag(&self, params: &mut ObjectWriter<'_>) {
        params
            .object("_meta", |meta| meta.object(RELATED_TASK, |it| it.value("taskId", &self.task)));
    }
}

impl Watcher for StatusPusher {
    fn changed(&self, task: &Arc<Task>) {
        if let Some(progress) = &task.status.progress {
            self.hear(&Notice::Progress(progress.clone()));
        }
        let Some(session) = self.session.upgrade() else { return };
        let write = |params: &mut ObjectWriter<'_>| task.write(Revision::LEGACY, params);
        let message = outgoing::notification("notifications/tasks/status", write);
        match session.stream() {
            Some(stream) => drop(stream.send_lossy(message)),
            None => session
                .sessions
                .announce(|| News::ToClient(session.id, String::from_utf8_lossy(&message).into())),
        }
    }

    fn is_optional(&self) -> bool {
        true
    }

    fn hear(&self, notice: &Notice) {
        let mut last = self.last_progress.lock();
        match (notice, &self.progress_token) {
            (Notice::Progress(progress), Some(token)) if progress.done > *last => {
                *last = progress.done;
                self.send(outgoing::PROGRESS, |params| {
                    progress.write(Revision::LEGACY, token, params);
                    self.tag(params);
                });
            }
            (Notice::Log(level, data), _)
                if self.session.upgrade().is_some_and(|session| *level >= session.log_level()) =>
            {
                self.send("notifications/message", |params| {
                    params.value("level", level);
                    params.value("data", data);
                    self.tag(params);
                });
            }
            _ => {}
        }
    }
}

/// The tasks that a `subscriptions/listen` follows.
pub(super) struct Following {
    ledger: Arc<Ledger>,
    tasks: Vec<Arc<Task>>,
    watches: Vec<Watch>,
}

impl Following {
    /// The most that one stream may follow. Each costs a read of the store.
    const MOST: usize = 1000;

    /// Leaves out the ids that are not the caller's tasks.
    pub(super) async fn find(
        ledger: Arc<Ledger>,
        ids: Value,
        is_declared: bool,
        caller: Caller,
    ) -> RpcResult<Box<dyn Feed>> {
        let malformed = |_| RpcError::invalid_params("`taskIds` must be a list of strings");
        let ids: Vec<String> = serde_json::from_value(ids).map_err(malformed)?;
        if !is_declared {
            return Err(RpcError::missing_capabilities(&[Capability::Tasks]));
        }
        if ids.len() > Self::MOST {
            let message = format!("One stream may follow at most {} tasks", Self::MOST);
            return Err(RpcError::invalid_params(message));
        }
        let find = async |id: &String| match ledger.find_task(id, &caller).await {
            Err(error) if error.code == RpcError::INVALID_PARAMS => Ok(None),
            found => found.map(Some),
        };
        let distinct: std::collections::BTreeSet<_> = ids.iter().collect();
        let found = try_join_all(distinct.into_iter().map(find)).await?;
        let tasks = found.into_iter().flatten().collect();
        Ok(Box::new(Self { ledger, tasks, watches: Vec::new() }))
    }
}

impl Feed for Following {
    fn acknowledge(&self, filter: &mut JsonObject) {
        filter.insert("taskIds".into(), self.tasks.iter().map(|it| &*it.stored.id).collect());
    }

    /// Sends each task as it stands, since it may have ended already, and then each change.
    fn start(&mut self, outbox: &Arc<Outbox>, id: &RequestId) {
        let listener = Arc::new(Listener { outbox: outbox.clone(), id: id.clone() });
        for task in self.tasks.drain(..) {
            listener.changed(&task);
            self.watches.push(Watch::new(&self.ledger, &task, listener.clone()));
        }
    }
}

struct Listener {
    outbox: Arc<Outbox>,
    id: RequestId,
}

impl Watcher for Listener {
    fn changed(&self, task: &Arc<Task>) {
        let message = outgoing::notification("notifications/tasks", |params| {
            task.write_in_full(Revision::MODERN, params);
            params.object("_meta", |meta| meta.value(SUBSCRIPTION_ID, &self.id));
        });
        // A slow reader may miss a step, but not the end.
        match task.is_over() {
            true => drop(self.outbox.send(message)),
            false => drop(self.outbox.send_lossy(message)),
        }
    }
}
