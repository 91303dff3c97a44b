//! What a gateway is to offer, as a file or a command line says it.

pub(crate) mod access;
pub(crate) mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;

use callboard::Tool;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use values::{Count, Rate, Scalar, Size, Time, TokenBudget, Words};

/// Stands for every tool of an upstream.
pub(crate) const EVERY_TOOL: &str = "*";

/// The upstreams and the command tools of one gateway.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The name that the file gives the gateway.
    pub name: Option<String>,
    /// What the model is told of it.
    pub instructions: Option<String>,
    /// The upstreams, by name.
    pub servers: BTreeMap<String, UpstreamConfig>,
    pub(crate) tools: BTreeMap<String, CommandConfig>,
    /// What [`load`](Self::load) passed over, or found that will not work yet.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

// Each key of an upstream, once. Those that have a doc comment are flags too.
#[expect(missing_docs, reason = "clap would take a doc comment for the command's own")]
#[derive(Deserialize, clap::Args)]
#[serde(deny_unknown_fields, expecting = "a table that describes a server")]
#[group(id = "upstream")]
pub struct UpstreamConfig {
    #[arg(skip)]
    pub(crate) command: Words,
    #[serde(default)]
    #[arg(skip)]
    pub(crate) args: Vec<Scalar>,
    #[serde(default)]
    #[arg(skip)]
    pub(crate) env: BTreeMap<String, Scalar>,
    #[arg(skip)]
    pub(crate) cwd: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) prefix: Option<String>,
    /// Who shares a process [default: auto]
    #[arg(long)]
    pub(crate) sharing: Option<Sharing>,
    /// The size of the pool of shared processes [default: 1]
    #[arg(long, value_name = "N", value_parser = from_flag::<Count>)]
    pub(crate) shared_processes: Option<Count>,
    /// The most callers that have a process of their own [default: 64]
    #[arg(long, value_name = "N", value_parser = from_flag::<Count>)]
    pub(crate) max_caller_processes: Option<Count>,
    /// Idle time before a caller's own process ends [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = from_flag::<Time>)]
    pub(crate) caller_process_idle: Option<Time>,
    /// Time that the server gets to start [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = from_flag::<Time>)]
    pub(crate) start_timeout: Option<Time>,
    /// Silence after a ping before a restart [default: 10s, or 60s in a call]
    #[arg(long, value_name = "TIME", value_parser = from_flag::<Time>)]
    pub(crate) hang_timeout: Option<Time>,
    #[serde(default)]
    #[arg(skip)]
    pub(crate) scopes: Vec<String>,
    #[serde(default)]
    #[arg(skip)]
    pub(crate) tools: BTreeMap<String, ToolConfig>,
    // From a host's file.
    #[serde(skip)]
    #[arg(skip)]
    pub(crate) tool_filter: access::NameFilter,
}

impl UpstreamConfig {
    /// Reads an upstream's keys, such as `json!({ "command": ["python", "server.py"] })`. Unlike
    /// a file's, its tools get no prefix unless it gives one, and no `${NAME}` is replaced.
    pub fn from_json(keys: Value) -> Result<Self, String> {
        read(keys).map_err(|mistake| mistake.to_string())
    }

    pub(crate) fn has_key(key: &str) -> bool {
        let tried = serde_json::from_value::<Self>(serde_json::json!({ key: null }));
        !tried.is_err_and(|error| error.to_string().starts_with("unknown field"))
    }
}

fn from_flag<T: TryFrom<Value>>(text: &str) -> Result<T, T::Error> {
    T::try_from(text.parse::<u64>().map_or(text.into(), Value::from))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Sharing {
    /// Share a 2026-07-28 server, and keep the callers of an older one apart
    #[default]
    Auto,
    /// All callers use the same processes
    Shared,
    /// A process for each subject, or each anonymous session
    PerCaller,
}

/// Adds the keys that any tool may have. Serde's `flatten` would lose the place of a mistake.
macro_rules! with_limits {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a table that describes a tool")]
        pub(crate) struct $name {
            $($own)*
            timeout: Option<Time>,
            max_concurrency: Option<Count>,
            max_queue: Option<usize>,
            rate_limit: Option<Rate>,
            token_budget: Option<TokenBudget>,
            #[serde(default)]
            scopes: Vec<String>,
            task: Option<bool>,
        }

        impl $name {
            pub(crate) fn limit(&self, tool: Tool) -> Tool {
                let tool = self.timeout.iter().fold(tool, |tool, it| tool.timeout(it.0));
                let tool = self.max_concurrency.iter().fold(tool, |t, it| t.max_concurrency(it.0));
                let tool = self.max_queue.into_iter().fold(tool, Tool::max_queue);
                let tool = self.rate_limit.iter().fold(tool, |tool, it| tool.rate_limit(it.0));
                let tool = self.token_budget.iter().fold(tool, |tool, it| tool.token_budget(it.0));
                let tool = self.scopes.iter().fold(tool, Tool::scope);
                self.task.into_iter().fold(tool, Tool::task)
            }
        }
    };
}

with_limits!(ToolConfig {
    pub(crate) hidden: Option<bool>,
});

with_limits!(CommandConfig {
    pub(crate) description: String,
    pub(crate) command: Vec<Words>,
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub(crate) stdin: Option<String>,
    #[serde(default)]
    pub(crate) env: BTreeMap<String, Scalar>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) max_output: Option<Size>,
    pub(crate) success_codes: Option<Vec<i32>>,
    pub(crate) read_only: Option<bool>,
    pub(crate) destructive: Option<bool>,
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { type = \"string\" }")]
pub(crate) struct Parameter {
    #[serde(default, rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) description: Option<String>,
    pub(crate) default: Option<Value>,
    #[serde(default)]
    pub(crate) optional: bool,
    /// Whether it takes a list of its type.
    #[serde(default)]
    pub(crate) list: bool,
    pub(crate) choices: Option<Vec<Value>>,
    pub(crate) min: Option<serde_json::Number>,
    pub(crate) max: Option<serde_json::Number>,
    pub(crate) pattern: Option<String>,
    /// What a boolean becomes when it is true.
    pub(crate) flag: Option<String>,
    #[serde(default)]
    pub(crate) allow_dash: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
}

/// Something wrong, and the keys that lead to it.
pub(crate) struct Mistake {
    pub(crate) keys: Vec<String>,
    pub(crate) message: String,
}

impl Mistake {
    pub(crate) fn at(keys: &[&str], message: impl Into<String>) -> Self {
        Self { keys: keys.iter().map(|&key| key.into()).collect(), message: message.into() }
    }

    pub(crate) fn under(mut self, keys: &[&str]) -> Self {
        self.keys.splice(..0, keys.iter().map(|&key| key.into()));
        self
    }
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.keys.is_empty() {
            true => f.write_str(&self.message),
            false => write!(f, "{}: {}", self.keys.join("."), self.message),
        }
    }
}

pub(crate) fn read<T: DeserializeOwned>(value: Value) -> Result<T, Mistake> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let key = |segment: &serde_path_to_error::Segment| match segment {
            serde_path_to_error::Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        Mistake { keys: error.path().iter().map(key).collect(), message: error.inner().to_string() }
    })
}

pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// The text with `_` for each character that a tool's name cannot have.
pub(crate) fn as_name(text: &str) -> String {
    text.replace(|it| !is_name_character(it), "_")
}

/// Whether a tool's name may have it.
pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}
