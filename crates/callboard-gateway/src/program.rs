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

/// The full path of a program, which is looked for in `search` if it is a bare name. Links are not
/// followed: a virtual environment's `python` is one.
pub fn locate(program: &str, search: Option<OsString>) -> Result<String, String> {
    let found = which::which_in(program, search, std::env::current_dir().unwrap_or_default());
    let found = found.ok().and_then(|path| std::path::absolute(path).ok());
    found.map(|it| it.to_string_lossy().into()).ok_or(format!("there is no program {program:?}"))
}
