//! The kinds of value in a configuration.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// Declares a kind of value, with the way to read it from JSON or else to say what was expected.
macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident($type:ty) = |$value:ident| $read:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Deserialize)]
        #[serde(try_from = "Value")]
        pub(crate) struct $name(pub(crate) $type);

        impl TryFrom<Value> for $name {
            type Error = String;

            fn try_from($value: Value) -> Result<Self, String> {
                $read.map(Self).map_err(String::from)
            }
        }
    )*};
}

kinds! {
    /// A string, or a number or boolean that was written without its quotes.
    Scalar(String) = |value| text(value);
    /// One word, or a list of at least one.
    #[derive(Default)]
    Words(Vec<String>) = |value| match value {
        Value::Array(values) if values.is_empty() => Err("the list is empty"),
        Value::Array(values) => values.into_iter().map(text).collect(),
        one => text(one).map(|word| vec![word]),
    };
    #[derive(Copy)]
    Count(usize) = |value| above_zero(value.as_u64()).ok_or("expected a whole number above 0");
    /// The library refuses a smaller one too, but that would only leave an upstream's tool out.
    TokenBudget(usize) = |value| Some(Count::try_from(value)?.0)
        .filter(|&tokens| tokens >= 200)
        .ok_or("expected at least 200 tokens");
    #[derive(Copy)]
    Time(Duration) = |value| (value.as_str().and_then(|it| humantime::parse_duration(it).ok()))
        .filter(|time| !time.is_zero())
        .ok_or("expected a time with its unit, such as \"500ms\", \"30s\" or \"24h\"");
    #[derive(Copy)]
    Size(usize) = |value| above_zero(text(value)?.parse().ok().map(|it: bytesize::ByteSize| it.0))
        .ok_or("expected a size such as 4096 or \"64KiB\"");
    Rate(callboard::Rate) = |value| text(value)?.parse();
}

fn text(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) => Ok(value.to_string()),
        // A fraction is refused, since 3.10 would become 3.1.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err("expected a string, in quotes"),
    }
}

fn above_zero(number: Option<u64>) -> Option<usize> {
    number.filter(|&number| number > 0)?.try_into().ok()
}

/// Replaces `${NAME}`, `${env:NAME}` and `${NAME:-default}`. `$${` is a plain `${`.
pub(crate) fn expand_variables(text: &str) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or("a `${` has no `}`")?;
        let inside = inside.strip_prefix("env:").unwrap_or(inside);
        let value = match inside.split_once(":-") {
            Some((name, default)) => {
                std::env::var(name).ok().filter(|it| !it.is_empty()).unwrap_or(default.into())
            }
            None => std::env::var(inside).map_err(|_| {
                format!("the variable {inside} is not set; for a plain `${{`, write `$${{`")
            })?,
        };
        expanded.push_str(&value);
        rest = after;
    }
    Ok(expanded + rest)
}
