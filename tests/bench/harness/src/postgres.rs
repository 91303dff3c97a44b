//! A PostgreSQL of the benchmark's own, with default settings, on the load generator's core.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

use crate::credentials;
use crate::usage::Usage;

/// Debian keeps each version's programs in a folder here, off the `PATH`.
const DEBIAN_VERSIONS: &str = "/usr/lib/postgresql";
const START_LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

pub struct Postgres {
    child: Child,
    pub url: String,
    pub usage: Usage,
    cluster: Cluster,
}

/// A database's folder, and the programs and user that work on it.
struct Cluster {
    programs: PathBuf,
    /// PostgreSQL refuses to run as root.
    owner: Option<User>,
    folder: TempDir,
}

impl Postgres {
    pub fn start(folder: TempDir) -> Result<Self> {
        let password = credentials::secret()?;
        let cluster = Cluster::create(folder, &password)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
        let mut command = cluster.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port, "-k", ""]);
        let child = command
            .stderr(File::create(cluster.log())?)
            .spawn()
            .context("cannot start postgres")?;
        let usage = Usage(Pid::from_raw(child.id().try_into()?));
        let url = format!("postgres://bench:{password}@127.0.0.1:{port}/postgres");
        let mut postgres = Self { child, url, usage, cluster };
        postgres.wait_until_ready(&port)?;
        Ok(postgres)
    }

    fn wait_until_ready(&mut self, port: &str) -> Result<()> {
        let started = Instant::now();
        let mut ask = self.cluster.command("pg_isready");
        ask.args(["-h", "127.0.0.1", "-p", port, "-U", "bench"]);
        while !ask.status().context("cannot start pg_isready")?.success() {
            ensure!(
                self.child.try_wait()?.is_none() && started.elapsed() < START_LIMIT,
                "PostgreSQL did not start: {}",
                fs::read_to_string(self.cluster.log())?
            );
            thread::sleep(POLL);
        }
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // Unlike SIGKILL, this ends its other processes too, and frees their shared memory.
            let _ = kill(self.usage.0, Signal::SIGQUIT);
            let _ = self.child.wait();
        }
    }
}

impl Cluster {
    fn create(folder: TempDir, password: &str) -> Result<Self> {
        let programs = find_programs().context(
            "PostgreSQL is not installed: install Debian's postgresql, or put initdb on the PATH",
        )?;
        let owner = if Uid::effective().is_root() {
            let user = User::from_name("postgres")?.context("root needs a user named postgres")?;
            chown(&folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
            Some(user)
        } else {
            None
        };
        let cluster = Self { programs, owner, folder };
        let password_file = cluster.folder.path().join("password");
        fs::write(&password_file, password)?;
        let mut command = cluster.command("initdb");
        command.args(["-D", "data", "-U", "bench", "-E", "UTF8", "-A", "scram-sha-256"]);
        let made = command.arg("--pwfile=password").output().context("cannot start initdb")?;
        ensure!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        fs::remove_file(password_file)?;
        Ok(cluster)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().current_dir(&self.folder).stdin(Stdio::null()).stdout(Stdio::null());
        if let Some(owner) = &self.owner {
            command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
        }
        command
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }
}

/// The folder of `initdb`: on the `PATH`, or else in Debian's newest version.
fn find_programs() -> Option<PathBuf> {
    let versions = fs::read_dir(DEBIAN_VERSIONS).into_iter().flatten().flatten();
    let mut debian: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    debian.sort();
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(debian.into_iter().rev());
    let mut found = folders.filter_map(|folder| folder.join("initdb").canonicalize().ok());
    // A link may have been made for `initdb` alone, so it is followed to the other programs.
    Some(found.next()?.parent()?.to_owned())
}
