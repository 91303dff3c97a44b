//! A schema compiled for checking: the keywords that derived schemas use.

use std::cmp::Ordering;

use regex_lite::Regex;
use serde_json::{Number, Value};

use crate::seen::{Kind, Seen, compare};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub(crate) limit: Number,
    pub(crate) exclusive: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Length {
    pub(crate) min: Option<u64>,
    pub(crate) max: Option<u64>,
}

/// What becomes of the members of an object that `properties` does not name.
#[derive(Debug, Default)]
pub(crate) enum Others {
    #[default]
    Ignored,
    Refused,
    Checked(Box<Shape>),
}

#[derive(Debug, Default)]
pub struct Shape {
    /// Empty when any type will do.
    pub(crate) types: Vec<Type>,
    pub(crate) allowed: Option<Vec<Value>>,
    pub(crate) min: Option<Bound>,
    pub(crate) max: Option<Bound>,
    /// The range of the Rust number type, which the advertised schema leaves unsaid.
    pub(crate) native: Option<(Number, Number)>,
    pub(crate) characters: Length,
    pub(crate) pattern: Option<Regex>,
    pub(crate) item_count: Length,
    pub(crate) items: Option<Box<Shape>>,
    pub(crate) leading_items: Vec<Shape>,
    pub(crate) properties: Vec<(String, Shape)>,
    pub(crate) required: Vec<String>,
    pub(crate) others: Others,
    /// For each list, the value must fit one member.
    pub(crate) unions: Vec<Vec<Shape>>,
    /// The value must also fit each of these.
    pub(crate) parts: Vec<Shape>,
    pub(crate) reference: Option<String>,
    pub(crate) has_default: bool,
}

impl Shape {
    /// Compiles a schema, adding to `unusable` each pattern that cannot be compiled.
    pub(crate) fn compile(schema: &Value, unusable: &mut Vec<String>) -> Self {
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
            (&[values], Value::Bool(false))
            | (&[], values @ (Value::Object(_) | Value::Bool(true))) => {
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

    pub fn property(&self, name: &str) -> Option<&Self> {
        self.place_of(name).map(|place| &self.properties[place].1)
    }

    pub(crate) fn place_of(&self, name: &str) -> Option<usize> {
        self.properties.iter().position(|(known, _)| known == name)
    }

    /// Whether it says nothing of a value's insides, which a `serde_json::Value` then holds.
    pub(crate) fn is_open(&self) -> bool {
        self.is_untyped() && !self.points_elsewhere()
    }

    /// Whether only other shapes say anything of a value's insides.
    pub(crate) fn is_only_a_pointer(&self) -> bool {
        self.is_untyped() && self.points_elsewhere()
    }

    fn is_untyped(&self) -> bool {
        self.types.is_empty()
            && self.native.is_none()
            && self.items.is_none()
            && self.leading_items.is_empty()
            && self.properties.is_empty()
            && matches!(self.others, Others::Ignored)
    }

    fn points_elsewhere(&self) -> bool {
        self.reference.is_some() || !self.unions.is_empty() || !self.parts.is_empty()
    }

    /// Whether a list or an object may be somewhere in it.
    pub fn has_containers(&self) -> bool {
        self.any(&|shape| shape.types.iter().any(|it| matches!(it, Type::Array | Type::Object)))
    }

    /// Whether whatever serde accepts for this type is right as it stands, with nothing to check.
    pub fn is_left_to_serde(&self) -> bool {
        !self.any(&|shape| {
            let overflows_silently = shape.types.contains(&Type::Number) && shape.native.is_some();
            let null_means_default = shape.has_default && !matches!(shape.types[..], [_]);
            // What these take in memory has to be measured first.
            let becomes_a_tree = shape.is_open() && shape.allowed.is_none()
                || shape.unions.iter().flatten().any(Self::has_containers)
                || shape.types.contains(&Type::Object) && matches!(shape.others, Others::Ignored);
            shape.has_own_limits()
                || becomes_a_tree
                || overflows_silently
                || null_means_default
                || !shape.properties.is_empty()
                || shape.reference.is_some()
        })
    }

    /// Whether the schema promises more than the Rust type does.
    pub fn has_limits(&self) -> bool {
        self.any(&Self::has_own_limits)
    }

    /// The values that this shape lists, if it is a choice among fixed values.
    pub fn choices(&self) -> Vec<Value> {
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

    /// Whether a value keeps the rules that are not about its insides.
    pub(crate) fn admits(&self, value: &Seen<'_>) -> bool {
        let text = || value.node.text().unwrap_or_default();
        self.admits_type_of(value)
            && self.lists(value)
            && match &value.kind {
                Kind::Number(number) => self.is_in_bounds(number),
                Kind::String => {
                    self.characters.admits(|| text().chars().count())
                        && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&text()))
                }
                Kind::Array => self.item_count.admits(|| value.node.items().count()),
                _ => true,
            }
    }

    pub(crate) fn admits_type_of(&self, value: &Seen<'_>) -> bool {
        self.types.is_empty() || self.types.iter().any(|kind| kind.holds(&value.kind))
    }

    pub(crate) fn lists(&self, value: &Seen<'_>) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| value.is_among(allowed))
    }

    fn is_in_bounds(&self, number: &Number) -> bool {
        let passes = |bound: &Option<Bound>, inside: Ordering| {
            bound.as_ref().is_none_or(|bound| match compare(number, &bound.limit) {
                Ordering::Equal => !bound.exclusive,
                side => side == inside,
            })
        };
        passes(&self.min, Ordering::Greater) && passes(&self.max, Ordering::Less)
    }

    pub(crate) fn is_native(&self, number: &Number) -> bool {
        (self.native.as_ref())
            .is_none_or(|(min, max)| compare(number, min).is_ge() && compare(number, max).is_le())
    }
}

impl Length {
    pub(crate) fn admits(self, measure: impl FnOnce() -> usize) -> bool {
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

    fn holds(self, value: &Kind) -> bool {
        match value {
            Kind::Null => self == Self::Null,
            Kind::Boolean => self == Self::Boolean,
            Kind::Number(number) => {
                self == Self::Number || self == Self::Integer && !number.is_f64()
            }
            Kind::String => self == Self::String,
            Kind::Array => self == Self::Array,
            Kind::Object => self == Self::Object,
        }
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
