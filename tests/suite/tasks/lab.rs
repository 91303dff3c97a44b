//! A server in this process, whose tasks do nothing until the test lets them.

use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::runtime::Runtime;
use callboard::tokio::time::sleep;
use callboard::{Revision, RpcError, RunningServer};

use super::client::TaskClient;
use crate::support::memory::Journal;
use crate::support::metrics::{Metrics, Scrape};
use crate::support::process::ANY_PORT;

#[data]
pub(super) struct Named {
    pub(super) name: String,
}

/// Waits for the test to note `event`.
pub(super) async fn cue(context: &Context, event: &str) -> Result<(), ToolError> {
    let journal = context.state::<Journal>()?;
    while !journal.events().iter().any(|noted| noted == event) {
        if context.is_cancelled() {
            journal.note(format!("stopped before {event}"));
        }
        context.check_cancelled()?;
        sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

/// Notes `start NAME`, reports progress, and ends when the test notes `end NAME`.
#[tool(task)]
pub(super) async fn held(
    context: Context,
    journal: State<Journal>,
    name: String,
) -> Result<Named, ToolError> {
    context.report(Progress::new(1).of(2).message("Halfway"));
    journal.note(format!("start {name}"));
    cue(&context, &format!("end {name}")).await?;
    Ok(Named { name })
}

#[tool(task)]
async fn ends(how: String) -> Result<&'static str, ToolError> {
    match &*how {
        "tool_error" => Err(ToolError::new("try a smaller one")),
        "protocol" => Err(ToolError::protocol(RpcError::new(7, "on purpose"))),
        "foreign" => Err(std::io::Error::other("hunter2").into()),
        "panic" => panic!("hunter2"),
        _ => Ok("done"),
    }
}

#[tool(task)]
async fn asks_twice(context: Context, journal: State<Journal>) -> Result<String, ToolError> {
    journal.note("start asking");
    let first = context.elicit::<Named>("First?").await?.accepted()?;
    let second = context.elicit::<Named>("Second?").await?.accepted()?;
    Ok(format!("{} and {}", first.name, second.name))
}

#[tool(task)]
async fn resolves(
    journal: State<Journal>,
    #[resolve(Form::new("Who?"))] user: Answer<Named>,
) -> Result<String, ToolError> {
    journal.note("start greeting");
    Ok(format!("Hello, {}", user.accepted()?.name))
}

#[tool(task, requires(tasks))]
async fn tasks_only() -> u32 {
    7
}

#[tool]
pub(super) async fn ordinary() -> u32 {
    7
}

/// No call gets a handle unless a test shortens the wait.
pub(super) fn server() -> Server {
    Server::new("lab")
        .store("memory")
        .handle_after(Duration::from_secs(3600))
        .state(Journal::default())
        .tool(held)
        .tool(ends)
        .tool(asks_twice)
        .tool(resolves)
        .tool(tasks_only)
        .tool(ordinary)
}

pub(super) fn named(name: &str) -> Value {
    json!({ "name": name })
}

/// A server on HTTP.
pub(super) struct Lab {
    pub(super) journal: Journal,
    running: RunningServer,
    _event_loop: Runtime,
}

impl Lab {
    pub(super) fn start(server: Server) -> Self {
        let event_loop = Runtime::new().unwrap();
        let running = event_loop.block_on(server.http(ANY_PORT).admin("off").start()).unwrap();
        let journal = Journal::clone(&running.handle().state::<Journal>().unwrap());
        Self { journal, running, _event_loop: event_loop }
    }

    /// A new server, and a client of it.
    pub(super) fn with_client(server: Server, era: Revision) -> (Self, TaskClient) {
        let lab = Self::start(server);
        let client = lab.client(era);
        (lab, client)
    }

    pub(super) fn client(&self, era: Revision) -> TaskClient {
        TaskClient::connect(self.running.http_address().unwrap(), era)
    }

    /// The names of the bodies that have started, in order.
    pub(super) fn started(&self) -> Vec<String> {
        let events = self.journal.events();
        events.iter().filter_map(|event| Some(event.strip_prefix("start ")?.into())).collect()
    }
}

impl Scrape for Lab {
    fn metrics(&self) -> Metrics {
        Metrics(self.running.handle().metrics())
    }
}
