//! Stopping without dropping work.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::ServeError;
use super::running::RunningServer;
use crate::runtime::ending::Stop;
use crate::runtime::outbox::Stoppable;
use crate::runtime::{Phase, Runtime};

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// For the last errors to reach their clients.
const LAST_WRITES: Duration = Duration::from_secs(1);
/// With the default drain and grace, this fits in the 30 s that Kubernetes allows.
const CLEAN_UP: Duration = Duration::from_secs(3);

impl RunningServer {
    /// Fails readiness, waits out [`shutdown_delay`](crate::Server::shutdown_delay), stops
    /// accepting, lets calls finish until [`drain_timeout`](crate::Server::drain_timeout),
    /// answers the rest with an error, and cleans up the state.
    pub async fn shutdown(self) -> Result<(), ServeError> {
        self.shut_down_until(pending()).await
    }

    /// `hurry` cuts the delay and the drain short.
    pub(super) async fn shut_down_until(
        mut self,
        hurry: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        let (runtime, settings) = (self.runtime.clone(), self.runtime.settings.clone());
        if !runtime.has_reached(Phase::Ready) {
            // Requests that wait for a lifespan must not now find it missing.
            runtime.enter(Phase::Closed);
        }
        runtime.enter(Phase::Leaving);
        let mut patience = settings.drain_timeout;
        if !runtime.has_reached(Phase::Closed) {
            let drain = async {
                sleep(settings.shutdown_delay).await;
                let began = Instant::now();
                let _ = timeout(settings.drain_timeout, self.drain()).await;
                settings.drain_timeout.saturating_sub(began.elapsed())
            };
            patience = tokio::select! { left = drain => left, () = hurry => Duration::ZERO };
        }

        runtime.enter(Phase::Closed);
        runtime.close_streams();
        runtime.waiting_calls().iter().for_each(|call| call.stop(Stop::ShuttingDown));
        let _ = timeout(
            settings.cancel_grace.saturating_add(LAST_WRITES / 2),
            self.until_drained(|| {}),
        )
        .await;
        if let Some(stdio) = self.stdio.take() {
            stdio.close(patience.max(LAST_WRITES)).await;
        }
        self.background.abort_all();
        runtime.catalog.workers().iter().for_each(|workers| workers.dismiss());
        // The state goes first, since it may hold Workers.
        self.clean_up().await;
        runtime.dismiss_groups();
        let children_gone = async {
            while !runtime.groups.is_empty() {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::join!(
            timeout(settings.cancel_grace, children_gone),
            timeout(LAST_WRITES, runtime.storage.close()),
        );
        runtime.tear_down();
        runtime.failure().map_or(Ok(()), |reason| Err(ServeError::Failed(reason.into())))
    }

    async fn drain(&self) {
        self.runtime.enter(Phase::Draining);
        self.runtime.close_streams();
        if self.stdio.as_ref().is_some_and(|stdio| stdio.is_reading()) {
            sleep(crate::transport::LINGER).await;
        }
        let began = Instant::now();
        self.until_drained(|| {
            // With the listener closed or the input ended, only a replica can pass on an answer.
            if began.elapsed() > crate::transport::LINGER && !self.runtime.storage.is_shared() {
                let calls = self.runtime.waiting_calls();
                calls
                    .iter()
                    .filter(|call| call.awaits_client())
                    .for_each(|call| call.stop(Stop::ShuttingDown));
            }
        })
        .await;
    }

    async fn until_drained(&self, meanwhile: impl Fn()) {
        while !(self.runtime.has_no_calls()
            && self.runtime.tasks.is_idle()
            && !self.runtime.has_unsent_mail()
            && self.http.as_ref().is_none_or(|(_, it)| it.is_drained()))
        {
            meanwhile();
            sleep(LOOK_EVERY).await;
        }
    }

    /// Runs the hooks and drops the state, inner servers first, and gives up on what hangs.
    async fn clean_up(&mut self) {
        let parts: Vec<_> = self.parts.drain(..).rev().collect();
        let background = std::mem::take(&mut self.background);
        let cleaning = tokio::spawn(async move {
            let mut background = background;
            background.shutdown().await;
            for part in parts {
                for hook in part.stages.into_inner().on_shutdown.into_iter().rev() {
                    let _ = tokio::spawn(hook(part.handle.clone())).await;
                }
                let _ = tokio::task::spawn_blocking(move || part.handle.scope.clear()).await;
            }
        });
        if timeout(CLEAN_UP, cleaning).await.is_err() {
            tracing::warn!("gave up waiting for the state to be cleaned up");
        }
    }
}

impl Runtime {
    /// Ends the streams that only wait for changes.
    fn close_streams(&self) {
        let listens: Vec<_> = self.listeners.requests.iter().map(|listen| listen.clone()).collect();
        listens.iter().for_each(|listen| listen.stop(Stop::ShuttingDown));
        // A session with an open stream is awake.
        let awake: Vec<_> = self.sessions.awake.iter().map(|session| session.clone()).collect();
        awake.iter().for_each(|session| session.close_streams());
    }

    /// Kills the tree, and empties the registries whose entries point back at the runtime.
    pub(super) fn tear_down(&self) {
        self.close_streams();
        self.waiting_calls().iter().for_each(|call| call.stop(Stop::ShuttingDown));
        self.kill_router();
        self.kill_groups();
        self.sessions
            .all()
            .iter()
            .for_each(|session| self.end_session(session, Stop::ShuttingDown));
        self.sessions.awake.clear();
        self.replays.clear();
        self.absences.clear();
    }
}
