//! A call that waits for a task, and passes on its progress, logs and questions.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callboard_protocol::tasks::RELATED_TASK;
use futures_util::StreamExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use tokio::sync::watch;

use super::answers::Answers;
use super::ledger::Ledger;
use super::task::Task;
use super::watch::{Watch, Watcher};
use crate::outcome::{Failure, HandlerError, HandlerResult, RpcResult};
use crate::runtime::{Body, Call, Notice, Origin, RawQuestion, ask_raw};
use crate::storage::persistently;
use crate::supervision::Phase;

pub(super) struct Waiter {
    latest: watch::Receiver<Arc<Task>>,
    pub(super) watch: Watch,
}

struct Forward {
    call: Weak<Call>,
    latest: watch::Sender<Arc<Task>>,
}

impl Watcher for Forward {
    fn changed(&self, task: &Arc<Task>) {
        if let Some(progress) = &task.status.progress {
            self.hear(&Notice::Progress(progress.clone()));
        }
        self.latest.send_replace(task.clone());
    }

    fn hear(&self, notice: &Notice) {
        self.call.upgrade().inspect(|call| call.tell(notice.clone()));
    }
}

impl Waiter {
    pub(super) fn new(ledger: &Arc<Ledger>, call: &Arc<Call>, task: &Arc<Task>) -> Self {
        let (sender, latest) = watch::channel(task.clone());
        let forward = Arc::new(Forward { call: Arc::downgrade(call), latest: sender });
        Self { latest, watch: Watch::new(ledger, task, forward) }
    }

    /// For a task of the call's own caller.
    pub(super) async fn find(ledger: &Arc<Ledger>, call: &Arc<Call>, id: &str) -> RpcResult<Self> {
        let task = ledger.find_task(id, &call.input.caller).await?;
        let waiter = Self::new(ledger, call, &task);
        // It may have changed between that read and the start of the watch.
        if !task.is_over() {
            let again =
                ledger.read(&task.stored.id).await.map_err(|it| ledger.storage.refuse(it))?;
            again.map(|stored| ledger.watchers.publish(stored.into()));
        }
        Ok(waiter)
    }

    /// Gives the task when it is over, or as it stands when `patience` runs out or when a server
    /// that is stopping will not see it end, or when the caller's token lapses.
    /// An open question holds the call past `patience`.
    pub(super) async fn wait(
        mut self,
        call: &Arc<Call>,
        patience: Duration,
    ) -> HandlerResult<Arc<Task>> {
        let (runtime, ledger) = (&call.runtime, &self.watch.ledger);
        let mut time_up = std::pin::pin!(tokio::time::sleep(patience));
        let mut leaving = std::pin::pin!(async {
            runtime.lifecycle.reaches(Phase::Draining).await;
            // Another replica may yet finish it while this one drains.
            if ledger.storage.is_shared() {
                tokio::time::sleep(runtime.settings.drain_timeout.mul_f32(0.8)).await;
            }
        });
        let mut must_leave = false;
        let (mut asking, mut asked) =
            (FuturesUnordered::new(), HashMap::<String, AbortHandle>::new());
        loop {
            // Looked at first, since a run says how it ended before it leaves.
            let runs_here = ledger.attempts.contains_key(&self.latest.borrow().stored.id);
            let task = self.latest.borrow_and_update().clone();
            let is_here = runs_here && task.stored.owner.is_some();
            if task.is_over() || must_leave && !is_here {
                return Ok(task);
            }
            let questions = &task.status.questions;
            asked.extract_if(|key, _| !questions.contains_key(key)).for_each(|(_, it)| it.abort());
            for (key, question) in questions {
                asked.entry(key.clone()).or_insert_with(|| {
                    let keyed = (key.clone(), question.clone());
                    let (relay, handle) = abortable(pass_on(ledger, call, task.clone(), keyed));
                    asking.push(relay);
                    handle
                });
            }
            let changed = async {
                // The last change comes with the end of the watch, and is seen first.
                if self.latest.changed().await.is_err() {
                    pending::<()>().await;
                }
            };
            tokio::select! {
                biased;
                stop = call.stopped() => return Err(stop.into()),
                () = call.signals.lapsed.reaches(1) => return Ok(task),
                () = changed => {}
                Some(answered) = asking.next() => answered.unwrap_or(Ok(()))?,
                () = &mut leaving, if !must_leave => must_leave = true,
                () = &mut time_up, if asking.is_empty() => return Ok(task),
            }
        }
    }
}

async fn pass_on(
    ledger: &Arc<Ledger>,
    call: &Arc<Call>,
    task: Arc<Task>,
    (key, mut question): (String, RawQuestion),
) -> HandlerResult<()> {
    if matches!(call.entry.body, Body::Methods) {
        question.set_meta(RELATED_TASK, json!({ "taskId": task.stored.id }));
    }
    call.input.check_capabilities(&[question.needs()?])?;
    let answer =
        match ask_raw(call, question, Origin::Body).await.map_err(HandlerError::into_failure) {
            Ok(answer) => Ok(answer),
            Err(Failure::Message(refusal)) => Err(refusal),
            // This call is over, but the question stands for the next one that waits.
            Err(other) => return Err(other.into()),
        };
    // The client will not send it again, so it outlasts this call and an outage.
    let (ledger, answers) = (ledger.clone(), Answers::from([(key, answer)]));
    let store = async move {
        persistently("an answer", || ledger.answer_task(&task, answers.clone())).await
    };
    Ok(tokio::spawn(store).await?)
}
