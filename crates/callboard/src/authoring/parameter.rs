//! One parameter of a handler: an argument with its limits, or something injected.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use callboard_schema::Deriver;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;

use crate::outcome::HandlerError;
use crate::runtime::{Completer, CompletionRequest, Context, State};

/// A type that a handler can take: an argument that has a schema, [`State<T>`] or [`Context`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's parameter",
    label = "neither an argument, nor `State<T>`, nor `Context`",
    note = "to make it an argument, add `#[callboard::data]` to the type",
    note = "to share it between calls, take `State<{Self}>` and give it to the server"
)]
pub trait Parameter: Sized + Send + 'static {
    #[doc(hidden)]
    fn role(deriver: &mut Deriver) -> Role;

    #[doc(hidden)]
    fn read<'de, D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom("this parameter is not an argument"))
    }

    #[doc(hidden)]
    fn inject(_: &Context) -> Option<Self> {
        None
    }
}

#[doc(hidden)]
pub enum Role {
    Argument { schema: Value, is_option: bool },
    State(TypeId, &'static str),
    Context,
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Parameter for T {
    fn role(deriver: &mut Deriver) -> Role {
        Role::Argument { schema: deriver.part::<T>(), is_option: T::deserialize(Absent).is_ok() }
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer)
    }
}

impl<T: Send + Sync + 'static> Parameter for State<T> {
    fn role(_: &mut Deriver) -> Role {
        Role::State(TypeId::of::<T>(), type_name::<T>())
    }

    fn inject(context: &Context) -> Option<Self> {
        context.state().ok()
    }
}

impl Parameter for Context {
    fn role(_: &mut Deriver) -> Role {
        Role::Context
    }

    fn inject(context: &Context) -> Option<Self> {
        Some(context.clone())
    }
}

/// A missing value, which only an `Option` can be read from, under whatever alias.
struct Absent;

impl<'de> Deserializer<'de> for Absent {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("absent"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// What a parameter's doc comment and `#[arg]` say. Each option is the method of its name.
#[doc(hidden)]
pub struct Spec<T>(pub(super) Options, PhantomData<T>);

#[derive(Default)]
pub(super) struct Options {
    pub(super) name: String,
    /// By the option's name.
    keywords: Vec<(&'static str, Value)>,
    pub(super) completer: Option<Completer>,
}

macro_rules! keyword_options {
    ($($option:ident: $type:ty),*) => {$(
        pub fn $option(mut self, value: $type) -> Self {
            let value = serde_json::to_value(value).unwrap_or_default();
            self.0.keywords.push((stringify!($option), value));
            self
        }
    )*};
}

impl<T> Spec<T> {
    pub fn new(name: &str) -> Self {
        Self(Options { name: name.into(), ..Options::default() }, PhantomData)
    }

    keyword_options! {
        min: impl Limit, max: impl Limit, exclusive_min: impl Limit, exclusive_max: impl Limit,
        min_length: usize, max_length: usize, pattern: &str, header: &str
    }

    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.0.keywords.push(("description", text.into().into()));
        self
    }

    pub fn default(mut self, value: T) -> Self
    where
        T: Serialize,
    {
        self.0.keywords.push(("default", serde_json::to_value(value).unwrap_or_default()));
        self
    }

    pub fn rename(mut self, name: &str) -> Self {
        self.0.name = name.into();
        self
    }

    pub fn complete<F, Suggesting>(mut self, complete: F) -> Self
    where
        F: Fn(Context, CompletionRequest) -> Suggesting + Send + Sync + 'static,
        Suggesting: Future<Output = Result<Vec<String>, HandlerError>> + Send + 'static,
    {
        self.0.completer = Some(Box::new(move |context, typed| complete(context, typed).boxed()));
        self
    }
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "a bound must be a number, not `{Self}`")]
pub trait Limit: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: crate::Amount + Serialize> Limit for T {}

impl Options {
    pub(super) fn has_limits(&self) -> bool {
        self.keywords.iter().any(|(option, _)| *option != "description")
    }

    /// Writes the options into an argument's schema, or says which does not suit its type.
    pub(super) fn apply(&mut self, schema: &mut Value) -> Result<(), String> {
        let is = |kind: &str| {
            let named = &schema["type"];
            named == kind || named.as_array().is_some_and(|names| names.iter().any(|n| n == kind))
        };
        let (is_number, is_string, is_list) =
            (is("integer") || is("number"), is("string"), is("array"));
        for (option, value) in self.keywords.drain(..) {
            let keyword = match option {
                "min" if is_number => "minimum",
                "max" if is_number => "maximum",
                "exclusive_min" if is_number => "exclusiveMinimum",
                "exclusive_max" if is_number => "exclusiveMaximum",
                "min_length" if is_string => "minLength",
                "max_length" if is_string => "maxLength",
                "min_length" if is_list => "minItems",
                "max_length" if is_list => "maxItems",
                "pattern" if is_string => "pattern",
                "header" => "x-mcp-header",
                "default" | "description" => option,
                _ => {
                    return Err(format!(
                        "`{option}` does not apply to the type of `{}`",
                        self.name
                    ));
                }
            };
            schema[keyword] = value;
        }
        Ok(())
    }
}
