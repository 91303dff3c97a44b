//! Tools that misbehave.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use callboard::prelude::*;
use callboard::{HandlerError, serde_json, tokio, tracing};

const LOOK_EVERY: Duration = Duration::from_millis(5);

#[data]
#[serde(rename_all = "lowercase")]
enum Crash {
    Panic,
    Error,
}

fn crash_now(how: Crash) -> Result<String, ToolError> {
    match how {
        Crash::Panic => panic!("the password is hunter2"),
        Crash::Error => Err(std::io::Error::other("the password is hunter2"))?,
    }
}

/// Fail on the event loop, with a secret in the message.
#[tool]
async fn crash(how: Crash) -> Result<String, ToolError> {
    crash_now(how)
}

/// Fail on a thread, with a secret in the message.
#[tool]
fn crash_blocking(how: Crash) -> Result<String, ToolError> {
    crash_now(how)
}

/// Print, and run a child that uses the standard streams.
#[tool]
fn noisy() -> Result<&'static str, ToolError> {
    print!("no newline");
    std::io::Write::flush(&mut std::io::stdout())?;
    Command::new("sh").args(["-c", "echo child; cat"]).status()?;
    Ok("done")
}

/// Never return.
#[tool(timeout = "300ms")]
fn hang() -> String {
    loop {
        std::thread::park();
    }
}

/// Block the event loop.
#[tool]
async fn hog(ms: u64) -> &'static str {
    std::thread::sleep(Duration::from_millis(ms));
    "done"
}

/// Count the live actors of a kind, not counting this call's.
#[tool]
async fn actors(context: Context, kind: String) -> usize {
    let all = context.server().actors();
    let count = all.iter().filter(|actor| actor.kind.label() == kind).count();
    count.saturating_sub(usize::from(kind == "execution"))
}

/// Kill one of the live actors of a kind, counting from the oldest, and say if there was one.
#[tool]
async fn kill_actor(context: Context, kind: String, #[arg(default)] index: usize) -> bool {
    let mut chosen = context.server().actors();
    chosen.retain(|actor| actor.kind.label() == kind);
    chosen.sort_by_key(|actor| actor.id);
    chosen.get(index).is_some_and(|actor| context.server().kill_actor(actor.id))
}

/// What a handler does once it has started.
#[data]
#[derive(Default)]
#[serde(rename_all = "lowercase")]
enum Conduct {
    /// Return the tag.
    #[default]
    Answer,
    /// Fail, with the tag as the message.
    Refuse,
    Panic,
    /// Wait until the call is over, and then take a moment to clean up.
    Tidy,
    /// Wait until the call is over, and then never return.
    Linger,
}

#[data]
struct Script {
    #[serde(default)]
    how: Conduct,
    /// Names the call in its progress, its result and the log.
    tag: String,
    /// First wait this long, heeding no cancellation.
    #[serde(default)]
    ms: u64,
    /// First wait for this file to exist, heeding no cancellation.
    until: Option<String>,
}

impl Script {
    /// For handlers that take only strings. Any other word is answered.
    fn named(how: String) -> Self {
        let conduct = serde_json::from_value(json!(how)).unwrap_or_default();
        Self { how: conduct, tag: how, ms: 0, until: None }
    }

    async fn play(self, context: &Context) -> Result<String, HandlerError> {
        self.begin(context);
        tokio::time::sleep(Duration::from_millis(self.ms)).await;
        while self.is_held() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        if let Conduct::Tidy | Conduct::Linger = self.how {
            context.cancelled().await;
            self.note("signalled");
            let is_brief = matches!(self.how, Conduct::Tidy);
            tokio::time::sleep(if is_brief { LOOK_EVERY } else { Duration::MAX }).await;
        }
        self.end()
    }

    fn play_blocking(self, context: &Context) -> Result<String, HandlerError> {
        self.begin(context);
        std::thread::sleep(Duration::from_millis(self.ms));
        while self.is_held() {
            std::thread::sleep(LOOK_EVERY);
        }
        if let Conduct::Tidy | Conduct::Linger = self.how {
            while !context.is_cancelled() {
                std::thread::sleep(LOOK_EVERY);
            }
            self.note("signalled");
            let is_brief = matches!(self.how, Conduct::Tidy);
            std::thread::sleep(if is_brief { LOOK_EVERY } else { Duration::MAX });
        }
        self.end()
    }

    fn begin(&self, context: &Context) {
        self.note("started");
        context.report(Progress::new(1).message(&self.tag));
    }

    fn is_held(&self) -> bool {
        self.until.as_ref().is_some_and(|file| !Path::new(file).exists())
    }

    fn end(&self) -> Result<String, HandlerError> {
        self.note("finished");
        match self.how {
            Conduct::Refuse => Err(HandlerError::new(&self.tag)),
            Conduct::Panic => crash_now(Crash::Panic),
            _ => Ok(self.tag.clone()),
        }
    }

    fn note(&self, event: &str) {
        tracing::debug!("[{:.40}] {event}", self.tag);
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.note("dropped");
    }
}

/// Follow a script on the event loop, logging each step at the debug level.
#[tool]
async fn act(context: Context, script: Script) -> Result<String, ToolError> {
    script.play(&context).await
}

/// Follow a script on a thread.
#[tool]
fn act_blocking(context: Context, script: Script) -> Result<String, ToolError> {
    script.play_blocking(&context)
}

/// Follow a script in a worker.
#[tool(isolated)]
fn act_isolated(context: Context, script: Script) -> Result<String, ToolError> {
    script.play_blocking(&context)
}

/// Follow a script, with one call running and one waiting at most.
#[tool(max_concurrency = 1, max_queue = 1)]
async fn act_alone(context: Context, script: Script) -> Result<String, ToolError> {
    script.play(&context).await
}

/// Behave as the URI says, on the event loop.
#[resource("act://async/{how}")]
async fn act_resource(context: Context, how: String) -> Result<String, ResourceError> {
    Script::named(how).play(&context).await
}

/// Behave as the URI says, on a thread.
#[resource("act://blocking/{how}")]
fn act_resource_blocking(context: Context, how: String) -> Result<String, ResourceError> {
    Script::named(how).play_blocking(&context)
}

/// Behave as the argument says, on the event loop.
#[prompt]
async fn act_prompt(context: Context, how: String) -> Result<String, PromptError> {
    Script::named(how).play(&context).await
}

/// Behave as the argument says, on a thread.
#[prompt]
fn act_prompt_blocking(context: Context, how: String) -> Result<String, PromptError> {
    Script::named(how).play_blocking(&context)
}

/// Answer twice an hour.
#[tool(rate_limit = "2/h")]
async fn rationed() -> &'static str {
    "done"
}

/// Say how many seconds are left until this call's deadline.
#[tool]
async fn time_left(context: Context) -> u64 {
    context.deadline().map_or(u64::MAX, |deadline| (deadline - Instant::now()).as_secs())
}

/// State that logs its clean-up.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        tracing::debug!("[state] dropped");
    }
}

pub(crate) fn server() -> Server {
    Server::new("faults")
        .lifespan(async || Ok::<_, String>(Lease))
        .on_shutdown(async |_: State<Lease>| tracing::debug!("[state] closed"))
        .tool(crash)
        .tool(crash_blocking)
        .tool(noisy)
        .tool(hang)
        .tool(hog)
        .tool(actors)
        .tool(kill_actor)
        .tool(act)
        .tool(act_blocking)
        .tool(act_isolated)
        .tool(act_alone)
        .tool(rationed)
        .tool(time_left)
        .resource(act_resource)
        .resource(act_resource_blocking)
        .prompt(act_prompt)
        .prompt(act_prompt_blocking)
}
