//! A schema compiled for checking: the keywords that derived schemas use.

use std::cmp::Ordering;

use regex_lite::Regex;
use serde_json::{Number, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Debug)]
pub(super) struct Bound {
    pub(super) limit: Number,
    pub(super) exclusive: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Length {
    pub(super) min: Option<u64>,
    pub(super) max: Option<u64>,
}

/// What becomes of the members of an object that `properties` does not name.
#[derive(Debug, Default)]
pub(super) enum Others {
    #[default]
    Ignored,
    Refused,
    Checked(Box<Shape>),
}

#[derive(Debug, Default)]
pub(crate) struct Shape {
    /// Empty when any type will do.
    pub(super) types: Vec<Type>,
    pub(super) allowed: Option<Vec<Value>>,
    pub(super) min: Option<Bound>,
    pub(super) max: Option<Bound>,
    /// The range of the Rust number type, which the advertised schema leaves unsaid.
    pub(super) native: Option<(Number, Number)>,
    pub(super) characters: Length,
    pub(super) pattern: Option<Regex>,
    pub(super) item_count: Length,
    pub(super) items: Option<Box<Shape>>,
    pub(super) leading_items: Vec<Shape>,
    pub(super) properties: Vec<(String, Shape)>,
    pub(super) required: Vec<String>,
    pub(super) others: Others,
    /// For each list, the value must fit one member.
    pub(super) unions: Vec<Vec<Shape>>,
    /// The value must also fit each of these.
    pub(super) parts: Vec<Shape>,
    pub(super) reference: Option<String>,
    pub(super) has_default: bool,
}

impl Shape {
    /// Compiles a schema, adding to `unusable` each pattern that cannot be compiled.
    pub(super) fn compile(schema: &Value, unusable: &mut Vec<String>) -> Self {
        let pattern = schema["pattern"].as_str().and_then(|pattern| {
            let failed =
                |error| unusable.push(format!("the pattern {pattern:?} is invalid: {error}"));
            Regex::new(pattern).map_err(failed).ok()
        });
        let mut compile = |schema: &Value| Self::compile(schema, unusable);
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let map = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
        let length =
            |min: &str, max: &str| Length { min: schema[min].as_u64(), max: schema[max].as_u64() };
        let bound = |inclusive: &str, exclusive: &str| {
            let bound = |keyword: &str, exclusive| {
                schema[keyword].as_number().map(|limit| Bound { limit: limit.clone(), exclusive })
            };
            bound(exclusive, true).or(bound(inclusive, false))
        };
        let by_pattern = map("patternProperties").map(|(_, values)| values).collect::<Vec<_>>();
        let others = match (&by_pattern[..], &schema["additionalProperties"]) {
            // A map with integer keys. serde judges the keys.
            (&[values], Value::Bool(false)) | (&[], values @ Value::Object(_)) => {
                Others::Checked(Box::new(compile(values)))
            }
            ([], Value::Bool(false)) => Others::Refused,
            _ => Others::Ignored,
        };
        Self {
            types: list("type").chain([&schema["type"]]).filter_map(Type::named).collect(),
            allowed: (schema.get("const").map(|only| vec![only.clone()]))
                .or_else(|| schema["enum"].as_array().cloned()),
            min: bound("minimum", "exclusiveMinimum"),
            max: bound("maximum", "exclusiveMaximum"),
            native: schema["format"].as_str().and_then(native_range),
            characters: length("minLength", "maxLength"),
            pattern,
            item_count: length("minItems", "maxItems"),
            items: schema.get("items").map(|items| Box::new(compile(items))),
            leading_items: list("prefixItems").map(&mut compile).collect(),
            properties: map("properties").map(|(name, one)| (name.clone(), compile(one))).collect(),
            required: list("required").filter_map(Value::as_str).map(Into::into).collect(),
            others,
            unions: (["anyOf", "oneOf"].into_iter())
                .map(|keyword| list(keyword).map(&mut compile).collect::<Vec<_>>())
                .filter(|variants| !variants.is_empty())
                .collect(),
            parts: list("allOf").map(&mut compile).collect(),
            reference: schema["$ref"].as_str().map(Into::into),
            has_default: !schema["default"].is_null(),
        }
    }

    pub(crate) fn property(&self, name: &str) -> Option<&Self> {
        self.properties.iter().find(|(known, _)| known == name).map(|(_, shape)| shape)
    }

    /// Whether whatever serde accepts for this type is right as it stands, with nothing to check.
    pub(crate) fn is_left_to_serde(&self) -> bool {
        !self.any(&|shape| {
            let overflows_silently = shape.types.contains(&Type::Number) && shape.native.is_some();
            let null_means_default = shape.has_default && !matches!(shape.types[..], [_]);
            shape.has_own_limits()
                || overflows_silently
                || null_means_default
                || !shape.properties.is_empty()
                || shape.reference.is_some()
        })
    }

    /// Whether the schema promises more than the Rust type does.
    pub(crate) fn has_limits(&self) -> bool {
        self.any(&Self::has_own_limits)
    }

    /// The values that this shape lists, if it is a choice among fixed values.
    pub(crate) fn choices(&self) -> Vec<Value> {
        let mut choices = self.allowed.clone().unwrap_or_default();
        if choices.is_empty() && self.types.contains(&Type::Boolean) {
            choices = vec![true.into(), false.into()];
        }
        choices.extend(self.unions.iter().flatten().flat_map(Self::choices));
        choices.retain(|choice| !choice.is_null());
        choices
    }

    fn has_own_limits(&self) -> bool {
        let narrows = |bound: &Option<Bound>, native: Option<&Number>| {
            bound.as_ref().is_some_and(|bound| bound.exclusive || Some(&bound.limit) != native)
        };
        let lengths = [self.characters, self.item_count];
        narrows(&self.min, self.native.as_ref().map(|(min, _)| min))
            || narrows(&self.max, self.native.as_ref().map(|(_, max)| max))
            || lengths.iter().any(|length| length.min.or(length.max).is_some())
            || self.pattern.is_some()
    }

    fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        let others = match &self.others {
            Others::Checked(shape) => Some(&**shape),
            _ => None,
        };
        let mut children = (self.properties.iter().map(|(_, shape)| shape))
            .chain(self.items.as_deref())
            .chain(&self.leading_items)
            .chain(others)
            .chain(self.unions.iter().flatten())
            .chain(&self.parts);
        test(self) || children.any(|child| child.any(test))
    }

    pub(super) fn admits_type_of(&self, value: &Value) -> bool {
        self.types.is_empty() || self.types.iter().any(|kind| kind.holds(value))
    }

    pub(super) fn lists(&self, value: &Value) -> bool {
        let same = |listed: &Value| match (listed, value) {
            (Value::Number(listed), Value::Number(value)) => compare(listed, value).is_eq(),
            _ => listed == value,
        };
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(same))
    }

    pub(super) fn is_in_bounds(&self, number: &Number) -> bool {
        let passes = |bound: &Option<Bound>, inside: Ordering| {
            bound.as_ref().is_none_or(|bound| match compare(number, &bound.limit) {
                Ordering::Equal => !bound.exclusive,
                side => side == inside,
            })
        };
        passes(&self.min, Ordering::Greater) && passes(&self.max, Ordering::Less)
    }

    pub(super) fn is_native(&self, number: &Number) -> bool {
        (self.native.as_ref())
            .is_none_or(|(min, max)| compare(number, min).is_ge() && compare(number, max).is_le())
    }
}

impl Length {
    pub(super) fn admits(self, measure: impl FnOnce() -> usize) -> bool {
        self.min.or(self.max).is_none()
            || (self.min.unwrap_or(0)..=self.max.unwrap_or(u64::MAX)).contains(&(measure() as u64))
    }
}

impl Type {
    fn named(name: &Value) -> Option<Self> {
        Some(match name.as_str()? {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "string" => Self::String,
            "array" => Self::Array,
            "object" => Self::Object,
            _ => return None,
        })
    }

    fn holds(self, value: &Value) -> bool {
        match self {
            Self::Null => value.is_null(),
            Self::Boolean => value.is_boolean(),
            Self::Integer => value.is_i64() || value.is_u64(),
            Self::Number => value.is_number(),
            Self::String => value.is_string(),
            Self::Array => value.is_array(),
            Self::Object => value.is_object(),
        }
    }
}

/// Compares integers exactly, which comparing them as floats would not.
fn compare(left: &Number, right: &Number) -> Ordering {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal),
    }
}

fn native_range(format: &str) -> Option<(Number, Number)> {
    macro_rules! range {
        ($type:ty) => {
            (<$type>::MIN.into(), <$type>::MAX.into())
        };
    }
    Some(match format {
        "int8" => range!(i8),
        "int16" => range!(i16),
        "int32" => range!(i32),
        "int64" => range!(i64),
        "int" => range!(isize),
        "uint8" => range!(u8),
        "uint16" => range!(u16),
        "uint32" => range!(u32),
        "uint64" => range!(u64),
        "uint" => range!(usize),
        "float" => (Number::from_f64(f32::MIN.into())?, Number::from_f64(f32::MAX.into())?),
        _ => return None,
    })
}
