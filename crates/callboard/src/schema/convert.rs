//! Checking a value against a shape, and converting what a model sent as the wrong JSON type.

use callboard_protocol::{JsonObject, MAX_NESTING};
use serde_json::{Number, Value};

use super::describe::list;
use super::shape::{Others, Shape};
use super::{Path, Problems, Rules};

/// Whether a value of the wrong JSON type is converted when nothing is lost by that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Conversion {
    Lossless,
    Strict,
}

/// One walk over one value.
pub(super) struct Walk<'r> {
    rules: &'r Rules,
    conversion: Conversion,
    /// Bounds the work of trying the variants of nested unions, which could be exponential.
    fuel: usize,
    depth: usize,
    pub(super) problems: Problems,
}

impl<'r> Walk<'r> {
    /// `size` is the length of the value's JSON.
    pub(super) fn new(rules: &'r Rules, conversion: Conversion, size: usize) -> Self {
        let fuel = 100_000 + 16 * size;
        Self { rules, conversion, fuel, depth: 0, problems: Problems::default() }
    }

    pub(super) fn check(&mut self, shape: &'r Shape, value: &mut Value, path: &Path<'_>) {
        // A union or a reference takes a step of its own at each level of the value.
        if self.fuel == 0 || self.depth > 4 * MAX_NESTING {
            return self.problems.add(path, || "is too complex to check".into());
        }
        self.fuel -= 1;
        self.depth += 1;
        if self.check_own_keywords(shape, value, path) {
            for part in shape.parts.iter().chain(self.rules.target_of(shape)) {
                self.check(part, value, path);
            }
            for variants in &shape.unions {
                self.check_union(shape, variants, value, path);
            }
        }
        self.depth -= 1;
    }

    fn check_own_keywords(&mut self, shape: &'r Shape, value: &mut Value, path: &Path<'_>) -> bool {
        if !shape.admits_type_of(value)
            && let Some(converted) = self.converted(shape, value)
        {
            *value = converted;
        }
        let fits = shape.admits_type_of(value)
            && shape.lists(value)
            && match &*value {
                Value::Number(number) => shape.is_in_bounds(number),
                Value::String(text) => {
                    shape.characters.admits(|| text.chars().count())
                        && shape.pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
                }
                Value::Array(items) => shape.item_count.admits(|| items.len()),
                _ => true,
            };
        if !fits {
            self.mismatch(shape, path);
            return false;
        }
        match (value, &shape.native) {
            (Value::Number(number), Some((min, max))) if !shape.is_native(number) => {
                self.problems.add(path, || format!("must be from {min} to {max}"));
            }
            (Value::Array(items), _) => {
                for (index, item) in items.iter_mut().enumerate() {
                    if let Some(shape) = shape.leading_items.get(index).or(shape.items.as_deref()) {
                        self.check(shape, item, &Path::Index(path, index));
                    }
                }
            }
            (Value::Object(members), _) => self.check_members(shape, members, path),
            _ => {}
        }
        true
    }

    fn check_members(&mut self, shape: &'r Shape, members: &mut JsonObject, path: &Path<'_>) {
        for (name, property) in &shape.properties {
            let here = Path::Key(path, name);
            let is_required = shape.required.contains(name);
            if !is_required && members.get(name).is_some_and(|v| self.means_absent(property, v)) {
                members.shift_remove(name);
            }
            if let Some(value) = members.get_mut(name) {
                self.check(property, value, &here);
            } else if let Some(sent) = misspelling_of(name, shape, members) {
                self.problems.add_misspelling(&Path::Key(path, sent), name);
            } else if is_required {
                let allowed = || self.rules.describe(property);
                self.problems.add(&here, || format!("is missing and must be {}", allowed()));
            }
        }
        for (name, value) in members.iter_mut().filter(|(name, _)| shape.property(name).is_none()) {
            let here = Path::Key(path, name);
            match &shape.others {
                Others::Ignored => {}
                Others::Checked(others) => self.check(others, value, &here),
                Others::Refused => self.problems.add(&here, || {
                    let known = shape.properties.iter().map(|(name, _)| format!("`{name}`"));
                    format!("is not one of the fields, which are {}", list(known))
                }),
            }
        }
    }

    /// Null is kept only where it is a value in its own right, with no default to stand for.
    fn means_absent(&self, shape: &Shape, value: &Value) -> bool {
        let spelled_out = || {
            value == "null"
                && self.conversion == Conversion::Lossless
                && !self.resembles(shape, value, Likeness::Type, 0)
        };
        let null = || shape.has_default || !self.resembles(shape, value, Likeness::Fields, 0);
        if value.is_null() { null() } else { spelled_out() }
    }

    fn check_union(
        &mut self,
        union: &'r Shape,
        variants: &'r [Shape],
        value: &mut Value,
        path: &Path<'_>,
    ) {
        let like = |walk: &Self, value: &Value, likeness| -> Vec<&'r Shape> {
            variants.iter().filter(|variant| walk.resembles(variant, value, likeness, 0)).collect()
        };
        let mut candidates = like(self, value, Likeness::Fields);
        if candidates.is_empty() {
            if let Some(converted) = self.converted(union, value) {
                *value = converted;
                candidates = like(self, value, Likeness::Fields);
            }
            // A near match explains itself better than a list of all the variants.
            if candidates.is_empty() && value.is_object() {
                candidates = like(self, value, Likeness::Tag);
                candidates.truncate(if candidates.len() == 1 { 1 } else { 0 });
            }
        }
        match candidates[..] {
            [] => self.mismatch(union, path),
            [only] => self.check(only, value, path),
            _ => self.try_each(&candidates, value, path),
        }
    }

    /// Takes the first variant that fits as it is, else the first that fits converted.
    fn try_each(&mut self, variants: &[&'r Shape], value: &mut Value, path: &Path<'_>) {
        let outer = (std::mem::take(&mut self.problems), self.conversion);
        let passes = [Conversion::Strict, Conversion::Lossless];
        let passes = &passes[..if self.conversion == Conversion::Strict { 1 } else { 2 }];
        let mut closest = None::<Problems>;
        let cost = weight(value);
        for (&pass, variant) in passes.iter().flat_map(|p| variants.iter().map(move |v| (p, v))) {
            self.conversion = pass;
            self.fuel = self.fuel.saturating_sub(cost);
            let mut trial = value.clone();
            self.check(variant, &mut trial, path);
            let found = std::mem::take(&mut self.problems);
            if found.count() == 0 {
                (*value, closest) = (trial, None);
                break;
            }
            if self.fuel == 0 || closest.as_ref().is_none_or(|best| found.count() < best.count()) {
                closest = Some(found);
            }
            if self.fuel == 0 {
                break;
            }
        }
        (self.problems, self.conversion) = outer;
        self.problems.merge(closest.unwrap_or_default());
    }

    /// A shallow test, which picks a union's variant without walking the value.
    fn resembles(&self, shape: &Shape, value: &Value, likeness: Likeness, hops: usize) -> bool {
        /// Ends a cycle of references that describes no value.
        const MOST_HOPS: usize = 8;
        let also =
            |other: &Shape| hops < MOST_HOPS && self.resembles(other, value, likeness, hops + 1);
        let has_tags = |members: &JsonObject| {
            (shape.properties.iter())
                .filter(|(_, tag)| tag.allowed.as_ref().is_some_and(|allowed| allowed.len() == 1))
                .all(|(name, tag)| members.get(name).is_none_or(|value| tag.lists(value)))
        };
        let has_fields =
            |members: &JsonObject| shape.required.iter().all(|name| members.contains_key(name));
        shape.admits_type_of(value)
            && (likeness == Likeness::Type || shape.lists(value))
            && value.as_object().is_none_or(|members| match likeness {
                Likeness::Type => true,
                Likeness::Tag => has_tags(members),
                Likeness::Fields => has_tags(members) && has_fields(members),
            })
            && self.rules.target_of(shape).is_none_or(also)
            && shape.unions.iter().all(|variants| variants.iter().any(also))
    }

    /// The same value as another JSON type that the shape takes, if there is one.
    fn converted(&self, shape: &Shape, value: &Value) -> Option<Value> {
        let fits = |value: &Value| self.resembles(shape, value, Likeness::Type, 0);
        let parsed = match value {
            // JSON Schema counts 12.0 as an integer, so this holds in strict mode too.
            Value::Number(number) => return whole(number).filter(fits),
            Value::String(text) if self.conversion == Conversion::Lossless => parse(text.trim())?,
            _ => return None,
        };
        let as_integer = || parsed.as_number().and_then(whole).filter(fits);
        if fits(&parsed) { Some(parsed) } else { as_integer() }
    }

    fn mismatch(&mut self, shape: &Shape, path: &Path<'_>) {
        self.problems.add(path, || format!("must be {}", self.rules.describe(shape)));
    }
}

/// How closely a value must match a shape in [`Walk::resembles`].
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Type,
    /// Also among the listed values, and with the right constant in a tag field.
    Tag,
    /// Also with every required field.
    Fields,
}

/// What a string spells, unless that is another string.
fn parse(text: &str) -> Option<Value> {
    if let Some(truth) =
        [true, false].into_iter().find(|t| text.eq_ignore_ascii_case(&t.to_string()))
    {
        return Some(truth.into());
    }
    let integer = text.parse::<i64>().ok().map(Value::from);
    integer.or_else(|| serde_json::from_str(text).ok()).filter(|value| !value.is_string())
}

/// A float as an integer, while floats still tell neighbouring integers apart.
pub(crate) fn whole(number: &Number) -> Option<Value> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < EXACT).then(|| (float as i64).into())
}

/// A member that is `name` in another case, with other separators, or in the other number.
fn misspelling_of<'m>(name: &str, shape: &Shape, members: &'m JsonObject) -> Option<&'m str> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        singular.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase)
    }
    (members.iter())
        .filter(|(sent, value)| !value.is_null() && shape.property(sent).is_none())
        .map(|(sent, _)| sent.as_str())
        .find(|sent| letters(sent).eq(letters(name)))
}

/// About what cloning a value costs.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members.values().map(weight).sum(),
        _ => 0,
    }
}
