//! Tools that run as tasks.

use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio;

/// Say hello, as an ordinary call.
#[tool]
async fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

/// Take some seconds.
#[tool(task)]
async fn slow_compute(
    #[arg(default, min = 0, max = 3600)] seconds: f64,
    #[arg(default)] label: String,
) -> String {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
    format!("Finished {label}")
}

/// End in an error for the model. Only clients with tasks may call it.
#[tool(task, requires(tasks))]
async fn failing_job() -> Result<(), ToolError> {
    Err(ToolError::new("this job always fails"))
}

/// End in a crash.
#[tool(task)]
async fn protocol_error_job() -> Result<(), ToolError> {
    Err(ToolError::internal("this job always crashes"))
}

#[data]
struct Confirmed {
    confirm: bool,
}

#[data]
struct Named {
    name: String,
}

/// Ask in mid-task whether to delete a file, and delete nothing.
#[tool(task)]
async fn confirm_delete(context: Context, filename: String) -> Result<String, ToolError> {
    let answer = context.elicit::<Confirmed>(format!("Delete {filename}?")).await?.accepted()?;
    Ok(format!("{} {filename}", if answer.confirm { "Deleted" } else { "Kept" }))
}

/// Ask two questions at once in mid-task.
#[tool(task)]
async fn multi_input(context: Context) -> Result<String, ToolError> {
    let (named, confirmed) = tokio::try_join!(
        context.elicit::<Named>("Who are you?"),
        context.elicit::<Confirmed>("Are you sure?"),
    )?;
    Ok(format!("{}: {}", named.accepted()?.name, confirmed.accepted()?.confirm))
}

/// Ask for a name before there is a task, and greet it in the task.
#[tool(task)]
async fn test_tool_with_task(
    #[resolve(Form::new("Who are you?"))] user_name: Answer<Named>,
) -> Result<String, ToolError> {
    Ok(format!("Hello, {}!", user_name.accepted()?.name))
}

pub(crate) fn server() -> Server {
    Server::new("tasks")
        .tool(greet)
        .tool(slow_compute)
        .tool(failing_job)
        .tool(protocol_error_job)
        .tool(confirm_delete)
        .tool(multi_input)
        .tool(test_tool_with_task)
}
