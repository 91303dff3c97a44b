//! Stopping without dropping work.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::wiring::Wired;
use super::{RunningServer, ServeError};
use crate::observer::ActorKind;
use crate::outcome::{Stop, Stoppable};
use crate::runtime::{Call, Runtime};
use crate::supervision::Phase;
use crate::transport::LINGER;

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
        let runtime = self.wired.runtime.clone();
        let Runtime { settings, lifecycle, processes, supervisor, .. } = &*runtime;
        if !lifecycle.has_reached(Phase::Ready) {
            // Requests that wait for a lifespan must not now find it missing.
            lifecycle.enter(Phase::Closed);
        }
        lifecycle.enter(Phase::Leaving);
        let mut patience = settings.drain_timeout;
        if !lifecycle.has_reached(Phase::Closed) {
            let drain = async {
                sleep(settings.shutdown_delay).await;
                let began = Instant::now();
                let _ = timeout(settings.drain_timeout, self.drain()).await;
                settings.drain_timeout.saturating_sub(began.elapsed())
            };
            patience = tokio::select! { left = drain => left, () = hurry => Duration::ZERO };
        }

        lifecycle.enter(Phase::Closed);
        stop_calls(&runtime);
        let grace = settings.cancel_grace.saturating_add(LAST_WRITES / 2);
        let _ = timeout(grace, self.until_drained(|| {})).await;
        if let Some(stdio) = self.stdio.take() {
            stdio.close(patience.max(LAST_WRITES)).await;
        }
        runtime.extensions.all().for_each(|extension| extension.close());

        // The state goes before the processes, since it may hold some. Inner servers go first.
        let (mounted, supervisor) = (std::mem::take(self.mounted.get_mut()), supervisor.clone());
        let cleaning = tokio::spawn(async move {
            supervisor.stop_all(&[ActorKind::Background, ActorKind::Upstream]).await;
            for mounted in mounted.into_iter().rev() {
                mounted.clean_up().await;
            }
        });
        if timeout(CLEAN_UP, cleaning).await.is_err() {
            tracing::warn!("gave up waiting for the state to be cleaned up");
        }
        processes.dismiss_all();
        let children_gone = async {
            while processes.len() > 0 {
                sleep(LOOK_EVERY).await;
            }
        };
        let leaving = timeout(LAST_WRITES, self.wired.storage.leave());
        let _ = tokio::join!(timeout(settings.cancel_grace, children_gone), leaving);
        lifecycle.failure().map_or(Ok(()), |reason| Err(ServeError::Failed(reason.into())))
    }

    async fn drain(&self) {
        let Wired { runtime, storage, .. } = &self.wired;
        runtime.lifecycle.enter(Phase::Draining);
        runtime.sessions.close_streams();
        if self.stdio.as_ref().is_some_and(|stdio| stdio.is_reading()) {
            sleep(LINGER).await;
        }
        let began = Instant::now();
        let is_asking =
            |it: &&Arc<Call>| it.input.relayed.is_none() && it.holdings.lock().open_questions > 0;
        self.until_drained(|| {
            // With the listener closed or the input ended, only a replica can pass on an answer.
            if began.elapsed() > LINGER && !storage.is_shared() {
                runtime
                    .calls
                    .all()
                    .iter()
                    .filter(is_asking)
                    .for_each(|it| it.stop(Stop::ShuttingDown));
            }
        })
        .await;
    }

    async fn until_drained(&self, meanwhile: impl Fn()) {
        let runtime = &self.wired.runtime;
        while !(runtime.admission.has_no_calls()
            && runtime.extensions.all().all(|extension| extension.is_idle())
            && self.http.as_ref().is_none_or(|(_, it)| it.is_drained()))
        {
            meanwhile();
            sleep(LOOK_EVERY).await;
        }
    }
}

pub(super) fn stop_calls(runtime: &Runtime) {
    runtime.sessions.close_streams();
    runtime.calls.all().iter().for_each(|call| call.stop(Stop::ShuttingDown));
}
