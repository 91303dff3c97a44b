//! A child process as its user holds it.

use std::io;
use std::process::{self, ExitStatus};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use crate::outcome::{HandlerError, HandlerResult};

/// A process from [`Context::spawn`](crate::Context::spawn) or
/// [`ServerHandle::spawn_worker`](crate::ServerHandle::spawn_worker).
///
/// Holding it does not keep it alive past its server. At shutdown, once the state has been cleaned
/// up, its group gets SIGTERM, and SIGKILL after the [`cancel_grace`](crate::Server::cancel_grace).
///
/// ```
/// # #[cfg(unix)]
/// # callboard::tokio::runtime::Runtime::new()?.block_on(async {
/// use std::process::Stdio;
/// use std::time::Duration;
///
/// use callboard::prelude::*;
/// use callboard::tokio::io::AsyncReadExt;
///
/// let server = Server::new("patient").cancel_grace(Duration::from_secs(60));
/// let running = server.start().await?;
/// let script = "trap 'exit 7' TERM; echo ready; while sleep 1; do :; done";
/// let mut shell = Command::new("sh");
/// let mut child = running.handle().spawn_worker(shell.args(["-c", script]).stdout(Stdio::piped()))?;
/// child.stdout.as_mut().unwrap().read_u8().await?;
///
/// running.shutdown().await?;
/// assert_eq!(child.wait().await?.code(), Some(7));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Child {
    /// Its standard input, if that was piped.
    pub stdin: Option<ChildStdin>,
    /// Its standard output, if that was piped.
    pub stdout: Option<ChildStdout>,
    /// Its standard error, if that was piped.
    pub stderr: Option<ChildStderr>,
    pub(super) id: u32,
    pub(super) exit: watch::Receiver<Option<ExitStatus>>,
    pub(super) kill: watch::Sender<()>,
}

impl Child {
    /// The id of the process, and of its group.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Closes its input, unless that was taken, and waits for it to exit.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        self.exited().await
    }

    pub(crate) async fn exited(&self) -> io::Result<ExitStatus> {
        let status = self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|it| *it);
        status.ok_or_else(|| io::Error::other("the process was killed along with its actor"))
    }

    /// Whether it has exited.
    pub fn has_exited(&self) -> bool {
        self.exit.borrow().is_some() || self.exit.has_changed().is_err()
    }

    /// Kills its whole group, with no time to clean up.
    pub fn kill(&self) {
        self.kill.send_replace(());
    }

    /// Gives its status and what it wrote, unless either stream passes `limit` bytes.
    pub(crate) async fn output(mut self, limit: usize) -> HandlerResult<process::Output> {
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let exit = async { Ok(self.wait().await?) };
        let all = tokio::try_join!(exit, read_all(stdout, limit), read_all(stderr, limit));
        let (status, stdout, stderr) = all.inspect_err(|_| self.kill())?;
        Ok(process::Output { status, stdout, stderr })
    }
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>, limit: usize) -> HandlerResult<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limit as u64);
    if let Some(stream) = stream
        && stream.take(limit.saturating_add(1)).read_to_end(&mut bytes).await? as u64 > limit
    {
        let limit = bytesize::ByteSize(limit);
        return Err(HandlerError::new(format!("a command wrote more than {limit}")));
    }
    Ok(bytes)
}
