//! Reading the members of a JSON object without building a tree.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A JSON string, borrowed from the input unless it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Text<'a> {
    /// The string that `raw` holds, if it is one.
    pub fn parse(raw: &'a RawValue) -> Option<Cow<'a, str>> {
        let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
        if !inner.contains('\\') {
            return Some(inner.into());
        }
        serde_json::from_str::<String>(raw.get()).ok().map(Cow::Owned)
    }
}

/// Calls `visit` with each member of an object, in order. Fails if `json` is anything else.
pub fn for_each_member<'a>(
    json: &'a str,
    visit: impl FnMut(&str, &'a RawValue),
) -> serde_json::Result<()> {
    struct Each<F>(F);
    impl<'de, F: FnMut(&str, &'de RawValue)> Visitor<'de> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((Text(key), value)) = map.next_entry()? {
                (self.0)(&key, value);
            }
            Ok(())
        }
    }
    let mut input = serde_json::Deserializer::from_str(json);
    input.deserialize_map(Each(visit))?;
    input.end()
}

/// A type that picks the members that it wants from an object, in the parser's one pass.
pub(crate) trait Members<'de>: Default {
    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error>;
}

/// A value that should be an object. Reading never fails on the wrong type, so that the error
/// can still carry the request's id.
#[derive(Default)]
pub(crate) enum Expected<T> {
    Object(T),
    #[default]
    Absent,
    Other,
}

impl<'de, T: Members<'de>> Deserialize<'de> for Expected<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ExpectedVisitor(PhantomData))
    }
}

struct ExpectedVisitor<T>(PhantomData<T>);

macro_rules! visit_as_other {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E: Error>(self, _: $kind) -> Result<Self::Value, E> {
            Ok(Expected::Other)
        }
    )*};
}

impl<'de, T: Members<'de>> Visitor<'de> for ExpectedVisitor<T> {
    type Value = Expected<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = T::default();
        while let Some(Text(key)) = map.next_key()? {
            members.read(&key, &mut map)?;
        }
        Ok(Expected::Object(members))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Expected::Other)
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Expected::Absent)
    }

    visit_as_other!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
