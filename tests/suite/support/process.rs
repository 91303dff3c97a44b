//! The test servers as child processes.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tempfile::TempDir;

use super::http::Request;
use super::metrics::{Metrics, Scrape};
use super::{wait_for, wait_until};

/// A free port on loopback.
pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) fn workbench(flags: &[&str]) -> Command {
    command(env!("CARGO_BIN_EXE_workbench"), flags)
}

pub(crate) fn everything(flags: &[&str]) -> Command {
    command(env!("CARGO_BIN_EXE_everything"), flags)
}

fn command(program: impl AsRef<OsStr>, flags: &[&str]) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("CALLBOARD_") {
            command.env_remove(name);
        }
    }
    command.args(flags).env_remove("RUST_BACKTRACE");
    command
}

/// Runs `program` as the whole of a process, for what is global to one, and gives its log.
///
/// The process is a copy of this binary that runs only the calling test. In that copy, and in the
/// workers that it starts, this call runs `program` and never returns.
#[track_caller]
pub(crate) fn run_as_program(program: fn()) -> String {
    const IS_THE_COPY: &str = "SUITE_AS_PROGRAM";
    const FINISHED: &str = "the program has finished";
    if std::env::var_os(IS_THE_COPY).is_some() {
        program();
        eprintln!("{FINISHED}");
        std::process::exit(0);
    }
    let thread = std::thread::current();
    let this_test = thread.name().expect("a test's thread has its name");
    let mut copy =
        command(std::env::current_exe().unwrap(), &["--exact", this_test, "--nocapture"]);
    copy.env(IS_THE_COPY, "1");
    let mut copy = Process::spawn(copy);
    assert!(copy.wait_for_exit().success());
    // A copy that found no test to run would succeed too.
    copy.wait_for_log(FINISHED);
    copy.log()
}

/// Makes `folder` the server's home and state folder, where its default store goes.
pub(crate) fn live_in(command: &mut Command, folder: &Path) {
    command.env("HOME", folder).env("XDG_STATE_HOME", folder);
}

/// A child with its three streams piped, and a state folder of its own unless the command sets or
/// removes `XDG_STATE_HOME`. Dropping it kills it, and shows its log if the test failed.
pub(crate) struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    log_reader: JoinHandle<()>,
    _home: TempDir,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        let home = tempfile::tempdir().expect("a temporary folder");
        if command.get_envs().all(|(name, _)| name != "XDG_STATE_HOME") {
            live_in(&mut command, home.path());
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("the server starts");
        let log = Arc::<Mutex<String>>::default();
        let (stderr, lines) = (child.stderr.take().unwrap(), log.clone());
        let log_reader = std::thread::spawn(move || {
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                *lines.lock().unwrap() += &format!("{}\n", String::from_utf8_lossy(&line));
            }
        });
        Self { child, log, log_reader, _home: home }
    }

    pub(crate) fn take_pipes(&mut self) -> (ChildStdin, ChildStdout) {
        self.child.stdin.take().zip(self.child.stdout.take()).expect("the pipes are taken once")
    }

    #[cfg(unix)]
    pub(crate) fn id(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    #[cfg(unix)]
    #[track_caller]
    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(self.id(), signal).expect("the server is there");
    }

    /// Ends the process with no warning, as `kill -9` does.
    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    #[cfg(unix)]
    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Standard error so far.
    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for `phrase` on standard error, and gives the rest of its line.
    #[track_caller]
    pub(crate) fn wait_for_log(&self, phrase: &str) -> String {
        wait_for(&format!("{phrase:?} in the log"), || {
            let has_ended = self.log_reader.is_finished();
            let found = self.log().lines().find_map(|line| Some(line.split_once(phrase)?.1.into()));
            assert!(found.is_some() || !has_ended, "the log ended without {phrase:?}");
            found
        })
    }

    /// Waits for the process to end, and for the last of its log.
    #[track_caller]
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        let status = wait_for("the server to exit", || self.child.try_wait().unwrap());
        wait_until("the end of the log", || self.log_reader.is_finished());
        status
    }

    #[track_caller]
    pub(crate) fn http_address(&self) -> SocketAddr {
        self.address_of("MCP")
    }

    #[track_caller]
    pub(crate) fn admin_address(&self) -> SocketAddr {
        self.address_of("metrics")
    }

    #[track_caller]
    fn address_of(&self, service: &str) -> SocketAddr {
        let rest = self.wait_for_log(&format!("serving {service} at http://"));
        rest.split('/').next().and_then(|it| it.parse().ok()).expect("the log has an address")
    }
}

impl Scrape for Process {
    fn metrics(&self) -> Metrics {
        Metrics(Request::new("GET", "/metrics").send(self.admin_address()).expect(200).text())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("the server's log:\n{}", self.log());
        }
    }
}
