//! The Model Context Protocol as data: wire types, parsers and the rules of each revision.
//!
//! Nothing here does I/O, reads a clock or needs an async runtime. Server authors use the
//! `callboard` crate, which re-exports the types that they need. All else here, and the methods
//! that their pages hide, may change in any release.
#![warn(missing_docs)]

mod annotations;
mod capabilities;
mod content;
mod definitions;
pub mod era;
mod error;
mod framing;
pub mod headers;
mod id;
pub mod incoming;
mod log_level;
mod members;
pub mod outgoing;
mod outline;
mod raw_json;
mod results;
mod revision;
pub mod tasks;
mod uri_template;
mod writer;

pub use annotations::{Annotations, Role};
pub use capabilities::{Capability, ClientCapabilities};
pub use content::{Content, ContentKind, ResourceBody, ResourceContents};
pub use definitions::{
    Definition, Icon, Implementation, PromptArgument, PromptDefinition, ResourceDefinition,
    TemplateDefinition, ToolAnnotations, ToolDefinition,
};
pub use error::RpcError;
pub use framing::{Frame, LineFramer};
pub use id::RequestId;
pub use log_level::LogLevel;
pub use members::{LongText, MAX_NESTING, Raw, for_each_member};
pub use outline::{Node, Outline, tree_size, typed_size};
pub use raw_json::RawJson;
pub use results::{CacheHint, CacheScope, PromptMessage, ToolResult};
pub use revision::Revision;
pub use uri_template::{TemplateError, UriTemplate};
pub use writer::ObjectWriter;

/// A JSON object, such as the value of a `_meta` field.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// Shortens a client's text for quoting in an error, so that a reply stays small whatever was sent.
pub fn excerpt(text: &str) -> std::borrow::Cow<'_, str> {
    const LONGEST: usize = 120;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
