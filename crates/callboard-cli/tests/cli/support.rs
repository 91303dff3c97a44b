use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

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
        let mut command = self.command(&["serve", "--http", "127.0.0.1:0", "--admin", "off"]);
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
