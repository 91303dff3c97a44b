//! The facade: a server's builder, its wiring, its start and its shutdown.

mod builder;
mod mounted;
mod rig;
mod run;
mod running;
mod shutdown;
mod start;
mod wiring;
mod worker;

use std::io;
use std::net::SocketAddr;

use crate::outcome::DefinitionError;
pub use builder::Server;
pub(crate) use rig::Rig;
pub use running::RunningServer;
pub use worker::worker_entry;

/// Why a server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// A tool, resource or prompt is invalid.
    #[error(transparent)]
    Definition(#[from] DefinitionError),
    /// A setting is invalid, or at odds with the rest.
    #[error("{0}")]
    Setting(String),
    /// A lifespan failed.
    #[error("cannot make the state {state}: {cause}")]
    Lifespan {
        /// The type of the state.
        state: &'static str,
        /// The lifespan's error.
        cause: String,
    },
    /// A [`before_ready`](crate::Server::before_ready) step failed.
    #[error("{0}")]
    Preparation(String),
    /// The store that was asked for cannot be used.
    #[error("{0}")]
    Store(String),
    /// An address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address as it was given.
        address: String,
        /// The system's error.
        cause: io::Error,
    },
    /// Anyone on the network could call the tools, and no one said that this is wanted.
    #[error(
        "{0} can be reached from other machines and nothing authenticates callers: listen on \
         127.0.0.1, set --auth-issuer or --api-keys, or pass --allow-anonymous"
    )]
    Anonymous(SocketAddr),
    /// The supervision tree failed beyond repair.
    #[error("{0}")]
    Failed(String),
    /// The system refused something else.
    #[error(transparent)]
    System(#[from] io::Error),
}
