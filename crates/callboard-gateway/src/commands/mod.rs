//! Tools that are commands.

mod excerpt;
mod schema;
mod template;

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use callboard::{JsonObject, Tool, ToolCall, ToolError, ToolResult};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::config::{CommandConfig, Mistake, is_name_character};
use crate::program::Program;
use excerpt::Excerpt;
use schema::schema_of;
use template::Template;

/// About 16,000 tokens, which most hosts take whole.
const MAX_OUTPUT: usize = 64 << 10;
/// Each call is a process, so the server's own limit of thousands is far too many.
const MAX_CONCURRENCY: usize = 32;
/// A process that the command left behind may hold its output open for ever.
const OUTPUT_AFTER_EXIT: Duration = Duration::from_secs(1);

struct CommandTool {
    program: Program,
    template: Template,
    defaults: JsonObject,
    max_output: usize,
    success_codes: Vec<i32>,
}

pub(crate) fn define(name: &str, config: &CommandConfig) -> Result<Tool, Mistake> {
    if name.is_empty() || !name.chars().all(is_name_character) {
        return Err(Mistake::at(&[], "a name has only ASCII letters, digits, `_`, `-` and `.`"));
    }
    let (program, template) = Template::parse(config)?;
    let (mut properties, mut defaults, mut required) =
        (JsonObject::new(), JsonObject::new(), Vec::new());
    for (name, parameter) in &config.parameters {
        let schema = schema_of(parameter).map_err(|it| it.under(&["parameters", name]))?;
        properties.insert(name.clone(), schema);
        match &parameter.default {
            Some(default) => _ = defaults.insert(name.clone(), default.clone()),
            None if parameter.optional || parameter.flag.is_some() => {}
            None => required.push(name),
        }
    }
    let command = Arc::new(CommandTool {
        program: Program::new(program, &config.env, config.cwd.as_deref()),
        template,
        defaults,
        max_output: config.max_output.map_or(MAX_OUTPUT, |size| size.0),
        success_codes: config.success_codes.clone().unwrap_or(vec![0]),
    });
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    let tool = Tool::with_schema(name, schema, move |call| command.clone().run(call));
    let tool = tool.description(&config.description).max_concurrency(MAX_CONCURRENCY);
    let tool = config.read_only.into_iter().fold(tool, Tool::read_only);
    Ok(config.limit(config.destructive.into_iter().fold(tool, Tool::destructive)))
}

pub(crate) fn program_of(config: &CommandConfig) -> Option<Program> {
    let (program, _) = Template::parse(config).ok()?;
    Some(Program::new(program, &config.env, config.cwd.as_deref()))
}

impl CommandTool {
    async fn run(self: Arc<Self>, call: ToolCall) -> Result<ToolResult, ToolError> {
        let mut values = self.defaults.clone();
        values.extend(call.arguments()?.into_iter().filter(|(_, value)| !value.is_null()));
        let arguments = self.template.arguments(&values).map_err(ToolError::new)?;
        let input = self.template.stdin.as_ref().map(|word| word.fill(&values, 0, false));
        let input = input.transpose().map_err(ToolError::new)?.flatten().unwrap_or_default();

        let mut command = self.program.command();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = call.context().spawn(&mut command)?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut output, mut errors) =
            (Excerpt::new(self.max_output), Excerpt::new(self.max_output));
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command is free not to read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let linger = async {
            let _ = child.wait().await;
            tokio::time::sleep(OUTPUT_AFTER_EXIT).await;
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(feed, output.read(stdout), errors.read(stderr)) } => {}
            () = linger => {}
        }
        let status = child.wait().await?;
        call.context().check_cancelled()?;

        let is_error = !status.code().is_some_and(|code| self.success_codes.contains(&code));
        let (output, errors) = (output.into_text(), errors.into_text());
        let mut blocks = Vec::new();
        blocks.extend(is_error.then(|| format!("The command failed ({status}).")));
        blocks.extend((!output.is_empty() || !is_error).then_some(output));
        blocks.extend((!errors.is_empty()).then(|| format!("Standard error:\n{errors}")));
        Ok(ToolResult { is_error, ..ToolResult::new(blocks) })
    }
}
