//! A server's process: starting it, reading what it has used, and ending it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};

use crate::cores::Cores;
use crate::http::{self, Connection};
use crate::server::{Role, Server};
use crate::workload::Transport;

const START_LIMIT: Duration = Duration::from_secs(10);
const READY_POLL: Duration = Duration::from_millis(5);
const LOG_FILE: &str = "stderr";

pub struct Process {
    child: Child,
    pid: Pid,
    role: Role,
    /// Where MCP is served, unless it is on stdio.
    http: Option<SocketAddr>,
    /// Where Callboard serves its metrics.
    pub admin: Option<SocketAddr>,
    /// Holds the log and any state, so that no run sees another's.
    scratch: TempDir,
}

pub enum Endpoint {
    Http(SocketAddr),
    Stdio(Pipes),
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
}

impl Process {
    pub fn start(
        server: &Server,
        transport: Transport,
        target_dir: &Path,
        cores: &Cores,
    ) -> Result<Self> {
        let program = target_dir.join(server.program);
        let scratch = TempDir::new()?;
        let mut command = Command::new(&program);
        // No variable of the caller's may change a server's settings.
        command
            .env_clear()
            .env("HOME", scratch.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(scratch.path().join(LOG_FILE))?)
            .kill_on_drop(true);

        let (first, second) = free_addresses()?;
        let http = matches!(transport, Transport::Http { .. }).then_some(first);
        let admin = (http.is_some() && server.role == Role::Callboard).then_some(second);
        for (flag, address) in [("--http", http), ("--admin", admin)] {
            if let Some(address) = address {
                command.arg(flag).arg(address.to_string());
            }
        }

        let child = cores
            .on_server_core(|| command.spawn())?
            .with_context(|| format!("cannot start {}", program.display()))?;
        let pid = Pid::from_raw(child.id().context("no process id")?.try_into()?);
        Ok(Self { child, pid, role: server.role, http, admin, scratch })
    }

    /// Waits until the server takes requests, and says where to send them.
    pub async fn ready(&mut self) -> Result<Endpoint> {
        let Some(address) = self.http else {
            let pipes = self.child.stdin.take().zip(self.child.stdout.take());
            let (input, output) = pipes.context("the pipes are already in use")?;
            return Ok(Endpoint::Stdio(Pipes { input, output }));
        };
        let waited = timeout(START_LIMIT, self.poll_until_ready(address)).await;
        waited.context("the server never became ready")??;
        Ok(Endpoint::Http(address))
    }

    async fn poll_until_ready(&mut self, address: SocketAddr) -> Result<()> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("the server ended at start with {status}");
            }
            let is_ready = match self.role {
                Role::Callboard => http::get(address, "/readyz").await.is_ok(),
                Role::Peer | Role::Floor => Connection::open(address).await.is_ok(),
            };
            if is_ready {
                return Ok(());
            }
            sleep(READY_POLL).await;
        }
    }

    /// User and system time of all threads, ended ones too. This clock counts nanoseconds,
    /// where /proc counts hundredths of a second.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(self.pid)?.now()?.into())
    }

    /// The most memory that was ever resident.
    pub fn peak_memory_kib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let peak = peak.context("the kernel reports no peak memory")?;
        Ok(peak.trim_end_matches("kB").trim().parse()?)
    }

    pub fn last_log_line(&self) -> Option<String> {
        let log = fs::read_to_string(self.scratch.path().join(LOG_FILE)).ok()?;
        log.lines().next_back().map(str::to_owned)
    }

    /// Kills the server and waits, so that the next one has the core to itself.
    pub async fn stop(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }
}

/// Two loopback addresses, held at the same time so that they differ.
fn free_addresses() -> Result<(SocketAddr, SocketAddr)> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (listen()?, listen()?);
    Ok((first.local_addr()?, second.local_addr()?))
}
