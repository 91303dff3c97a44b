//! From an author's function to a tool, a resource or a prompt: schemas, arguments and results.

mod common;
pub(crate) mod expansion;
mod output;
mod parameter;
pub(crate) mod prompt;
pub(crate) mod resource;
mod signature;
mod state;
pub(crate) mod tool;

pub use output::{Json, PromptOutput, ResourceOutput, ToolOutput};
pub use parameter::{Parameter, Spec};
pub use signature::Signature;
pub use state::Lifespan;
