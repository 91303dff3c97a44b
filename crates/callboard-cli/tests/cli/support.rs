use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(crate) const CALLBOARD: &str = env!("CARGO_BIN_EXE_callboard");
pub(crate) const LEGACY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/legacy.sh");

/// A temporary folder that is both the home and the working folder.
pub(crate) struct Home(tempfile::TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out.trim_end().into()
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, saying: &str) {
        assert!(self.code == code && self.err.contains(saying), "wanted {saying:?}: {self:?}");
    }
}

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A file that is not there has none.
    pub(crate) fn lines(&self, name: &str) -> usize {
        fs::read_to_string(self.path(name)).unwrap_or_default().matches('\n').count()
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(CALLBOARD);
        command.args(words).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.0.path());
        command.env("SECRET", "hunter2");
        command
    }

    pub(crate) fn run(&self, words: &[&str]) -> Ran {
        let output = self.command(words).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    /// Serves over HTTP, and returns once the server is ready.
    pub(crate) fn serve(&self, words: &[&str]) -> Served<'_> {
        self.serve_with_admin("off", words)
    }

    pub(crate) fn serve_with_admin(&self, admin: &str, words: &[&str]) -> Served<'_> {
        let mut command = self.command(&["serve", "--http", "127.0.0.1:0", "--admin", admin]);
        let log = fs::File::create(self.path("log")).unwrap();
        let process = command.args(words).stderr(log).spawn().unwrap();
        let mut served = Served { home: self, process, url: String::new() };
        let find_url = || {
            let log = BufReader::new(fs::File::open(self.path("log")).unwrap());
            let mut lines = log.lines().map_while(Result::ok);
            lines.find_map(|line| Some(line.split_once("serving MCP at ")?.1.to_owned()))
        };
        wait_for(|| find_url().is_some());
        served.url = find_url().unwrap();
        wait_for(|| self.run(&["list", &served.url]).code == 0);
        served
    }

    /// Serves on stdio, to a legacy client that can be asked questions but answers none.
    pub(crate) fn serve_stdio(&self, words: &[&str]) -> StdioClient {
        let mut command = self.command(&["serve", "--drain-timeout", "1ms"]);
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process =
            command.stderr(fs::File::create(self.path("log")).unwrap()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut client = StdioClient { process, output, last_id: 0 };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "elicitation": {} },
            "clientInfo": { "name": "test", "version": "1" },
        });
        let hello = client.send("initialize", hello);
        client.response(hello);
        client
    }
}

pub(crate) struct Served<'a> {
    home: &'a Home,
    process: Child,
    pub(crate) url: String,
}

impl Served<'_> {
    pub(crate) fn call(&self, words: &[&str]) -> Ran {
        self.home.run(&[&["call", &self.url], words].concat())
    }
}

impl Drop for Served<'_> {
    fn drop(&mut self) {
        signal("-TERM", &self.process.id().to_string());
        let _ = self.process.wait();
        println!("{}", self.home.read("log"));
    }
}

pub(crate) struct StdioClient {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl StdioClient {
    /// Gives the request's id, without waiting for its response.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(format!("{request}\n").as_bytes()).unwrap();
        self.last_id
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// Waits for the result of a call.
    #[track_caller]
    pub(crate) fn text(&mut self, id: u64) -> String {
        let response = self.response(id);
        let text = response["result"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("{response} is not a tool's result")).into()
    }

    pub(crate) fn pid(&self) -> String {
        self.process.id().to_string()
    }

    /// The most bytes that it has ever had resident.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    pub(crate) fn response(&mut self, id: u64) -> Value {
        let mut messages = self.output.by_ref().map(|line| line.unwrap().parse::<Value>().unwrap());
        messages.find(|it| it["id"] == id && it["method"].is_null()).expect("a response")
    }
}

impl Drop for StdioClient {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.process.wait();
    }
}

/// A zombie is not: when an orphan is reaped is up to the system.
pub(crate) fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&letter| letter != b'Z')
}

/// Says whether there was such a process.
pub(crate) fn signal(name: &str, pid: &str) -> bool {
    let kill = Command::new("sh").args(["-c", r#"kill "$0" "$1""#, name, pid]).output();
    kill.unwrap().status.success()
}

#[track_caller]
pub(crate) fn wait_for(mut condition: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < give_up, "gave up waiting");
        std::thread::sleep(Duration::from_millis(50));
    }
}
