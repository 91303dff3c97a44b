//! Choosing the variant of a union that a value was meant to be.

use callboard_protocol::Node;

use super::convert::Walk;
use crate::seen::{Kind, Seen};
use crate::shape::{Shape, Type};
use crate::{Conversion, Path, Problems};

/// How closely a value must match a shape in [`Walk::resembles`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    Type,
    /// Also among the listed values, and with the right constant in a tag field.
    Tag,
    /// Also with every required field.
    Fields,
}

impl<'r> Walk<'r> {
    pub(crate) fn check_union(
        &mut self,
        union: &'r Shape,
        variants: &'r [Shape],
        node: Node<'_>,
        path: &Path<'_>,
    ) -> Option<String> {
        let value = Seen::of(node).ok()?;
        let like = |likeness| -> Vec<&'r Shape> {
            variants.iter().filter(|variant| self.resembles(variant, &value, likeness)).collect()
        };
        let mut candidates = like(Likeness::Fields);
        if candidates.is_empty() {
            if let converted @ Some(_) = self.converted(union, &value) {
                let again =
                    |walk: &mut Self, node: Node<'_>| walk.check_union(union, variants, node, path);
                return self.then(converted, node, again);
            }
            // A near match explains itself better than a list of all the variants.
            if value.kind == Kind::Object {
                candidates = like(Likeness::Tag);
                candidates.truncate(if candidates.len() == 1 { 1 } else { 0 });
            }
        }

        let was_in_union = self.is_in_union;
        let is_an_option = variants.iter().filter(|it| it.types != [Type::Null]).count() < 2;
        if !was_in_union && !is_an_option && !candidates.is_empty() {
            // serde's own tree is about half the size of serde_json's.
            (self.cost.copied, self.is_in_union) =
                (self.cost.copied.max(self.weigh(node) / 2), true);
        }
        let new = match candidates[..] {
            [] => self.mismatch(union, path),
            [only] => self.check(only, node, path),
            _ => self.try_each(&candidates, node, path),
        };
        self.is_in_union = was_in_union;
        new
    }

    /// Takes the first variant that fits as it is, else the first that fits converted.
    fn try_each(
        &mut self,
        variants: &[&'r Shape],
        node: Node<'_>,
        path: &Path<'_>,
    ) -> Option<String> {
        let (outer, cost) = ((std::mem::take(&mut self.problems), self.conversion), self.cost);
        let passes = [Conversion::Strict, Conversion::Lossless];
        let passes = &passes[..if self.conversion == Conversion::Strict { 1 } else { 2 }];
        let (mut closest, mut new) = (None::<Problems>, None);
        for (&pass, variant) in passes.iter().flat_map(|p| variants.iter().map(move |v| (p, v))) {
            (self.conversion, self.cost) = (pass, cost);
            let tried = self.check(variant, node, path);
            let found = std::mem::take(&mut self.problems);
            if found.count() == 0 {
                (new, closest) = (tried, None);
                break;
            }
            if self.is_spent() || closest.as_ref().is_none_or(|best| found.count() < best.count()) {
                closest = Some(found);
            }
            if self.is_spent() {
                break;
            }
        }
        (self.problems, self.conversion) = outer;
        self.problems.merge(closest.unwrap_or_default());
        new
    }

    /// A shallow test, which picks a union's variant without walking the value.
    pub(crate) fn resembles(&self, shape: &Shape, value: &Seen<'_>, likeness: Likeness) -> bool {
        /// Ends a cycle of references that describes no value.
        const MOST_HOPS: usize = 8;
        self.resembles_within(MOST_HOPS, shape, value, likeness)
    }

    fn resembles_within(
        &self,
        hops: usize,
        shape: &Shape,
        value: &Seen<'_>,
        likeness: Likeness,
    ) -> bool {
        let also =
            |other: &Shape| hops > 0 && self.resembles_within(hops - 1, other, value, likeness);
        shape.admits_type_of(value)
            && (likeness == Likeness::Type
                || shape.lists(value)
                    && (value.kind != Kind::Object
                        || self.has_members(shape, value.node, likeness)))
            && self.rules.target_of(shape).is_none_or(also)
            && shape.unions.iter().all(|variants| variants.iter().any(also))
    }

    fn has_members(&self, shape: &Shape, object: Node<'_>, likeness: Likeness) -> bool {
        if shape.properties.is_empty() && shape.required.is_empty() {
            return true;
        }
        let (found, _) = self.declared(shape, object);
        let has_tags = shape.properties.iter().zip(&found).all(|((_, tag), value)| {
            let is_a_tag = tag.allowed.as_ref().is_some_and(|allowed| allowed.len() == 1);
            !is_a_tag || value.is_none_or(|it| Seen::of(it).is_ok_and(|it| tag.lists(&it)))
        });
        let has = |name: &String| match shape.place_of(name) {
            Some(place) => found[place].is_some(),
            None => object.members().any(|(key, _)| key.text().is_some_and(|key| key == *name)),
        };
        has_tags && (likeness == Likeness::Tag || shape.required.iter().all(has))
    }
}
