//! A place for one process, which is filled again whenever that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::Hosted;
use super::link::Link;
use super::process::Process;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A process that lived this long was not crashing in a loop.
const STEADY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone)]
enum State {
    Starting,
    Up(Arc<Link>),
    /// The last start failed, for this reason.
    Down(String),
}

/// Dropping this ends the process.
pub(super) struct Slot {
    state: watch::Receiver<State>,
    keeper: AbortHandle,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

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
    pub(super) fn open(hosted: &Arc<Hosted>, lists: Lists) -> Arc<Self> {
        let (report, state) = watch::channel(State::Starting);
        let (mut closing, keeping) = (hosted.closing.clone(), keep(hosted.clone(), lists, report));
        let keeper = tokio::spawn(async move {
            tokio::select! { _ = closing.changed() => {}, () = keeping => {} }
        });
        Arc::new(Self { state, keeper: keeper.abort_handle() })
    }

    pub(super) fn current(&self) -> Option<Arc<Link>> {
        match &*self.state.borrow() {
            State::Up(link) if !link.outbox.is_closed() => Some(link.clone()),
            _ => None,
        }
    }

    /// Waits through a start or a restart, but not for a server that cannot start.
    pub(super) async fn link(&self) -> Result<Arc<Link>, String> {
        let mut state = self.state.clone();
        loop {
            match &*state.borrow_and_update() {
                State::Up(link) if !link.outbox.is_closed() => return Ok(link.clone()),
                State::Down(why) => return Err(why.clone()),
                _ => {}
            }
            state.changed().await.map_err(|_| "it is no longer kept")?;
        }
    }
}

async fn keep(hosted: Arc<Hosted>, lists: Lists, report: watch::Sender<State>) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        let why = match start(&hosted, lists).await {
            Ok(process) => {
                let began = Instant::now();
                let why = serve(&hosted, lists, process, &report).await;
                if began.elapsed() > STEADY_AFTER {
                    backoff = FIRST_BACKOFF;
                }
                why
            }
            Err(why) => {
                report.send_replace(State::Down(why.clone()));
                why
            }
        };
        let pause = humantime::format_duration(backoff);
        tracing::warn!(server = hosted.name, "{why}; the next start is in {pause}");
        tokio::time::sleep(backoff).await;
        backoff = (backoff * 2).min(LONGEST_BACKOFF);
    }
}

async fn start(hosted: &Arc<Hosted>, lists: Lists) -> Result<Process, String> {
    let process = Process::start(hosted).await?;
    if lists != Lists::Private {
        process.link.watch_lists();
    }
    if lists == Lists::Define {
        hosted.mirror(&process.link).await?;
    }
    Ok(process)
}

async fn serve(
    hosted: &Arc<Hosted>,
    lists: Lists,
    mut process: Process,
    report: &watch::Sender<State>,
) -> String {
    let link = process.link.clone();
    {
        // Under the lock, so that no new subscription falls between the two steps.
        let watched = hosted.watched.lock();
        watched.keys().for_each(|uri| link.watch_resource(uri));
        report.send_replace(State::Up(link.clone()));
    }
    let follow_lists = async {
        loop {
            link.inbox.lists_changed.notified().await;
            if lists != Lists::Private
                && let Err(why) = hosted.mirror(&link).await
            {
                tracing::warn!(server = hosted.name, "{why}");
            }
        }
    };
    let why = tokio::select! {
        why = process.failure(hosted.config.hang_timeout.map(|time| time.0)) => why,
        never = follow_lists => never,
    };
    report.send_replace(State::Starting);
    process.end().await.unwrap_or(why)
}
