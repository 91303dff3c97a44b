//! Starting a configured program, with none of Callboard's own environment but the basics.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::config::values::Scalar;

/// What programs need in order to run at all. None of them holds a secret.
const INHERITED: [&str; 21] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "APPDATA",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

pub(crate) struct Program {
    pub(crate) path: PathBuf,
    env: BTreeMap<String, Scalar>,
    cwd: Option<PathBuf>,
}

impl Program {
    pub(crate) fn new(name: &str, env: &BTreeMap<String, Scalar>, cwd: Option<&Path>) -> Self {
        // Systems differ on which folder a relative program is looked for in.
        let path = match cwd {
            Some(cwd) if name.contains(std::path::is_separator) => cwd.join(name),
            _ => name.into(),
        };
        Self { path, env: env.clone(), cwd: cwd.map(Into::into) }
    }

    pub(crate) fn check_exists(&self) -> Result<(), String> {
        let own = self.env.get("PATH").map(|path| path.0.clone().into());
        locate(&self.path.to_string_lossy(), own.or_else(|| std::env::var_os("PATH"))).map(drop)
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited);
        command.envs(self.env.iter().map(|(name, value)| (name, &value.0)));
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }
}

/// The full path of a program, which is looked for in `search` if it is a bare name.
pub(crate) fn locate(program: &str, search: Option<OsString>) -> Result<String, String> {
    let folders = match program.contains(std::path::is_separator) {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&search.unwrap_or_default()).collect(),
    };
    let endings: &[&str] = if cfg!(windows) { &[".exe", ".cmd", ""] } else { &[""] };
    let mut candidates = (folders.iter())
        .flat_map(|folder| endings.iter().map(move |it| folder.join(format!("{program}{it}"))));
    // Links are not followed: a virtual environment's `python` is one.
    let found = candidates.find(|path| path.is_file()).and_then(|it| std::path::absolute(it).ok());
    found
        .map(|path| path.to_string_lossy().into())
        .ok_or(format!("there is no program {program:?}"))
}

/// Reads `NAME=VALUE`, or a bare `NAME` for the value that it has here.
pub(crate) fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("expected NAME=VALUE or NAME".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => (std::env::var(text).map(|value| (text.into(), value)))
            .map_err(|_| format!("the variable {text} is not set")),
    }
}

/// What to call a server: the stem of its script or package, or else of its program.
pub(crate) fn name_of(words: &[String]) -> String {
    const LAUNCHERS: [&str; 12] =
        ["python", "node", "npx", "uv", "uvx", "run", "deno", "bun", "bunx", "pipx", "sh", "bash"];
    let stems = (words.iter().filter(|word| !word.starts_with('-')))
        .filter_map(|word| Path::new(word).file_stem()?.to_str()?.split('@').next());
    let is_launcher =
        |stem: &str| LAUNCHERS.contains(&stem.trim_end_matches(|it: char| it.is_ascii_digit()));
    let mut names = stems.filter(|stem| !stem.is_empty() && !is_launcher(stem));
    let name = names.find(|stem| stem.chars().all(crate::config::is_name_character));
    name.unwrap_or("server").into()
}
