//! Tools that misbehave.

use std::process::Command;
use std::time::Duration;

use callboard::prelude::*;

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

pub(crate) fn server() -> Server {
    Server::new("faults")
        .tool(crash)
        .tool(crash_blocking)
        .tool(noisy)
        .tool(hang)
        .tool(hog)
        .tool(actors)
        .tool(kill_actor)
}
