//! The kinds of setting, and how each is written on a command line.

use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches};

use super::{LogFormat, Rate};

pub(crate) trait Kind: 'static {
    /// What a setting holds.
    type Value;
    /// What one flag or builder call gives.
    type Given: Clone + Send + Sync + 'static;
    const PLACEHOLDER: &'static str;

    fn parse(text: &str) -> Result<Self::Given, String>;
    fn set(value: &mut Self::Value, given: Self::Given);

    /// The value as a flag would give it, if it is worth showing as a default.
    fn show(_: &Self::Value) -> Option<String> {
        None
    }

    fn adjust(flag: Arg) -> Arg {
        flag
    }
}

pub(super) fn flag<K: Kind>(name: &'static str, help: &str, default: &K::Value) -> Arg {
    let default = K::show(default).map(|value| format!(" [default: {value}]")).unwrap_or_default();
    let flag = Arg::new(name)
        .long(name.replace('_', "-"))
        .env(format!("CALLBOARD_{}", name.to_uppercase()))
        .hide_env_values(true)
        .value_name(K::PLACEHOLDER)
        .help(format!("{}{default}", help.trim()))
        // An empty variable counts as unset, as deployment files often have them.
        .value_parser(|text: &str| {
            Some(text.trim()).filter(|it| !it.is_empty()).map(K::parse).transpose()
        });
    K::adjust(flag)
}

pub(super) fn apply<K: Kind>(name: &str, given: &mut ArgMatches, value: &mut K::Value) {
    for one in given.remove_many::<Option<K::Given>>(name).into_iter().flatten().flatten() {
        K::set(value, one);
    }
}

/// Holds a value from the builder to the rules of its flag.
pub(super) fn check<K: Kind>(name: &str, value: &K::Value) -> Result<(), String> {
    let parsed = K::show(value).map(|text| K::parse(&text)).transpose();
    parsed.map(drop).map_err(|rule| format!("the setting {name} is invalid: {rule}"))
}

macro_rules! kinds {
    ($($kind:ident($placeholder:literal): $given:ty => $value:ty, $parse:expr $(, { $($more:tt)* })?;)*) => {$(
        pub(crate) struct $kind;

        impl Kind for $kind {
            type Value = $value;
            type Given = $given;
            const PLACEHOLDER: &'static str = $placeholder;

            fn parse(text: &str) -> Result<$given, String> {
                $parse(text)
            }

            fn set(value: &mut $value, given: $given) {
                Store::store(value, given);
            }

            $($($more)*)?
        }
    )*};
}

kinds! {
    Address("ADDR"): String => Option<String>, as_text, {
        fn show(value: &Option<String>) -> Option<String> {
            value.clone()
        }
    };
    // Never shown, since it may hold a password.
    Url("URL"): String => Option<String>, as_text;
    Secret("TOKEN"): String => Option<String>, as_text;
    File("FILE"): String => Option<String>, as_text;
    Name("NAME"): String => Option<String>, as_text;
    List("NAME"): String => Vec<String>, as_text, {
        fn adjust(flag: Arg) -> Arg {
            flag.action(ArgAction::Append).value_delimiter(',')
        }
    };
    Switch("BOOL"): bool => bool, switch, {
        fn adjust(flag: Arg) -> Arg {
            flag.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
    };
    Time("TIME"): Duration => Duration, time, {
        fn show(value: &Duration) -> Option<String> {
            Some(humantime::format_duration(*value).to_string())
        }
    };
    Size("SIZE"): usize => usize, size, {
        fn show(value: &usize) -> Option<String> {
            Some(bytesize::ByteSize(*value as u64).to_string())
        }
    };
    Count("N"): usize => usize, positive, {
        fn show(value: &usize) -> Option<String> {
            Some(value.to_string())
        }
    };
    CountOrNone("N"): usize => usize, count, {
        fn show(value: &usize) -> Option<String> {
            Some(value.to_string())
        }
    };
    OptionalCount("N"): usize => Option<usize>, positive, {
        fn show(value: &Option<usize>) -> Option<String> {
            value.map(|count| count.to_string())
        }
    };
    Frequency("RATE"): Rate => Option<Rate>, str::parse;
    Format("FORMAT"): LogFormat => LogFormat, log_format;
    Filter("FILTER"): String => String, filter, {
        fn show(value: &String) -> Option<String> {
            Some(value.clone())
        }
    };
}

/// A list grows with each value given. Anything else is replaced.
trait Store<Given> {
    fn store(&mut self, given: Given);
}

impl<T> Store<T> for T {
    fn store(&mut self, given: T) {
        *self = given;
    }
}

impl<T> Store<T> for Option<T> {
    fn store(&mut self, given: T) {
        *self = Some(given);
    }
}

impl<T> Store<T> for Vec<T> {
    fn store(&mut self, given: T) {
        self.push(given);
    }
}

fn as_text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

fn time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "expected a time such as 500ms, 30s or 24h".into())
}

fn size(text: &str) -> Result<usize, String> {
    let bytes =
        text.parse::<bytesize::ByteSize>().map(|size| size.as_u64()).ok().filter(|&it| it > 0);
    let bytes = bytes.ok_or("expected a size such as 4096, 64KiB or 32MiB")?;
    Ok(bytes.try_into().unwrap_or(usize::MAX))
}

fn count(text: &str) -> Result<usize, String> {
    text.replace('_', "").parse().map_err(|_| "expected a whole number".into())
}

fn positive(text: &str) -> Result<usize, String> {
    count(text).ok().filter(|&count| count > 0).ok_or("expected a whole number above 0".into())
}

fn log_format(text: &str) -> Result<LogFormat, String> {
    match &*text.to_lowercase() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("expected text or json".into()),
    }
}

fn filter(text: &str) -> Result<String, String> {
    let parsed = text.parse::<tracing_subscriber::filter::Targets>();
    parsed.map(|_| text.into()).map_err(|error| error.to_string())
}

impl std::str::FromStr for Rate {
    type Err = String;

    /// Reads a rate such as `10/s` or `500/15m`.
    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(calls, period)| {
            let period = time(period.trim()).or_else(|_| time(&format!("1{}", period.trim())));
            Some(Self::new(calls.trim().parse().ok().filter(|&calls| calls > 0)?, period.ok()?))
        });
        parsed.ok_or("expected a rate such as 10/s or 500/15m".into())
    }
}
