//! Temporary folders on a real disk, so that a store pays for its flushes.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use tempfile::TempDir;

pub struct Scratch(PathBuf);

impl Scratch {
    pub fn under(parent: &Path) -> Result<Self> {
        let shown = parent.display();
        let system = statfs(parent).with_context(|| format!("cannot use {shown}"))?;
        ensure!(
            system.filesystem_type() != TMPFS_MAGIC,
            "{shown} is in memory; name a folder on a disk with --scratch-dir"
        );
        Ok(Self(path::absolute(parent)?))
    }

    pub fn folder(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("callboard-bench-", &self.0).context("making a scratch folder")
    }
}
