//! The process's subscriber: a log on standard error, and spans if anything wants them.

use std::backtrace::{Backtrace, BacktraceStatus};

use opentelemetry_sdk::trace::SdkTracer;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::log_lines::LineFormat;
use crate::settings::Settings;
use crate::trace::SPAN_TARGET;

/// When no one reads standard error, lines past this many are dropped and the server goes on.
const MOST_UNWRITTEN_LINES: usize = 4096;

/// Sets up logging, unless the program has its own. Dropping the guard flushes spans and lines.
pub(crate) fn install_log(server: &str, settings: &Settings) -> Option<impl Sized + use<>> {
    if tracing::dispatcher::has_been_set() {
        return None;
    }
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_UNWRITTEN_LINES)
        .thread_name("callboard-log")
        .finish(std::io::stderr());
    // ractor opens two spans for each actor, which would cost more than the call.
    let chosen =
        settings.log.parse::<Targets>().unwrap_or_default().with_target("ractor", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer()
        .event_format(LineFormat::new(settings.log_format))
        .with_writer(writer)
        .with_filter(chosen.clone().with_target(SPAN_TARGET, LevelFilter::OFF));

    let export = wants_export().then(|| start_export(server));
    let spans = export.as_ref().and_then(|export| export.as_ref().ok()).map(|(tracer, _)| {
        // A quiet log does not thin out the traces.
        let level = chosen.default_level().unwrap_or(LevelFilter::OFF).max(LevelFilter::INFO);
        let layer = tracing_opentelemetry::layer().with_tracer(tracer.clone());
        let layer = layer.with_location(false).with_threads(false).with_target(false);
        // Callboard's own lines stay in the log: the cause of a crash can quote an argument.
        let kept = (chosen.with_default(level))
            .with_target("callboard::", LevelFilter::OFF)
            .with_target(SPAN_TARGET, LevelFilter::INFO);
        layer.with_tracked_inactivity(false).with_filter(kept)
    });
    let registry = tracing_subscriber::registry().with(lines);
    match spans {
        Some(spans) => registry.with(spans).try_init().ok()?,
        // An absent layer would still make every span worth creating.
        None => registry.try_init().ok()?,
    }
    if let Some(Err(cause)) = &export {
        tracing::warn!(cause, "traces are not exported");
    }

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
    Some((export, guard))
}

pub(super) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn wants_export() -> bool {
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    let is_asked_for = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|name| name.trim() == "otlp"),
        None => endpoints.into_iter().any(|name| variable(name).is_some()),
    };
    is_asked_for && variable("OTEL_SDK_DISABLED").as_deref() != Some("true")
}

#[cfg(feature = "otlp")]
fn start_export(server: &str) -> Result<(SdkTracer, super::otlp::Exporter), String> {
    super::otlp::Exporter::start(server).map(|exporter| (exporter.tracer(), exporter))
}

#[cfg(not(feature = "otlp"))]
fn start_export(_: &str) -> Result<(SdkTracer, ()), String> {
    Err("this server was built without callboard's `otlp` feature".into())
}
