//! Tools that run in a worker or start children.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callboard::prelude::*;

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
        callboard::tokio::time::sleep(Duration::from_millis(step_ms)).await;
        context.progress(step, steps);
    }
    Ok(Visit { pid: std::process::id(), served, text, agreed })
}

pub(crate) fn server() -> Server {
    Server::new("processes")
        .state(Served::default())
        .tool(spawn_tree)
        .tool(isolated)
        .tool(isolated_visit)
}
