//! The kinds of value in a configuration.

use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A string, or a number or boolean that was written without its quotes.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Scalar(pub(crate) String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Bool(_) => Ok(Self(value.to_string())),
            // A fraction is refused, since 3.10 would become 3.1.
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err("expected a string, in quotes"),
        }
    }
}

/// One word, or a list of at least one.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Words(pub(crate) Vec<String>);

impl TryFrom<Value> for Words {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let values = match value {
            Value::Array(values) if values.is_empty() => return Err("the list is empty"),
            Value::Array(values) => values,
            one => vec![one],
        };
        let words = values.into_iter().map(|value| Scalar::try_from(value).map(|word| word.0));
        words.collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Count(pub(crate) usize);

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let count = value.as_u64().filter(|&count| count > 0).and_then(|it| it.try_into().ok());
        count.map(Self).ok_or("expected a whole number above 0")
    }
}

/// The library refuses a smaller one too, but for a hosted tool that would only leave it out.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Count")]
pub(crate) struct TokenBudget(pub(crate) usize);

impl TryFrom<Count> for TokenBudget {
    type Error = &'static str;

    fn try_from(Count(tokens): Count) -> Result<Self, Self::Error> {
        (tokens >= 200).then_some(Self(tokens)).ok_or("expected at least 200 tokens")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Time(pub(crate) Duration);

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let time = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        (time.filter(|time| !time.is_zero()).map(Self))
            .ok_or("expected a time with its unit, such as \"500ms\", \"30s\" or \"24h\"")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) struct Size(pub(crate) usize);

impl TryFrom<Scalar> for Size {
    type Error = &'static str;

    fn try_from(text: Scalar) -> Result<Self, Self::Error> {
        let bytes = text.0.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
        (bytes.filter(|&bytes| bytes > 0).and_then(|bytes| bytes.try_into().ok()).map(Self))
            .ok_or("expected a size such as 4096 or \"64KiB\"")
    }
}

/// A value that is written as the text which its `FromStr` reads.
pub(crate) struct Parsed<T>(pub(crate) T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Scalar::deserialize(from)?.0.parse().map(Self).map_err(D::Error::custom)
    }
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
