//! Saying in a few words what a shape allows.

use serde_json::Value;

use crate::Rules;
use crate::shape::{Length, Shape, Type};

/// Longer lists of choices or fields are cut: the model has the schema.
const MOST_LISTED: usize = 30;
/// Keeps the description of a nested or recursive type to its outer layers.
const DEEPEST: usize = 3;

impl Rules {
    pub(crate) fn describe(&self, shape: &Shape) -> String {
        self.describe_at(shape, 0)
    }

    fn describe_at(&self, shape: &Shape, depth: usize) -> String {
        let inner = |shape| self.describe_at(shape, depth + 1);
        if depth > DEEPEST {
            return "a value of the type in the schema".into();
        }
        if let Some(target) = self.target_of(shape) {
            return inner(target);
        }
        if let Some(variants) = shape.unions.first().filter(|_| shape.properties.is_empty()) {
            let variants = || variants.iter().filter(|variant| variant.types != [Type::Null]);
            if variants().all(|variant| variant.allowed.is_some()) {
                return choice(&shape.choices());
            }
            return variants().take(MOST_LISTED).map(inner).collect::<Vec<_>>().join(", or ");
        }
        if shape.allowed.is_some() && shape.types != [Type::Null] {
            return choice(&shape.choices());
        }
        let kinds =
            shape.types.iter().filter(|&&kind| kind != Type::Null || shape.types.len() == 1);
        let kinds: Vec<String> = kinds
            .map(|kind| match kind {
                Type::Null => "null".into(),
                Type::Boolean => "true or false".into(),
                Type::Integer => format!("an integer{}", bounds(shape)),
                Type::Number => format!("a number{}", bounds(shape)),
                Type::String => {
                    let pattern = shape.pattern.as_ref().map(|rule| format!(" matching {rule}"));
                    let length = length(shape.characters, "character");
                    format!("a string{length}{}", pattern.unwrap_or_default())
                }
                Type::Array => {
                    let each = shape.items.as_deref().map(|item| format!(", each {}", inner(item)));
                    format!(
                        "a list{}{}",
                        length(shape.item_count, "item"),
                        each.unwrap_or_default()
                    )
                }
                Type::Object => object(shape),
            })
            .collect();
        if kinds.is_empty() { "any JSON value".into() } else { kinds.join(" or ") }
    }
}

fn choice(values: &[Value]) -> String {
    match values {
        [only] => only.to_string(),
        _ => format!("one of {}", list(values.iter().map(Value::to_string))),
    }
}

fn object(shape: &Shape) -> String {
    if shape.properties.is_empty() {
        return "an object".into();
    }
    let fields = shape.properties.iter().map(|(name, field)| match field.allowed.as_deref() {
        Some([tag]) => format!("`{name}`: {tag}"),
        _ => format!("`{name}`"),
    });
    format!("an object with {}", list(fields))
}

pub(crate) fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = if items.len() > MOST_LISTED { ", …" } else { "" };
    items.take(MOST_LISTED).collect::<Vec<_>>().join(", ") + more
}

fn bounds(shape: &Shape) -> String {
    let min = shape.min.as_ref().map(|bound| (&bound.limit, bound.exclusive));
    let max = shape.max.as_ref().map(|bound| (&bound.limit, bound.exclusive));
    if let (Some((min, false)), Some((max, false))) = (min, max) {
        return format!(" from {min} to {max}");
    }
    let side = |bound: Option<(_, bool)>, words: [&str; 2]| {
        bound.map(|(limit, exclusive)| format!(" {} {limit}", words[usize::from(exclusive)]))
    };
    let sides = [side(min, ["of at least", "above"]), side(max, ["of at most", "below"])];
    sides.into_iter().flatten().collect::<Vec<_>>().join(" and")
}

fn length(length: Length, unit: &str) -> String {
    let units = |count: u64| format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    match (length.min, length.max) {
        (Some(min), Some(max)) if min == max => format!(" of exactly {}", units(min)),
        (Some(min), Some(max)) => format!(" of {min} to {}", units(max)),
        (Some(min), None) => format!(" of at least {}", units(min)),
        (None, Some(max)) => format!(" of at most {}", units(max)),
        (None, None) => String::new(),
    }
}
