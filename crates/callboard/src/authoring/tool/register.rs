//! Checking a tool's definition as it joins a server, and holding its results to it.

use std::sync::Arc;

use callboard_protocol::headers::Mirror;
use callboard_protocol::{Definition, Revision, ToolDefinition, ToolResult};
use serde_json::Value;

use super::{OutputSchema, Tool};
use crate::isolation::pool::Workers;
use crate::output::SMALLEST_BUDGET;
use crate::runtime::Runtime;
use crate::runtime::entry::{Body, Entry, ToolBody};
use crate::runtime::reading::unhurried;
use crate::runtime::scope::Scope;
use crate::{DefinitionError, HandlerError};
use callboard_schema::{Conversion, Direction, Rules, portable};

/// Hosts put the server's name in front of a tool's, and cut the whole at 64 characters.
const LONG_NAME: usize = 48;
/// Codex strips the descriptions from a larger schema.
const LARGE_SCHEMA: usize = 5000;
/// Each is a process with its own copy of the state. A machine with more cores gets one for each.
const WORKERS_FOR_ONE_TOOL: usize = 8;

impl Tool {
    pub(crate) fn register(
        self,
        runtime: &Runtime,
        scope: &Arc<Scope>,
    ) -> Result<Entry, DefinitionError> {
        self.common.register("tool", (runtime, scope), |common| {
            check_name(&common.name)?;
            if self.memory_limit.is_some() && !self.is_isolated {
                return Err("`memory_limit` needs `isolated`".into());
            }
            let mut middleware: Vec<_> =
                scope.middleware.iter().cloned().chain(self.middleware).collect();
            let mut workers = None;
            if runtime.isolation.is_worker() {
                // The server has already run the middleware, and sends one call at a time.
                (common.max_concurrency, middleware) = (Some(1), Vec::new());
            } else if self.is_isolated {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                common.max_concurrency.get_or_insert(cores.max(WORKERS_FOR_ONE_TOOL));
                workers = Workers::for_tool(runtime, &common.name)?;
            }
            let task = self.task.into_policy(common, runtime)?;
            let token_budget = self.token_budget.unwrap_or(runtime.settings.token_budget);
            if token_budget.is_some_and(|budget| budget < SMALLEST_BUDGET) {
                return Err(format!("a token budget must be at least {SMALLEST_BUDGET}"));
            }
            let input_schema = std::mem::take(&mut common.input.schema);
            let is_forwarded = matches!(self.output, OutputSchema::Forwarded(_));
            let (output_schema, output_rules) =
                if self.is_structured { self.output.compile()? } else { (None, None) };
            if !is_forwarded
                && [Some(&input_schema), output_schema.as_ref()]
                    .iter()
                    .flatten()
                    .any(|s| s["type"] != "object")
            {
                return Err("the root of a schema must have `\"type\": \"object\"`".into());
            }
            let definition = ToolDefinition {
                name: common.name.clone(),
                input_schema,
                output_schema,
                title: common.title.take(),
                description: common.description.take(),
                annotations: self.annotations,
                execution: None,
                icons: common.icons.take(),
                meta: common.meta.take(),
            };
            let mirrors = Mirror::all_in(&definition.input_schema)?;
            warn_of_host_limits(&definition);
            let metrics = runtime.metrics.tool(&definition.name);
            let tool = ToolBody {
                definition,
                handler: workers.clone().map_or(self.handler, |workers| Box::new(workers)),
                middleware,
                workers,
                memory_limit: self.memory_limit,
                token_budget: token_budget.filter(|_| !runtime.isolation.is_worker()),
                task,
                mirrors,
                is_structured: self.is_structured,
                is_forwarded,
                output_rules,
                metrics,
            };
            let json = tool.definition_for(Revision::MODERN, false).to_json(Revision::MODERN);
            runtime.tokens.record_definition(&json, &tool.metrics.definition_tokens);
            Ok(Body::Tool(Box::new(tool)))
        })
    }
}

impl OutputSchema {
    fn compile(self) -> Result<(Option<Value>, Option<Rules>), String> {
        Ok(match self {
            Self::Derived(None) => (None, None),
            Self::Forwarded(schema) => (schema, None),
            Self::Derived(Some(schema)) => {
                let rules = Some(Rules::derived(&schema)?).filter(Rules::has_limits);
                (Some(portable(schema, Direction::Output)), rules)
            }
            #[cfg(feature = "json-schema")]
            Self::HandWritten(schema, rules) => (Some(schema), Some(*rules?)),
        })
    }
}

impl ToolBody {
    /// Holds a result to what the tool's definition promises.
    pub(crate) fn checked(&self, mut result: ToolResult) -> Result<ToolResult, HandlerError> {
        if !self.is_structured {
            result.structured_content = None;
        }
        if result.is_error || self.is_forwarded || self.definition.output_schema.is_none() {
            return Ok(result);
        }
        let broken =
            |cause| HandlerError::internal(format!("the result breaks its schema: {cause}"));
        let json = result.structured_content.as_ref().map(|json| json.get());
        let json = json.ok_or_else(|| broken("it has no structured content".into()))?;
        if let Some(rules) = &self.output_rules {
            let checked = unhurried(json.len(), || rules.check(json, Conversion::Strict));
            let problems = match rules.is_hand_written() {
                true => rules.judge(&checked.json.parse()?, checked.problems),
                false => checked.problems,
            };
            problems.into_result().map_err(|problems| broken(problems.to_string()))?;
        }
        Ok(result)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.len() > 128 || !name.chars().all(is_allowed) {
        return Err("a tool's name must be 1 to 128 ASCII letters, digits, `_`, `-` and `.`".into());
    }
    Ok(())
}

fn warn_of_host_limits(definition: &ToolDefinition) {
    let tool = definition.name.as_str();
    if tool.len() > LONG_NAME {
        tracing::warn!(tool, "long name: hosts add a prefix and cut it at 64 characters");
    }
    let bytes = definition.input_schema.to_string().len();
    if bytes > LARGE_SCHEMA {
        tracing::warn!(
            tool,
            bytes,
            "large schema: some hosts strip its descriptions past 5000 bytes"
        );
    }
}
