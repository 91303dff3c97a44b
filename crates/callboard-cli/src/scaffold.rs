//! `callboard new`.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, InlineTable, table, value};

use crate::{Failure, terminal};

const MAIN: &str = include_str!("../template/main.rs.in");
/// Names that Cargo refuses for a program, or that its dependency has.
const TAKEN: [&str; 5] = ["callboard", "build", "deps", "examples", "incremental"];

#[derive(clap::Args)]
pub(crate) struct New {
    /// The folder to make, whose name is also the server's
    name: PathBuf,
    /// Depend on Callboard in this Git repository [default: the source of this command]
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// Depend on Callboard in this checkout
    #[arg(long, value_name = "FOLDER")]
    path: Option<PathBuf>,
}

impl New {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let folder = &self.name;
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        if !is_valid || TAKEN.contains(&name) {
            return Err(Failure::usage(format!(
                "{name:?} cannot name a project: start with a letter, go on with letters, digits, \
                 `-` and `_`, and avoid {}",
                TAKEN.join(", ")
            )));
        }
        if folder.read_dir().map_or(folder.exists(), |mut entries| entries.next().is_some()) {
            return Err(Failure::usage(format!("{} already exists", folder.display())));
        }
        let (source, checkout) = self.source()?;
        let mut manifest = DocumentMut::new();
        for section in ["package", "dependencies", "workspace"] {
            manifest[section] = table();
        }
        for (key, text) in [("name", name), ("version", "0.1.0"), ("edition", "2024")] {
            manifest["package"][key] = value(text);
        }
        manifest["dependencies"]["callboard"] = value(source);

        let manifest = manifest.to_string();
        let mut files =
            vec![("Cargo.toml", &*manifest), ("src/main.rs", MAIN), (".gitignore", "/target\n")];
        // The versions that Callboard is tested with, which are also already downloaded.
        let lock = checkout.and_then(|it| fs::read_to_string(it.join("Cargo.lock")).ok());
        files.extend(lock.as_deref().map(|lock| ("Cargo.lock", lock)));
        fs::create_dir_all(folder.join("src"))
            .and_then(|()| {
                files.iter().try_for_each(|(path, text)| fs::write(folder.join(path), text))
            })
            .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
        Ok(terminal::print(&format!(
            "Made {}. In it, try:\n\n  cargo test\n  callboard call greet name=Ada -- cargo run -q",
            folder.display()
        ))?)
    }

    /// The dependency, and the checkout if it is one on this machine.
    fn source(&self) -> Result<(InlineTable, Option<PathBuf>), Failure> {
        let dependency = |key, place: &str| InlineTable::from_iter([(key, place)]);
        let installed = installed_from().filter(|_| self.path.is_none()).unwrap_or_default();
        if let Some(url) = self.git.as_deref().or(repository_in(&installed)) {
            return Ok((dependency("git", url), None));
        }
        if installed.starts_with("registry+") {
            return Ok((dependency("version", env!("CARGO_PKG_VERSION")), None));
        }
        let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let checkout = self.path.as_ref().unwrap_or(&built_from).canonicalize().ok();
        let checkout = checkout.filter(|it| it.join("crates/callboard/Cargo.toml").is_file());
        match (checkout, &self.path) {
            (Some(checkout), _) => {
                let library = checkout.join("crates").join("callboard");
                Ok((dependency("path", &library.to_string_lossy()), Some(checkout)))
            }
            (None, Some(path)) => {
                Err(Failure::usage(format!("{} is not a checkout of Callboard", path.display())))
            }
            (None, None) => Err(Failure::usage(
                "the source that this command was built from is not here: give --git or --path",
            )),
        }
    }
}

/// The source that `cargo install` recorded for this program, such as `git+URL#COMMIT`.
fn installed_from() -> Option<String> {
    let program = std::env::current_exe().ok()?;
    let record = fs::read_to_string(program.ancestors().nth(2)?.join(".crates.toml")).ok()?;
    let record: DocumentMut = record.parse().ok()?;
    let this = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
    let mut packages = record.get("v1")?.as_table()?.iter();
    packages.find_map(|(package, _)| Some(package.strip_prefix(this)?.strip_suffix(')')?.into()))
}

/// An HTTP URL with a user in it may hold a token, which must not end up in a manifest.
fn repository_in(source: &str) -> Option<&str> {
    let url = source.strip_prefix("git+")?.split(['?', '#']).next()?;
    Some(url).filter(|url| !(url.starts_with("http") && url.contains('@')))
}
