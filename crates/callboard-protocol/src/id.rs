//! Request ids and progress tokens.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::Raw;

/// A request's id or a progress token. `1` and `"1"` differ; `1` and `1.0` do not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RequestId {
    /// An integer.
    Number(i128),
    /// A string.
    Text(Box<str>),
}

impl RequestId {
    /// Reads an id, or gives `None` for JSON that is neither a string nor an integer.
    pub fn parse(raw: Raw<'_>) -> Option<Self> {
        Self::from_json(raw.get())
    }

    pub(crate) fn from_json(json: &str) -> Option<Self> {
        /// Beyond this, a float no longer tells neighbouring integers apart.
        const EXACT: f64 = (1u64 << 53) as f64;
        if json.starts_with('"') {
            return serde_json::from_str(json).ok().map(Self::Text);
        }
        let spelled_as_float = || {
            let float: f64 = json.parse().ok()?;
            (float.fract() == 0.0 && float.abs() < EXACT).then_some(float as i128)
        };
        json.parse::<i64>()
            .map(i128::from)
            .or_else(|_| json.parse())
            .ok()
            .or_else(spelled_as_float)
            .map(Self::Number)
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => match i64::try_from(*number) {
                Ok(small) => serializer.serialize_i64(small),
                Err(_) => serializer.serialize_i128(*number),
            },
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
