//! One event as one line, with the call that it came from.

use std::fmt::{self, Write};
use std::io::IsTerminal;
use std::time::SystemTime;

use callboard_protocol::JsonObject;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::runtime::Call;
use crate::settings::LogFormat;

pub(super) struct LineFormat {
    format: LogFormat,
    has_colour: bool,
}

impl LineFormat {
    pub(super) fn new(format: LogFormat) -> Self {
        let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Self { format, has_colour }
    }

    fn write_text(
        &self,
        out: &mut Writer<'_>,
        level: Level,
        mut fields: JsonObject,
    ) -> fmt::Result {
        let colour = match level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 34,
        };
        match self.has_colour {
            true => write!(out, "\x1b[{colour}m{level:>5}\x1b[0m ")?,
            false => write!(out, "{level:>5} ")?,
        }
        let [message, backtrace] = ["message", "backtrace"].map(|name| fields.shift_remove(name));
        // Whatever a client put in it, a message cannot start a line or steer a terminal.
        for letter in message.as_ref().and_then(Value::as_str).unwrap_or_default().chars() {
            // With the line separators and the marks that reorder text.
            match letter.is_control()
                || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            {
                true => write!(out, "{}", letter.escape_debug())?,
                false => out.write_char(letter)?,
            }
        }
        for (name, value) in fields {
            match value {
                Value::String(text) => write!(out, " {name}={text:?}")?,
                other => write!(out, " {name}={other}")?,
            }
        }
        let mut frames = backtrace.iter().filter_map(Value::as_str).flat_map(str::lines);
        frames.try_for_each(|frame| write!(out, "\n    {frame}"))?;
        out.write_char('\n')
    }
}

impl<S, N> FormatEvent<S, N> for LineFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        Call::with_current(|call| {
            fields
                .entry(call.entry.info.kind)
                .or_insert_with(|| call.entry.info.name.clone().into());
            fields.entry("call").or_insert(call.id.into());
            call.input
                .task_run()
                .map(|it| fields.entry("task").or_insert_with(|| it.task.clone().into()));
            fields.extend(call.trace.id.map(|id| ("trace_id".into(), id.to_string().into())));
        });
        let mut spans = String::new();
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            let extensions = span.extensions();
            let own = extensions.get::<FormattedFields<N>>().map_or("", |own| own);
            write!(spans, "{}{}{{{own}}}", if spans.is_empty() { "" } else { ":" }, span.name())?;
        }
        fields.extend((!spans.is_empty()).then(|| ("spans".into(), spans.into())));

        let (time, about) = (humantime::format_rfc3339_micros(SystemTime::now()), event.metadata());
        if self.format == LogFormat::Text {
            write!(out, "{time} ")?;
            return self.write_text(&mut out, *about.level(), fields);
        }
        let time = time.to_string();
        let head =
            [("timestamp", &*time), ("level", about.level().as_str()), ("target", about.target())];
        for (place, (name, value)) in head.into_iter().enumerate() {
            fields.shift_insert(place, name.into(), value.into());
        }
        writeln!(out, "{}", Value::Object(fields))
    }
}

#[derive(Default)]
struct Fields(JsonObject);

macro_rules! record {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            // These come from the `log` crate, and say where its macro was.
            if !field.name().starts_with("log.") {
                self.0.insert(field.name().into(), value.into());
            }
        }
    )*};
}

impl Visit for Fields {
    record!(record_str: &str, record_bool: bool, record_i64: i64, record_u64: u64, record_f64: f64);

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
