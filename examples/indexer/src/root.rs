//! The one folder that the server reads. Paths are relative to it, with `/` between their parts.

use std::io::Read;
use std::path::PathBuf;
use std::{fs, io};

use callboard::ToolError;

const LARGEST_FILE: u64 = 1 << 20;

pub(crate) struct Root(PathBuf);

impl Root {
    pub(crate) fn open(path: Option<PathBuf>) -> io::Result<Self> {
        let path = path.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_dir());
        path.map(Self).ok_or_else(|| io::Error::other("set INDEXER_ROOT to the folder to index"))
    }

    /// Checks a folder that the model named, and gives what its files' paths begin with.
    pub(crate) fn folder(&self, named: &str) -> Result<String, ToolError> {
        // With `..` and links resolved, a way out of the root shows.
        let real = self.0.join(named).canonicalize().ok().filter(|path| path.is_dir());
        let inside = real.as_ref().and_then(|path| path.strip_prefix(&self.0).ok());
        let inside =
            inside.ok_or_else(|| ToolError::new(format!("the root has no folder {named:?}")))?;
        Ok(inside.iter().map(|part| format!("{}/", part.display())).collect())
    }

    /// The files in a folder and below it, sorted. Links and hidden entries are left out.
    pub(crate) fn files_in(
        &self,
        folder: &str,
        go_on: impl Fn() -> Result<(), ToolError>,
    ) -> Result<Vec<String>, ToolError> {
        let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = folders.pop() {
            go_on()?;
            // One unreadable folder is no reason to give up on the rest.
            for entry in fs::read_dir(self.0.join(&folder)).into_iter().flatten().flatten() {
                match (entry.file_name().to_str(), entry.file_type()) {
                    (Some(name), _) if name.starts_with('.') => {}
                    (Some(name), Ok(it)) if it.is_dir() => folders.push(format!("{folder}{name}/")),
                    (Some(name), Ok(it)) if it.is_file() => files.push(format!("{folder}{name}")),
                    _ => {}
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Gives `None` for a file that is too large, unreadable or not text.
    pub(crate) fn read(&self, file: &str) -> Option<String> {
        let path = self.0.join(file);
        // It may have become a link since it was listed.
        let path = path.canonicalize().ok().filter(|real| real.starts_with(&self.0))?;
        let text = io::read_to_string(fs::File::open(path).ok()?.take(LARGEST_FILE + 1)).ok()?;
        (text.len() as u64 <= LARGEST_FILE && !text.contains('\0')).then_some(text)
    }
}
