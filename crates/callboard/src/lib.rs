//! An MCP server runtime. You write documented functions; Callboard serves them to any host,
//! runs each call as a supervised actor, and tells Prometheus what each tool costs.
//!
//! ```no_run
//! use callboard::prelude::*;
//!
//! /// Add two numbers.
//! #[tool]
//! fn add(a: f64, b: f64) -> f64 {
//!     a + b
//! }
//!
//! fn main() -> ExitCode {
//!     Server::new("sums").tool(add).run()
//! }
//! ```
//!
//! Start at [`Server`] and [`#[tool]`](macro@tool). The manual is in the repository's `docs/`.
//!
//! | Cargo feature | Adds |
//! |---|---|
//! | `sqlite` (default) | The embedded store, for tasks, pages of output and sessions that outlive a restart |
//! | `json-schema` | `Tool::with_schema` and `Tool::output_schema`, for hand-written schemas |
//! | `postgres` | `--store postgres://…`, for replicas |
//! | `oauth` | `--auth-issuer`: checking an OAuth issuer's JWTs |
//! | `otlp` | Exporting traces |
//! | `full` | All of the above |
//! | `exact-tokens` | `O200k`, an exact token counter |
//! | `mimalloc` | mimalloc as the program's allocator, which makes calls cheaper |
#![warn(missing_docs)]

// By layer, from the ground up. Each names only those before it: see docs/architecture.md.
mod os;
mod primitives;
mod recorder;
mod settings;
mod trace;

// The core.
mod admission;
mod authoring;
mod caller;
mod dispatch;
mod observer;
mod outcome;
mod runtime;
mod session;
mod supervision;

// Services.
mod auth;
mod isolation;
mod paging;
mod replicas;
mod storage;
mod tasks;
mod telemetry;

// Edges.
mod admin;
mod transport;

// The facade.
mod server;
pub mod testing;

pub use auth::{AuthError, Verifier};
pub use authoring::{Json, Lifespan, Parameter, PromptOutput, ResourceOutput, ToolOutput};
pub use callboard_macros::data;
/// The function's name is the prompt's, its doc comment the description, and its parameters the
/// arguments, converted from strings. It returns a [`PromptOutput`].
///
/// The options are the methods of [`Prompt`], and parameters take `#[arg]` and `#[resolve]` as a
/// [tool's](macro@tool) do.
///
pub use callboard_macros::prompt;
/// `#[resource("notes://all")]` serves a fixed URI. `#[resource("notes://{id}")]` serves a
/// template, each of whose variables is a parameter, converted to its type. The function returns
/// a [`ResourceOutput`].
///
/// Options follow the URI, and are the methods of [`Resource`].
///
pub use callboard_macros::resource;
/// The function's name is the tool's, its doc comment the description, and each [`Parameter`] an
/// argument, unless it is a [`State`] or a [`Context`]. It returns a [`ToolOutput`]. An `async fn`
/// runs on the event loop and a plain `fn` on the thread pool.
///
/// The options are the methods of [`Tool`], as in `#[tool(read_only, timeout = "30s")]`.
///
/// | On a parameter | Meaning |
/// |---|---|
/// | a doc comment | its description |
/// | `#[arg(default = 5)]`, `#[arg(default)]` | its value when it is left out or null |
/// | `#[arg(min = 1, max = 50)]` | bounds on a number; also `exclusive_min`, `exclusive_max` |
/// | `#[arg(min_length = 1, max_length = 80)]` | bounds on a string or a list |
/// | `#[arg(pattern = "^[a-z]+$")]` | a regular expression that a string must match |
/// | `#[arg(rename = "type")]` | its name on the wire |
/// | `#[arg(header = "Region")]` | clients repeat it in the header `Mcp-Param-Region` |
/// | `#[arg(complete = suggest)]` | in a prompt or template, an `async fn(Context, CompletionRequest)` |
/// | `#[resolve(question)]` | not an argument, but the answer to a [`Question`] |
///
pub use callboard_macros::tool;
pub use callboard_protocol::{
    Annotations, CacheHint, CacheScope, Capability, Content, ContentKind, Icon, Implementation,
    JsonObject, LogLevel, PromptArgument, PromptDefinition, PromptMessage, RawJson, ResourceBody,
    ResourceContents, ResourceDefinition, Revision, Role, RpcError, ToolAnnotations,
    ToolDefinition, ToolResult,
};
pub use callboard_tokens::estimate as estimate_tokens;
pub use caller::Claims;
pub use observer::ActorKind;
pub use outcome::{DefinitionError, HandlerError, PromptError, ResourceError, ToolError};
pub use primitives::Amount;
pub use runtime::{
    Answer, CompletionRequest, Context, Form, IntoPrompt, IntoResource, IntoTool, ListRoots,
    Middleware, Next, OpenUrl, Progress, Prompt, PromptResult, Question, RawQuestion, Resource,
    Root, Sample, SampleResult, ServerHandle, SessionWatch, State, Step, Tool, ToolCall,
    ToolFuture, ToolHandler,
};
pub use server::{RunningServer, ServeError, Server, worker_entry};
pub use settings::{LogFormat, Rate};
pub use supervision::{ActorInfo, Child, Status, Supervised};
#[cfg(feature = "exact-tokens")]
pub use telemetry::O200k;
pub use telemetry::TokenCounter;
pub use transport::{HttpBody, HttpService};
pub use {clap, metrics, schemars, serde, serde_json, tokio, tracing};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What most servers use.
pub mod prelude {
    pub use std::process::ExitCode;

    pub use serde_json::{Value, json};
    pub use tokio::process::Command;

    pub use crate::{
        Answer, Content, Context, Form, Json, LogLevel, Progress, PromptError, PromptMessage,
        ResourceError, Server, State, Tool, ToolCall, ToolError, ToolResult, data, prompt,
        resource, tool,
    };
}

/// What the macros expand to, and what Callboard's other crates use. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::admin::admin_token_file;
    pub use crate::authoring::expansion::*;
    pub use crate::authoring::prompt::from_function as prompt;
    pub use crate::authoring::resource::from_function as resource;
    pub use crate::authoring::tool::from_function as tool;
    pub use crate::authoring::{Signature, Spec};
    pub use crate::primitives::Lines;
    pub use crate::runtime::Executor;
    pub use crate::supervision::offload;
}
