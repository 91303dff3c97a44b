//! A value in JSON text, read only as far as its type.

use std::cmp::Ordering;

use callboard_protocol::{Node, Raw, tree_size};
use serde_json::{Number, Value};

pub(crate) struct Seen<'a> {
    pub(crate) node: Node<'a>,
    pub(crate) kind: Kind,
}

#[derive(PartialEq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number(Number),
    String,
    Array,
    Object,
}

impl<'a> Seen<'a> {
    /// Fails for a number that no float can hold.
    pub(crate) fn of(node: Node<'a>) -> serde_json::Result<Self> {
        let kind = match node.json().as_bytes().first() {
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            _ => Kind::Number(node.json().parse()?),
        };
        Ok(Self { node, kind })
    }

    pub(crate) fn is_among(&self, listed: &[Value]) -> bool {
        /// No schema lists a value that is larger.
        const LARGEST: usize = 1 << 20;
        let json = self.node.json();
        match &self.kind {
            Kind::Number(number) => {
                listed.iter().filter_map(Value::as_number).any(|it| compare(it, number).is_eq())
            }
            Kind::String => {
                self.node.text().is_some_and(|text| listed.iter().any(|it| *it == *text))
            }
            Kind::Array | Kind::Object if tree_size(json) > LARGEST => false,
            _ => json.parse().is_ok_and(|value| listed.contains(&value)),
        }
    }

    /// The JSON that this string spells, unless that is another string.
    pub(crate) fn spelled(&self) -> Option<String> {
        let text = self.node.text()?;
        let text = text.trim();
        if let Some(truth) = ["true", "false"].into_iter().find(|it| text.eq_ignore_ascii_case(it))
        {
            return Some(truth.into());
        }
        let integer = text.parse::<i64>().ok().map(|integer| integer.to_string());
        integer.or_else(|| Raw::parse(text).filter(|_| !text.starts_with('"')).map(|_| text.into()))
    }
}

/// A float as an integer, while floats still tell neighbouring integers apart.
pub fn whole(number: &Number) -> Option<Value> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < EXACT).then(|| (float as i64).into())
}

/// Compares integers exactly, which comparing them as floats would not.
pub(crate) fn compare(left: &Number, right: &Number) -> Ordering {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal),
    }
}
