//! Everything that differs between operating systems.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod system;

#[cfg(unix)]
mod warden;

pub(crate) use system::*;
use tokio::io::{AsyncRead, AsyncWrite};
#[cfg(unix)]
pub(crate) use warden::{guard_group, release_group};

pub(crate) type Input = Box<dyn AsyncRead + Unpin + Send>;
pub(crate) type Output = Box<dyn AsyncWrite + Unpin + Send>;

/// Makes a new file, and any folders for it, that only this user can read.
pub(crate) fn create_private(path: &std::path::Path) -> std::io::Result<std::fs::File> {
    let (mut folders, mut file) = (std::fs::DirBuilder::new(), std::fs::File::options());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |parent| folders.recursive(true).create(parent))?;
    file.write(true).create_new(true).open(path)
}
