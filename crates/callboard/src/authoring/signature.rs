//! A handler's parameters as one list: their schema, and reading a call's arguments into them.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use callboard_protocol::{JsonObject, LongText, Outline, typed_size};
use callboard_schema::{Conversion, Deriver, Direction, Path, Rules, portable};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::{Value, json};

use super::parameter::Role;
use super::{Parameter, Spec};
use crate::admission::PAGE;
use crate::outcome::HandlerError;
use crate::runtime::{Call, Context, Parameters, room_for_arguments};
use crate::supervision::offload;

/// Collects parameters. `L` is their types so far, as nested pairs: `(((), A), B)`.
#[doc(hidden)]
pub struct Signature<L> {
    deriver: Deriver,
    arguments: Vec<Argument>,
    properties: JsonObject,
    input: Parameters,
    list: PhantomData<L>,
}

struct Argument {
    name: String,
    /// Its place among all the parameters.
    position: usize,
    /// What it is read from when it is left out. `None` if it is required.
    fallback: Option<Value>,
    is_left_to_serde: bool,
}

impl Default for Signature<()> {
    fn default() -> Self {
        Self {
            deriver: Deriver::new(Direction::Input),
            arguments: Vec::new(),
            properties: JsonObject::new(),
            input: Parameters::default(),
            list: PhantomData,
        }
    }
}

impl<L: ParameterList> Signature<L> {
    pub fn parameter<T: Parameter>(mut self, spec: Spec<T>) -> Signature<(L, T)> {
        let mut options = spec.0;
        match T::role(&mut self.deriver) {
            Role::Argument { mut schema, is_option } => {
                self.input.mistakes.extend(options.apply(&mut schema).err());
                let fallback = schema.get("default").cloned().or(is_option.then_some(Value::Null));
                let name = options.name;
                self.input.completers.extend(options.completer.map(|one| (name.clone(), one)));
                self.properties.insert(name.clone(), schema);
                let position = L::LENGTH;
                self.arguments.push(Argument { name, position, fallback, is_left_to_serde: false });
            }
            _ if options.has_limits() => {
                self.input
                    .mistakes
                    .push(format!("`{}` is injected and takes no `#[arg]`", options.name));
            }
            Role::State(kind, name) => self.input.states.push((kind, name)),
            Role::Context => {}
        }
        let Self { deriver, arguments, properties, input, .. } = self;
        Signature { deriver, arguments, properties, input, list: PhantomData }
    }

    pub(crate) fn finish(self) -> (Parameters, Reader<L>) {
        let Self { deriver, mut arguments, properties, mut input, .. } = self;
        let mut schema = json!({ "type": "object", "properties": properties });
        let required = arguments.iter().filter(|argument| argument.fallback.is_none());
        let required: Vec<_> = required.map(|argument| argument.name.clone()).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        input.describe(deriver.finish(schema));

        let mut has_containers = false;
        for argument in &mut arguments {
            let Some(shape) = input.rules.root().property(&argument.name) else { continue };
            argument.is_left_to_serde = shape.is_left_to_serde();
            has_containers |= argument.is_left_to_serde && shape.has_containers();
            if let Some(default) = argument.fallback.as_ref().filter(|value| !value.is_null()) {
                let default = default.to_string();
                let path = Path::Key(&Path::Root, &argument.name);
                let found =
                    input.rules.check_part(shape, &default, &path, Conversion::Strict).problems;
                input
                    .mistakes
                    .extend(found.into_result().err().map(|p| format!("the default of {p}")));
            }
        }
        let reader = Reader { arguments, has_containers, list: PhantomData };
        (input, reader)
    }
}

impl Parameters {
    /// The input whose arguments are the fields of a struct.
    pub(crate) fn of<A: schemars::JsonSchema>() -> Self {
        let (mut input, derived) = (Self::default(), Deriver::root::<A>(Direction::Input));
        if !callboard_schema::is_plain_object(&derived) {
            input.mistakes.push("its arguments must be a struct with named fields".into());
        }
        input.describe(derived);
        input
    }

    /// Sets the rules and the advertised schema from one that schemars made.
    fn describe(&mut self, derived: Value) {
        match Rules::derived(&derived) {
            Ok(rules) => self.rules = Arc::new(rules),
            Err(mistake) => self.mistakes.push(mistake),
        }
        self.schema = portable(derived, Direction::Input);
    }
}

/// The types of a handler's parameters.
#[doc(hidden)]
pub trait ParameterList: Sized + Send + 'static {
    /// The values that have been read so far.
    type Slots: Default;
    const LENGTH: usize;

    fn fill<'de, D>(slots: &mut Self::Slots, position: usize, from: D) -> Result<(), D::Error>
    where
        D: Deserializer<'de>;

    fn is_filled(slots: &Self::Slots, position: usize) -> bool;

    /// Injects the rest. `None` if state is asked for after shutdown dropped it.
    fn complete(slots: Self::Slots, context: &Context) -> Option<Self>;
}

impl ParameterList for () {
    type Slots = ();
    const LENGTH: usize = 0;

    fn fill<'de, D: Deserializer<'de>>((): &mut (), _: usize, _: D) -> Result<(), D::Error> {
        Err(de::Error::custom("no such parameter"))
    }

    fn is_filled((): &(), _: usize) -> bool {
        false
    }

    fn complete((): (), _: &Context) -> Option<()> {
        Some(())
    }
}

impl<L: ParameterList, T: Parameter> ParameterList for (L, T) {
    type Slots = (L::Slots, Option<T>);
    const LENGTH: usize = L::LENGTH + 1;

    fn fill<'de, D>(slots: &mut Self::Slots, position: usize, from: D) -> Result<(), D::Error>
    where
        D: Deserializer<'de>,
    {
        if position < L::LENGTH {
            return L::fill(&mut slots.0, position, from);
        }
        T::read(from).map(|value| slots.1 = Some(value))
    }

    fn is_filled(slots: &Self::Slots, position: usize) -> bool {
        if position < L::LENGTH { L::is_filled(&slots.0, position) } else { slots.1.is_some() }
    }

    fn complete((earlier, last): Self::Slots, context: &Context) -> Option<Self> {
        Some((L::complete(earlier, context)?, last.or_else(|| T::inject(context))?))
    }
}

/// Reads a call's arguments into a handler's parameters.
pub(crate) struct Reader<L> {
    arguments: Vec<Argument>,
    /// Whether the quick way can meet a list or a map.
    has_containers: bool,
    list: PhantomData<fn() -> L>,
}

impl<L: ParameterList> Reader<L> {
    /// Calls `function` with the parameters, if the arguments are valid.
    pub(crate) fn invoke<Running>(
        &self,
        context: &Context,
        json: &str,
        function: &impl Fn(Context, L) -> Running,
    ) -> Result<Running, HandlerError> {
        self.read(context, json).map(|list| function(context.clone(), list))
    }

    fn read(&self, context: &Context, json: &str) -> Result<L, HandlerError> {
        let call = &*context.call;
        let slots = offload(json.len(), || match self.read_exactly(call, json) {
            Some(slots) => Ok(slots),
            None => self.read_carefully(call, json),
        })?;
        L::complete(slots, context).ok_or_else(|| HandlerError::internal("the state is gone"))
    }

    fn read_exactly(&self, call: &Call, json: &str) -> Option<L::Slots> {
        // Middleware may have replaced the arguments that it came from.
        let is_as_sent = std::ptr::eq(json, call.input.arguments());
        let long_text = call.conversation.lock().long_text.take().filter(|_| is_as_sent);
        let rest: Cow<'_, str> = match long_text.as_ref().map(|long| &long.place) {
            Some(place) => [&json[..place.start], "null", &json[place.end..]].concat().into(),
            None => json.into(),
        };
        if self.has_containers && rest.len() >= PAGE {
            call.meter.make_room(&call.runtime.admission, json.len(), typed_size(&rest)).ok()?;
        }
        let exact = Exact { reader: self, long_text };
        serde_json::Deserializer::from_str(&rest).deserialize_map(exact).ok()
    }

    /// The slow way: it converts what it can and names all that it cannot.
    fn read_carefully(&self, call: &Call, json: &str) -> Result<L::Slots, HandlerError> {
        let mut checked = call.entry.parameters.rules.check(json, call.entry.conversion);
        // serde is given no stray argument.
        room_for_arguments(call, json, checked.cost.kept + checked.cost.copied, &checked.problems)?;
        let (outline, mut sent) = (Outline::new(&checked.json), vec![None; self.arguments.len()]);
        for (key, value) in outline.root().members() {
            let name = key.text().unwrap_or_default();
            if let Some(place) = self.arguments.iter().position(|known| known.name == name) {
                sent[place] = Some(value.json());
            }
        }

        let mut slots = L::Slots::default();
        for (Argument { name, position, fallback, .. }, sent) in self.arguments.iter().zip(sent) {
            let filled = match (sent, fallback) {
                _ if checked.problems.about(name) > 0 => Ok(()),
                (Some(json), _) => {
                    L::fill(&mut slots, *position, &mut serde_json::Deserializer::from_str(json))
                }
                (None, Some(fallback)) => L::fill(&mut slots, *position, fallback),
                (None, None) => Ok(()),
            };
            if let Err(error) = filled {
                checked.problems.add_rejection(&Path::Key(&Path::Root, name), &error);
            }
        }
        checked.problems.into_result().map(|()| slots).map_err(HandlerError::invalid_arguments)
    }
}

/// The quick way, straight from the text, for arguments that are as the schema says.
struct Exact<'r, L> {
    reader: &'r Reader<L>,

    /// An argument that is already read, and has null in its place.
    long_text: Option<Box<LongText>>,
}

impl<'de, L: ParameterList> Visitor<'de> for Exact<'_, L> {
    type Value = L::Slots;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("arguments")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<L::Slots, A::Error> {
        let arguments = &self.reader.arguments;
        let give_up = || de::Error::custom("");
        let mut slots = L::Slots::default();
        while let Some(name) = map.next_key::<&str>()? {
            let known = arguments.iter().find(|known| known.name == name);
            let argument = known.filter(|it| it.is_left_to_serde).ok_or_else(give_up)?;
            let Some(long) = self.long_text.as_mut().filter(|long| long.name == name) else {
                map.next_value_seed(Fill::<L>(&mut slots, argument.position))?;
                continue;
            };
            map.next_value::<()>()?;
            // The name was sent twice.
            if long.text.is_empty() {
                return Err(give_up());
            }
            let text = Value::from(std::mem::take(&mut long.text));
            L::fill(&mut slots, argument.position, text).map_err(|_| give_up())?;
        }
        for argument in arguments {
            if !L::is_filled(&slots, argument.position) {
                let fallback = argument.fallback.as_ref().ok_or_else(give_up)?;
                L::fill(&mut slots, argument.position, fallback).map_err(|_| give_up())?;
            }
        }
        Ok(slots)
    }
}

struct Fill<'s, L: ParameterList>(&'s mut L::Slots, usize);

impl<'de, L: ParameterList> DeserializeSeed<'de> for Fill<'_, L> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        L::fill(self.0, self.1, from)
    }
}
