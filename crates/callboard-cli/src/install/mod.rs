//! `callboard install`.

mod edit;
mod hosts;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};

use crate::{Failure, client, terminal, words};
use callboard_gateway::__private::{Document, locate};
use hosts::Host;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  callboard install claude-desktop -- target/release/notes
  callboard install vscode --project --name notes http://127.0.0.1:8000/mcp")]
pub(crate) struct Install {
    /// The host to add the server to
    host: Host,
    /// The server's URL
    #[arg(value_parser = client::url, conflicts_with_all = ["command", "env"], requires = "name")]
    url: Option<String>,
    /// The server's name in the host [default: from the command]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Give the server a variable; a bare NAME writes the value that it has now
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = words::variable)]
    env: Vec<(String, String)>,
    /// Write the settings of the project in this folder, not the user's
    #[arg(long, conflicts_with = "file")]
    project: bool,
    /// Write this file, not the host's usual one
    #[arg(long)]
    file: Option<PathBuf>,
    /// Change a server that already has this name
    #[arg(long)]
    force: bool,
    /// Show the entry and where it would go, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The stdio server, and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
}

impl Install {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let path = match &self.file {
            Some(file) => Ok(file.clone()),
            None if self.project => self.host.project_file(),
            None => self.host.user_file(),
        };
        let path = path.map_err(Failure::usage)?;
        let name = self.name.clone().unwrap_or_else(|| words::name_of(&self.command));
        let entry = self.entry().map_err(Failure::usage)?;
        let blank = Document { path: path.clone(), text: String::new() };
        let existing = path.exists().then(|| Document::read(&path)).transpose()?;
        let document = existing.as_ref().unwrap_or(&blank);

        let keys = [self.host.section(), &name];
        let edit = if self.host == Host::Codex { edit::toml } else { edit::json };
        let edited = edit(document, keys, &entry)?;
        let (before, shown) = (self.entry_in(&document.text, &name), path.display());
        if before == self.entry_in(&edited, &name) {
            return Ok(terminal::print(&format!("{shown} already has {name}."))?);
        }
        if !before.is_null() && !self.force {
            return Err(Failure::usage(format!(
                "{shown} has another server called {name}: give --force to change it, or --name"
            )));
        }
        // Only the entry is shown, since the rest of the file may hold secrets.
        let report = if self.dry_run {
            format!("Would add to {shown}:\n\n{}", edit(&blank, keys, &entry)?)
        } else {
            replace(&path, &edited).map_err(|error| format!("cannot write {shown}: {error}"))?;
            format!("Added {name} to {shown}. Restart the host to load it.")
        };
        Ok(terminal::print(&report)?)
    }

    fn entry(&self) -> Result<Value, String> {
        let Some((program, args)) = self.command.split_first() else {
            return self.host.http_entry(self.url.as_deref().unwrap_or_default());
        };
        // A project's file is shared and its host starts in the project. The user's is read by a
        // host that starts anywhere, with a PATH of its own.
        let mut entry = if self.project {
            self.host.stdio_entry(program, args)
        } else {
            check_runs_anywhere(program, args)?;
            let args: Vec<_> = args.iter().map(|word| anchored(word)).collect();
            self.host.stdio_entry(&locate(program, env::var_os("PATH"))?, &args)
        };
        for (name, value) in &self.env {
            entry["env"][name] = json!(value);
        }
        Ok(entry)
    }

    fn entry_in(&self, text: &str, name: &str) -> Value {
        let whole: Option<Value> = match self.host {
            Host::Codex => toml::from_str(text).ok(),
            _ => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok(),
        };
        whole.unwrap_or_default()[self.host.section()][name].clone()
    }
}

/// The full path, for a word that names a file here. A bare word such as `run` is left alone.
fn anchored(word: &str) -> String {
    let is_path = word.contains(|it| it == '.' || std::path::is_separator(it));
    let full = std::path::absolute(word).ok().filter(|path| is_path && path.exists());
    full.map_or(word.into(), |path| path.to_string_lossy().into())
}

/// Refuses the usual commands that work only in this folder.
fn check_runs_anywhere(program: &str, args: &[String]) -> Result<(), &'static str> {
    let has = |start: &str| args.iter().any(|word| word.starts_with(start));
    let names_file = args.iter().any(|word| word == "--" || Path::new(word).is_file());
    match Path::new(program).file_stem().and_then(|stem| stem.to_str()) {
        Some("cargo") if !has("--manifest-path") => Err(
            "a host starts in another folder, where cargo finds no project: give the built program",
        ),
        Some("callboard") if has("serve") && !names_file => {
            Err("a host starts in another folder: name the file, as in `serve callboard.toml`")
        }
        _ => Ok(()),
    }
}

/// Replaces a file in one step, keeping its permissions and any link to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failed| failed.error)
}
