//! Tools that run in a worker or start children.

use std::hint::black_box;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::io::AsyncReadExt;
use callboard::{tokio, tracing};

fn tree() -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", "sleep 600 & wait"]);
    shell
}

/// Start a shell that starts a child of its own, and wait for it.
#[tool]
async fn spawn_tree(context: Context) -> Result<&'static str, ToolError> {
    context.spawn(&mut tree())?.wait().await?;
    Ok("done")
}

/// Start a shell and a child of it that report SIGTERM or ignore it, wait, and leave them running.
#[tool]
async fn leave_tree(
    context: Context,
    #[arg(default)] stubborn: bool,
    #[arg(default)] ms: u64,
) -> Result<&'static str, ToolError> {
    let on_term = if stubborn { "" } else { "echo [tree] terminated >&2; exit" };
    // The child says when it is ready: until its `exec`, the shell's trap would swallow the signal.
    let script = format!("trap '{on_term}' TERM; sh -c 'echo; exec sleep 600' & wait");
    let mut shell = Command::new("sh");
    let mut child = context.spawn(shell.args(["-c", &script]).stdout(Stdio::piped()))?;
    tracing::debug!("[tree] leads group {}", child.id());
    if let Some(output) = &mut child.stdout {
        output.read_u8().await?;
    }
    tokio::time::sleep(Duration::from_millis(ms)).await;
    Ok("done")
}

#[data]
struct Written {
    stdout: usize,
    stderr: usize,
    code: Option<i32>,
}

/// Run a command that writes this many bytes to each stream and exits, and measure its output.
#[tool]
async fn run_writer(
    context: Context,
    #[arg(default)] stdout: u64,
    #[arg(default)] stderr: u64,
    #[arg(default)] code: u8,
) -> Result<Written, ToolError> {
    let script = format!("yes | head -c {stderr} >&2; yes | head -c {stdout}; exit {code}");
    let output = context.output(Command::new("sh").args(["-c", &script])).await?;
    let (stdout, stderr) = (output.stdout.len(), output.stderr.len());
    Ok(Written { stdout, stderr, code: output.status.code() })
}

#[data]
#[serde(rename_all = "lowercase")]
enum Fault {
    Ok,
    Segfault,
    Abort,
    Spin,
    Allocate,
    Overflow,
    Panic,
}

/// Fail in a worker process.
#[tool(isolated, timeout = "1s", memory_limit = "256MiB")]
fn isolated(how: Fault) -> &'static str {
    match how {
        Fault::Ok => {}
        #[expect(unsafe_code, reason = "only the processor can raise a real segfault")]
        // SAFETY: not safe. The first page is never mapped, and the fault is the point.
        Fault::Segfault => unsafe { std::ptr::dangling_mut::<u64>().write_volatile(1) },
        Fault::Abort => std::process::abort(),
        Fault::Spin => while black_box(true) {},
        Fault::Allocate => {
            let blocks = std::iter::repeat_with(|| vec![1u8; 1 << 20]);
            black_box(blocks.take(black_box(usize::MAX)).filter(|_| true).collect::<Vec<_>>());
        }
        Fault::Overflow => _ = descend(0),
        Fault::Panic => panic!("the password is hunter2"),
    }
    "done"
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) + 1 } else { depth }
}

/// How many calls this process has served.
#[derive(Default)]
struct Served(AtomicU64);

#[data]
struct Agreement {
    ok: bool,
}

#[data]
struct Visit {
    pid: u32,
    served: u64,
    text: String,
    agreed: Option<bool>,
}

/// In a worker: start children, ask the user, report progress, and say which process served.
#[tool(isolated)]
async fn isolated_visit(
    context: Context,
    served: State<Served>,
    #[arg(default)] text: String,
    #[arg(default)] steps: u64,
    #[arg(default)] step_ms: u64,
    #[arg(default)] ask: bool,
    #[arg(default)] spawn: bool,
) -> Result<Visit, ToolError> {
    let served = served.0.fetch_add(1, Ordering::Relaxed) + 1;
    if spawn {
        context.spawn(&mut tree())?;
    }
    let mut agreed = None;
    if ask {
        agreed = Some(context.elicit::<Agreement>("Go ahead?").await?.accepted()?.ok);
    }
    for step in 1..=steps {
        context.check_cancelled()?;
        tokio::time::sleep(Duration::from_millis(step_ms)).await;
        context.progress(step, steps);
    }
    Ok(Visit { pid: std::process::id(), served, text, agreed })
}

/// In a worker: start children, report progress, and then block the event loop for good.
#[tool(isolated)]
async fn isolated_spin(context: Context) -> Result<&'static str, ToolError> {
    context.spawn(&mut tree())?;
    context.progress(1, 2);
    while black_box(true) {}
    Ok("done")
}

pub(crate) fn server() -> Server {
    Server::new("processes")
        .state(Served::default())
        .tool(spawn_tree)
        .tool(leave_tree)
        .tool(run_writer)
        .tool(isolated)
        .tool(isolated_spin)
        .tool(isolated_visit)
}
