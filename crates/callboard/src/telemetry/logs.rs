//! The server's own log, on standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::hosting::settings::Settings;

/// When no one reads standard error, lines past this many are dropped and the server goes on.
const MOST_UNWRITTEN_LINES: usize = 4096;

/// Sets up logging, unless the program has its own. Dropping the guard flushes the log.
pub(crate) fn install(settings: &Settings) -> Option<WorkerGuard> {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_UNWRITTEN_LINES)
        .thread_name("callboard-log")
        .finish(std::io::stderr());
    // ractor opens two spans for each actor, which would cost more than the call.
    let filter =
        settings.log.parse::<Targets>().unwrap_or_default().with_target("ractor", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(filter).with(lines).try_init().ok()?;

    // The standard hook writes to standard error itself, and would wait on it.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace =
            Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
        tracing::error!(
            cause = panic.payload_as_str(),
            at = panic.location().map(tracing::field::display),
            backtrace = backtrace.map(tracing::field::display),
            "panicked",
        );
    }));
    Some(guard)
}
