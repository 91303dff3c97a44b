//! Telling clients of a task's changes without being asked.

use std::sync::{Arc, Weak};

use callboard_protocol::tasks::RELATED_TASK;
use callboard_protocol::{ObjectWriter, RequestId, Revision, RpcError, outgoing};
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::task::Task;
use super::watch::{Watch, Watcher};
use crate::replicas::Letter;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::caller::Caller;
use crate::runtime::listeners::SUBSCRIPTION_ID;
use crate::runtime::outbox::Outbox;
use crate::runtime::relay::Notice;
use crate::runtime::session::Session;

/// To the 2025-11-25 session that made the task.
pub(super) struct StatusPusher {
    session: Weak<Session>,
    runtime: Weak<Runtime>,
    task: String,
    progress_token: Option<RequestId>,
    last_progress: Mutex<f64>,
}

impl StatusPusher {
    pub(super) fn to_client_of(call: &Call, task: &str) -> Option<Arc<dyn Watcher>> {
        Some(Arc::new(Self {
            session: Arc::downgrade(call.legacy_session()?),
            runtime: Arc::downgrade(&call.runtime),
            task: task.into(),
            progress_token: call.state.lock().reply.as_ref()?.progress_token.clone(),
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
        let Some((session, runtime)) = self.session.upgrade().zip(self.runtime.upgrade()) else {
            return;
        };
        let write = |params: &mut ObjectWriter<'_>| task.write(Revision::LEGACY, params);
        let message = outgoing::notification("notifications/tasks/status", write);
        match session.stream() {
            Some(stream) => drop(stream.send_lossy(message)),
            None => runtime.announce(|| {
                Letter::ToClient(session.id, String::from_utf8_lossy(&message).into())
            }),
        }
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
#[derive(Default)]
pub(crate) struct Following {
    tasks: Vec<Arc<Task>>,
    watches: Vec<Watch>,
}

impl Following {
    /// The most that one stream may follow. Each costs a read of the store.
    const MOST: usize = 1000;

    /// Leaves out the ids that are not the caller's tasks.
    pub(crate) async fn find(
        runtime: &Runtime,
        ids: &[String],
        caller: &Caller,
    ) -> Result<Self, RpcError> {
        if ids.len() > Self::MOST {
            let message = format!("One stream may follow at most {} tasks", Self::MOST);
            return Err(RpcError::invalid_params(message));
        }
        let find = async |id: &String| match runtime.find_task(id, caller).await {
            Err(error) if error.code == RpcError::INVALID_PARAMS => Ok(None),
            found => found.map(Some),
        };
        let distinct: std::collections::BTreeSet<_> = ids.iter().collect();
        let found = try_join_all(distinct.into_iter().map(find)).await?;
        Ok(Self { tasks: found.into_iter().flatten().collect(), watches: Vec::new() })
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.tasks.iter().map(|task| task.stored.id.clone()).collect()
    }

    /// Sends each task as it stands, since it may have ended already, and then each change.
    pub(crate) fn start(&mut self, runtime: &Arc<Runtime>, outbox: &Arc<Outbox>, id: &RequestId) {
        let listener = Arc::new(Listener { outbox: outbox.clone(), id: id.clone() });
        for task in self.tasks.drain(..) {
            listener.changed(&task);
            self.watches.push(Watch::new(runtime, &task, listener.clone()));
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
