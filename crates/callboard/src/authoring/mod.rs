//! What a server's author writes against.

mod common;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod expansion;
pub(crate) mod handle;
pub(crate) mod middleware;
pub(crate) mod output;
pub(crate) mod parameter;
pub(crate) mod progress;
pub(crate) mod prompt;
pub(crate) mod resource;
pub(crate) mod server;
pub(crate) mod signature;
pub(crate) mod state;
pub(crate) mod tool;

pub use common::Executor;
