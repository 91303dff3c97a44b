//! One process of an upstream, which its Upstream actor starts again whenever it fails.

use std::sync::Arc;

use callboard::{Status, Supervised};

use super::Upstream;
use super::link::Link;
use super::process::Process;

/// Dropping this ends the process.
pub(super) struct Slot(Supervised<Arc<Link>>);

/// What a process's lists mean for those that every client sees.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lists {
    /// They are read at each start, and on each change.
    Define,
    /// They are read on each change.
    Amend,
    /// They are one caller's business.
    Private,
}

impl Slot {
    pub(super) fn open(upstream: &Arc<Upstream>, lists: Lists) -> Arc<Self> {
        let own = upstream.clone();
        let life = move |status| live(own.clone(), lists, status);
        Arc::new(Self(upstream.handle.supervise(&upstream.name, life)))
    }

    pub(super) fn current(&self) -> Option<Arc<Link>> {
        self.0.current().filter(|link| link.is_usable())
    }

    /// Waits through a start or a restart, but not for a server that cannot start.
    pub(super) async fn link(&self) -> Result<Arc<Link>, String> {
        self.0.failure().map_or(Ok(()), Err)?;
        self.0.link(|link| link.is_usable()).await
    }
}

async fn start(upstream: &Arc<Upstream>, lists: Lists) -> Result<Process, String> {
    let process = Process::start(upstream).await?;
    if lists != Lists::Private {
        process.link.watch_lists();
    }
    if lists == Lists::Define {
        upstream.mirror(&process.link).await?;
    }
    Ok(process)
}

/// Says why the process ended, or never started.
async fn live(upstream: Arc<Upstream>, lists: Lists, status: Status<Arc<Link>>) -> String {
    let mut process = match start(&upstream, lists).await {
        Ok(process) => process,
        Err(why) => return why,
    };
    let link = process.link.clone();
    {
        // Under the lock, so that no new subscription falls between the two steps.
        let watched = upstream.watched.lock();
        watched.keys().for_each(|uri| link.watch_resource(uri));
        status.up(link.clone());
    }
    let follow_lists = async {
        loop {
            link.inbox.lists_changed.notified().await;
            if lists != Lists::Private
                && let Err(why) = upstream.mirror(&link).await
            {
                tracing::warn!(server = upstream.name, "{why}");
            }
        }
    };
    let why = tokio::select! {
        why = process.failure(upstream.config.hang_timeout.map(|time| time.0)) => why,
        never = follow_lists => never,
    };
    process.end().await.unwrap_or(why)
}
