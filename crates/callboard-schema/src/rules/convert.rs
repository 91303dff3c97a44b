//! Checking JSON text against a shape, and converting what a model sent as the wrong JSON type.
//!
//! No tree is built. Each step gives the value's new text, or `None` if it stands as it is.

use std::cell::Cell;

use callboard_protocol::{MAX_NESTING, Node, Outline, tree_size};

use super::describe::list;
use super::rewrite::Rewrite;
use super::unions::Likeness;
use crate::seen::{Kind, Seen, whole};
use crate::shape::{Others, Shape};
use crate::{Path, Problems, Rules};

/// About what a `String`, a `Vec` or an absent field takes where it stands.
const FIELD: usize = 24;

/// Whether a value of the wrong JSON type is converted when nothing is lost by that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion {
    Lossless,
    Strict,
}

/// About how many bytes a value will take when serde reads it.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// By what it becomes.
    pub kept: usize,
    /// By the largest part that serde may copy on the way, as it does for `flatten` and `untagged`.
    pub copied: usize,
    /// By the members of the root that the schema does not name, if serde is given them.
    pub strays: usize,
}

/// One walk over one value.
pub(crate) struct Walk<'r> {
    pub(crate) rules: &'r Rules,
    pub(crate) conversion: Conversion,
    /// Bounds the work of trying the variants of nested unions, which could be exponential.
    fuel: Cell<usize>,
    depth: usize,
    pub(crate) is_in_union: bool,
    pub(crate) problems: Problems,
    pub(crate) cost: Cost,
}

impl<'r> Walk<'r> {
    /// `size` is the length of the value's JSON.
    pub(crate) fn new(rules: &'r Rules, conversion: Conversion, size: usize) -> Self {
        let (fuel, problems, cost) = ((100_000 + 16 * size).into(), <_>::default(), <_>::default());
        Self { rules, conversion, fuel, depth: 0, is_in_union: false, problems, cost }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.fuel.get() == 0
    }

    fn spend(&self, steps: usize) {
        self.fuel.set(self.fuel.get().saturating_sub(steps));
    }

    pub(crate) fn check(
        &mut self,
        shape: &'r Shape,
        node: Node<'_>,
        path: &Path<'_>,
    ) -> Option<String> {
        // A union or a reference takes a step of its own at each level of the value.
        if self.is_spent() || self.depth > 4 * MAX_NESTING {
            self.problems.add(path, || "is too complex to check".into());
            return None;
        }
        self.spend(1);
        let value = Seen::of(node).inspect_err(|it| self.problems.add_rejection(path, it)).ok()?;
        self.depth += 1;
        let converted = (!shape.admits_type_of(&value)).then(|| self.converted(shape, &value));
        let new = match converted.flatten() {
            Some(json) => self.then(Some(json), node, |walk, node| walk.check(shape, node, path)),
            None if shape.admits(&value) => self.check_admitted(shape, &value, path),
            None => self.mismatch(shape, path),
        };
        self.depth -= 1;
        new
    }

    /// Takes a step with the value as the steps before have left it.
    pub(crate) fn then(
        &mut self,
        changed: Option<String>,
        node: Node<'_>,
        step: impl FnOnce(&mut Self, Node<'_>) -> Option<String>,
    ) -> Option<String> {
        let Some(json) = changed else { return step(self, node) };
        self.spend(json.len() / 2);
        let newer = step(self, Outline::new(&json).root());
        newer.or(Some(json))
    }

    fn check_admitted(
        &mut self,
        shape: &'r Shape,
        value: &Seen<'_>,
        path: &Path<'_>,
    ) -> Option<String> {
        let (node, mut new) = (value.node, None);
        match (&value.kind, &shape.native) {
            _ if shape.is_open() => self.count_as_tree(node),
            (Kind::Number(number), Some((min, max))) if !shape.is_native(number) => {
                self.problems.add(path, || format!("must be from {min} to {max}"));
            }
            _ if shape.is_only_a_pointer() => {}
            (Kind::Array, _) => new = self.check_items(shape, node, path),
            (Kind::Object, _) => new = self.check_members(shape, node, path),
            (Kind::String, _) => {
                self.spend(node.json().len() / 64);
                self.cost.kept += FIELD + node.json().len();
            }
            _ => self.cost.kept += size_of::<f64>(),
        }
        for part in shape.parts.iter().chain(self.rules.target_of(shape)) {
            new = self.then(new, node, |walk, node| walk.check(part, node, path));
        }
        for variants in &shape.unions {
            new = self.then(new, node, |walk, node| walk.check_union(shape, variants, node, path));
        }
        new
    }

    fn count_as_tree(&mut self, node: Node<'_>) {
        self.cost.kept += self.weigh(node);
    }

    pub(crate) fn weigh(&self, node: Node<'_>) -> usize {
        self.spend(node.json().len() / 16);
        tree_size(node.json())
    }

    fn check_items(&mut self, shape: &'r Shape, list: Node<'_>, path: &Path<'_>) -> Option<String> {
        let mut rewrite = Rewrite::of(list);
        self.cost.kept += FIELD;
        for (index, item) in list.items().enumerate() {
            let mut new = None;
            match shape.leading_items.get(index).or(shape.items.as_deref()) {
                Some(shape) => new = self.check(shape, item, &Path::Index(path, index)),
                None => self.count_as_tree(item),
            }
            rewrite.push(None, item, new.as_deref());
            if self.is_spent() && self.problems.count() > 0 {
                break;
            }
        }
        rewrite.finish()
    }

    /// The last value that an object has for each of a shape's properties, and whether that is
    /// all that it has.
    pub(crate) fn declared<'a>(
        &self,
        shape: &Shape,
        object: Node<'a>,
    ) -> (Vec<Option<Node<'a>>>, bool) {
        let (mut found, mut count) = (vec![None; shape.properties.len()], 0);
        for (key, value) in object.members() {
            if let Some(place) = key.text().and_then(|name| shape.place_of(&name)) {
                found[place] = Some(value);
            }
            count += 1;
        }
        self.spend(count / 16 + object.json().len().min(1 << 20) / 1024);
        let is_all = found.iter().flatten().count() == count;
        (found, is_all)
    }

    fn check_members(
        &mut self,
        shape: &'r Shape,
        object: Node<'_>,
        path: &Path<'_>,
    ) -> Option<String> {
        let (mut found, mut is_unchanged) = self.declared(shape, object);
        let (has_others, mut changes) = (!is_unchanged, Vec::new());
        for (place, (name, property)) in shape.properties.iter().enumerate() {
            let (here, is_required) = (Path::Key(path, name), shape.required.contains(name));
            let absent =
                found[place].take_if(|it| !is_required && self.means_absent(property, *it));
            is_unchanged &= absent.is_none();
            if let Some(value) = found[place] {
                changes.extend(self.check(property, value, &here).map(|new| (place, new)));
                continue;
            }
            self.cost.kept += FIELD;
            if let Some(sent) = has_others.then(|| misspelling_of(name, shape, object)).flatten() {
                self.problems.add_misspelling(&Path::Key(path, &sent), name);
            } else if is_required {
                let allowed = || self.rules.describe(property);
                self.problems.add(&here, || format!("is missing and must be {}", allowed()));
            }
        }
        if is_unchanged && changes.is_empty() {
            return None;
        }

        let (mut rewrite, mut strays) = (Rewrite::of(object), 0);
        for (key, value) in object.members() {
            let name = key.text().unwrap_or_default();
            match shape.place_of(&name) {
                Some(place)
                    if found[place].is_some_and(|it| std::ptr::eq(it.json(), value.json())) =>
                {
                    let new = changes.iter().find(|(changed, _)| *changed == place);
                    rewrite.push(Some(key), value, new.map(|(_, new)| new.as_str()));
                }
                Some(_) => rewrite.skip(),
                None => {
                    let new = self.check_other(shape, value, &Path::Key(path, &name), &mut strays);
                    rewrite.push(Some(key), value, new.as_deref());
                }
            }
        }
        let is_root = matches!(path, Path::Root);
        let most = if is_root { &mut self.cost.strays } else { &mut self.cost.copied };
        *most = strays.max(*most);
        rewrite.finish()
    }

    /// Checks a member that is none of the shape's properties.
    fn check_other(
        &mut self,
        shape: &'r Shape,
        value: Node<'_>,
        path: &Path<'_>,
        strays: &mut usize,
    ) -> Option<String> {
        match &shape.others {
            Others::Ignored => *strays += self.weigh(value),
            Others::Checked(others) => {
                self.cost.kept += 2 * FIELD;
                return self.check(others, value, path);
            }
            Others::Refused => self.problems.add(path, || {
                let known = shape.properties.iter().map(|(name, _)| format!("`{name}`"));
                format!("is not one of the fields, which are {}", list(known))
            }),
        }
        None
    }

    /// Null is kept only where it is a value in its own right, with no default to stand for.
    fn means_absent(&self, shape: &Shape, node: Node<'_>) -> bool {
        let fits = |likeness| Seen::of(node).is_ok_and(|it| self.resembles(shape, &it, likeness));
        match node.json() {
            "null" => shape.has_default || !fits(Likeness::Fields),
            json if json.len() < 32 && node.text().is_some_and(|text| text == "null") => {
                self.conversion == Conversion::Lossless && !fits(Likeness::Type)
            }
            _ => false,
        }
    }

    /// The same value as another JSON type that the shape takes, if there is one.
    pub(crate) fn converted(&self, shape: &Shape, value: &Seen<'_>) -> Option<String> {
        let fits = |json: &String| {
            let outline = Outline::new(json);
            Seen::of(outline.root()).is_ok_and(|it| self.resembles(shape, &it, Likeness::Type))
        };
        let as_integer = |number: &_| whole(number).map(|it| it.to_string()).filter(fits);
        match &value.kind {
            // JSON Schema counts 12.0 as an integer, so this holds in strict mode too.
            Kind::Number(number) => as_integer(number),
            Kind::String if self.conversion == Conversion::Lossless => {
                self.spend(value.node.json().len() / 2);
                let json = value.spelled()?;
                if fits(&json) { Some(json) } else { as_integer(&json.parse().ok()?) }
            }
            _ => None,
        }
    }

    pub(crate) fn mismatch(&mut self, shape: &Shape, path: &Path<'_>) -> Option<String> {
        self.problems.add(path, || format!("must be {}", self.rules.describe(shape)));
        None
    }
}

/// A member that is `name` in another case, with other separators, or in the other number.
fn misspelling_of(name: &str, shape: &Shape, object: Node<'_>) -> Option<String> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        singular.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase)
    }
    (object.members())
        .filter(|(_, value)| value.json() != "null")
        .filter_map(|(key, _)| key.text())
        .find(|sent| letters(sent).eq(letters(name)) && shape.property(sent).is_none())
        .map(Into::into)
}
