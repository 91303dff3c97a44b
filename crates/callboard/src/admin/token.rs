//! The admin token. If none is set, one is made, and kept where only this user can read it.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use subtle::ConstantTimeEq;

use crate::primitives::random_id;
use crate::storage::state_folder;

pub(super) struct Token(pub(super) String);

/// Removes the file of a token that was made, when it is dropped.
pub(crate) struct TokenFile(PathBuf);

/// Where the server at this admin address keeps a token that it has made.
pub fn admin_token_file(mut address: SocketAddr) -> Option<PathBuf> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let name = format!("admin-{}-{}.token", address.ip(), address.port()).replace(':', "_");
    Some(state_folder()?.join(name))
}

impl Token {
    pub(super) fn make(address: SocketAddr) -> (Self, Option<TokenFile>) {
        let token = Self(random_id());
        let kept = admin_token_file(address)
            .ok_or_else(|| io::Error::other("this user has no state folder"));
        let kept = kept.and_then(|path| token.write(&path).map(|()| TokenFile(path)));
        let warn = |error: &io::Error| tracing::warn!(%error, "cannot keep the admin token: set --admin-token");
        (token, kept.inspect_err(warn).ok())
    }

    fn write(&self, path: &std::path::Path) -> io::Result<()> {
        // One that a killed server left may have been given another mode since.
        let _ = std::fs::remove_file(path);
        crate::os::create_private(path)?.write_all(self.0.as_bytes())
    }

    pub(super) fn is(&self, sent: &[u8]) -> bool {
        sent.ct_eq(self.0.as_bytes()).into()
    }
}

impl Drop for TokenFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
        // This only works if it is empty.
        let _ = self.0.parent().map(std::fs::remove_dir);
    }
}
