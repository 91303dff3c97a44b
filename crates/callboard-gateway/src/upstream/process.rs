//! One life of an upstream's process: its start, its handshake, and noticing its end.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use callboard::Child;
use rmcp::service::ClientLifecycleMode;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::Upstream;
use super::handshake::{Handshake, either_era};
use super::inbox::Inbox;
use super::link::Link;
use super::outbox::Outbox;
use super::pipes::{self, LAST_WORDS};

/// Lets `npx` or `uvx` fetch a package.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const HANG_TIMEOUT: Duration = Duration::from_secs(10);
/// Many servers cannot answer a ping while a tool blocks. Most clients give up at this point.
const HANG_TIMEOUT_IN_A_CALL: Duration = Duration::from_secs(60);

/// Dropping this ends the process group and fails the calls that wait on it.
pub(super) struct Process {
    pub(super) link: Arc<Link>,
    child: Child,
    conversation: JoinHandle<&'static str>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.link.outbox.close();
    }
}

impl Process {
    pub(super) async fn start(upstream: &Upstream) -> Result<Self, String> {
        let limit = upstream.config.start_timeout.map_or(START_TIMEOUT, |time| time.0);
        let starting = async {
            if upstream.is_modern.get() != Some(&false) {
                match Self::connect(upstream, either_era()).await? {
                    // Some old servers die of a request that they do not know.
                    Err(_) if upstream.is_modern.get().is_none() => {}
                    outcome => return outcome,
                }
            }
            Self::connect(upstream, ClientLifecycleMode::Initialize).await?
        };
        let late = |_| format!("it did not answer in {}", humantime::format_duration(limit));
        let process = timeout(limit, starting).await.map_err(late)??;
        upstream.is_modern.get_or_init(|| process.link.is_modern);
        Ok(process)
    }

    /// The outer error is a program that cannot be run, and the inner one a failed handshake.
    async fn connect(
        upstream: &Upstream,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Result<Self, String>, String> {
        let mut command = upstream.program.command();
        command
            .args(&upstream.config.command.0[1..])
            .args(upstream.config.args.iter().map(|it| &it.0));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = (upstream.handle.spawn_worker(&mut command))
            .map_err(|error| format!("cannot run {:?}: {error}", upstream.program.path))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its streams are not pipes".into());
        };
        let outbox = Arc::<Outbox>::default();
        let inbox = Arc::new(Inbox::new(upstream, outbox.clone()));
        let (handshake, responses) = Handshake::new(outbox.clone());
        let log = tokio::spawn(pipes::log_lines(stderr, upstream.name.clone()));
        let conversation = tokio::spawn(pipes::converse(stdin, stdout, inbox.clone(), responses));

        let info = match handshake.run(lifecycle).await {
            Ok(info) => info,
            Err(why) => {
                let _ = timeout(LAST_WORDS, log).await;
                return Ok(Err(exit_of(&mut child).await.unwrap_or(why)));
            }
        };
        let revision = info["protocolVersion"].as_str().and_then(callboard::Revision::parse);
        let link = Arc::new(Link {
            outbox,
            inbox,
            is_modern: revision.is_some_and(|revision| revision.is_modern()),
            capabilities: info["capabilities"].clone(),
            instructions: info["instructions"].as_str().map(Into::into),
            watches: Default::default(),
            is_ending: false.into(),
        });
        let (server, pid) = (upstream.name.as_str(), child.id());
        tracing::info!(server, pid, revision = info["protocolVersion"].as_str(), "started");
        Ok(Ok(Self { link, child, conversation }))
    }

    /// Waits until the process is of no more use, and says why.
    pub(super) async fn failure(&mut self, hang_timeout: Option<Duration>) -> String {
        tokio::select! {
            _ = self.child.wait() => "it exited",
            why = &mut self.conversation => why.unwrap_or("its output cannot be read"),
            () = silence(&self.link, hang_timeout) => "it stopped answering",
        }
        .into()
    }

    /// Lets the answers that were already written through, and says how the process ended.
    pub(super) async fn end(mut self) -> Option<String> {
        self.link.is_ending.store(true, std::sync::atomic::Ordering::Relaxed);
        let exit = exit_of(&mut self.child).await;
        self.child.kill();
        if !self.conversation.is_finished() {
            let _ = timeout(LAST_WORDS, &mut self.conversation).await;
            self.conversation.abort();
        }
        exit
    }
}

async fn exit_of(child: &mut Child) -> Option<String> {
    let status = timeout(LAST_WORDS, child.wait()).await.ok()?.ok()?;
    Some(format!("it ended ({status})"))
}

/// Returns once a ping, and all else, has gone unanswered for too long.
async fn silence(link: &Link, limit: Option<Duration>) {
    let step = limit.unwrap_or(HANG_TIMEOUT) / 5;
    loop {
        sleep(step).await;
        if link.inbox.take_sign_of_life() {
            continue;
        }
        // A call that came after the ping is no excuse for not answering it.
        let (pinged, excuse) = (Instant::now(), link.inbox.oldest_call());
        let ping = link.ping();
        loop {
            sleep(step).await;
            if link.inbox.take_sign_of_life() {
                // Or pings would pile up for a process that talks but does not read.
                link.outbox.withdraw(ping);
                break;
            }
            let is_busy = excuse.is_some() && link.inbox.oldest_call().is_some();
            let usual = if is_busy { HANG_TIMEOUT_IN_A_CALL } else { HANG_TIMEOUT };
            if pinged.elapsed() >= limit.unwrap_or(usual) {
                return;
            }
        }
    }
}
