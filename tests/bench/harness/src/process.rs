//! A server's process: starting it, reaching it and ending it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::client::Target;
use crate::collector::Collector;
use crate::http::{self, Connection};
use crate::postgres::Postgres;
use crate::server::{Role, Server};
use crate::trial::Setup;
use crate::usage::Usage;
use crate::workload::{Case, Launch, Transport};

const START_LIMIT: Duration = Duration::from_secs(30);
/// Short beside the quickest start, which it would otherwise blur.
const POLL: Duration = Duration::from_micros(100);
const LOG_FILE: &str = "stderr";

pub struct Process {
    child: Child,
    /// Just before the process was created.
    pub started: Instant,
    pub usage: Usage,
    role: Role,
    /// Where MCP is served, unless it is on stdio.
    http: Option<SocketAddr>,
    tokens: Vec<String>,
    /// Where Callboard serves its metrics.
    pub admin: Option<SocketAddr>,
    pub postgres: Option<Postgres>,
    pub collector: Option<Collector>,
    /// Holds the log and the case's files, so that no run sees another's.
    scratch: TempDir,
}

pub enum Endpoint {
    Http(Target),
    Stdio(Pipes),
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
}

impl Process {
    /// `state` is the folder in which Callboard keeps its default store.
    pub fn start(setup: &Setup, server: &Server, case: &Case, state: &Path) -> Result<Self> {
        let Setup { cores, target_dir, .. } = setup;
        let scratch = setup.scratch.folder()?;
        let extras = (case.extras)(&Launch { setup, server, folder: scratch.path() })?;
        let program = target_dir.join(extras.program.unwrap_or(server.program));
        let mut command = Command::new(&program);
        // No variable of the caller's may change a server's settings.
        command
            .env_clear()
            .env("HOME", scratch.path())
            .env("XDG_STATE_HOME", state)
            .envs(extras.environment)
            .args(server.script)
            .args(extras.flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(scratch.path().join(LOG_FILE))?)
            .kill_on_drop(true);

        let (first, second) = free_addresses()?;
        let http = matches!(case.transport, Transport::Http { .. }).then_some(first);
        let admin = (http.is_some() && server.role == Role::Callboard).then_some(second);
        for (flag, address) in [("--http", http), ("--admin", admin)] {
            if let Some(address) = address {
                command.arg(flag).arg(address.to_string());
            }
        }
        if !extras.hosted.is_empty() {
            command.arg("--").args(extras.hosted);
        }

        let (started, child) = cores.on_server_core(|| (Instant::now(), command.spawn()))?;
        let child = child.with_context(|| format!("cannot start {}", program.display()))?;
        let usage = Usage(Pid::from_raw(child.id().context("no process id")?.try_into()?));
        Ok(Self {
            child,
            started,
            usage,
            role: server.role,
            http,
            tokens: extras.tokens,
            admin,
            postgres: extras.postgres,
            collector: extras.collector,
            scratch,
        })
    }

    /// Waits until the server takes requests, and says where to send them.
    pub async fn ready(&mut self) -> Result<Endpoint> {
        let endpoint = self.listening().await?;
        if let Some(address) = self.http.filter(|_| self.role == Role::Callboard) {
            self.poll(async || http::get(address, "/readyz").await.is_ok()).await?;
        }
        Ok(endpoint)
    }

    pub async fn ready_over_http(&mut self) -> Result<Target> {
        match self.ready().await? {
            Endpoint::Http(target) => Ok(target),
            Endpoint::Stdio(_) => bail!("this trial needs HTTP"),
        }
    }

    /// Waits only until a request can be sent.
    pub async fn listening(&mut self) -> Result<Endpoint> {
        if let Some(address) = self.http {
            self.poll(async || Connection::open(address).await.is_ok()).await?;
            return Ok(Endpoint::Http(Target::new(address, self.tokens.clone())));
        }
        let pipes = self.child.stdin.take().zip(self.child.stdout.take());
        let (input, output) = pipes.context("the pipes are already in use")?;
        Ok(Endpoint::Stdio(Pipes { input, output }))
    }

    async fn poll(&mut self, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        while !is_ready().await {
            if let Some(status) = self.child.try_wait()? {
                bail!("the server ended at start with {status}");
            }
            ensure!(self.started.elapsed() < START_LIMIT, "the server never became ready");
            // tokio cannot sleep so briefly, and nothing else is running yet.
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn last_log_line(&self) -> Option<String> {
        let log = fs::read_to_string(self.scratch.path().join(LOG_FILE)).ok()?;
        log.lines().next_back().map(str::to_owned)
    }

    /// Asks the server to exit, and waits until it has.
    pub async fn shut_down(&mut self) -> Result<()> {
        kill(self.usage.0, Signal::SIGTERM)?;
        let status = self.child.wait().await?;
        ensure!(status.success(), "the server shut down with {status}");
        Ok(())
    }

    /// Kills the server and waits, so that the next one has the core to itself. A failed
    /// `outcome` gains the end of the server's log.
    pub async fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        let outcome = outcome.map_err(|error| match self.last_log_line() {
            Some(line) => anyhow!("{error:#} (its log ends `{line}`)"),
            None => error,
        });
        if self.child.try_wait()?.is_none() {
            self.child.kill().await?;
        }
        outcome
    }
}

/// Two loopback addresses, held at the same time so that they differ.
fn free_addresses() -> Result<(SocketAddr, SocketAddr)> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (listen()?, listen()?);
    Ok((first.local_addr()?, second.local_addr()?))
}
