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
