//! Reading the members of a JSON object without building a tree.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

/// One JSON value, as its text in the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    /// The JSON.
    pub fn get(self) -> &'a str {
        self.0
    }

    /// The string that this is, if it is one. It is borrowed unless it has escapes.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if !inner.bytes().any(|byte| byte == b'\\') {
            return Some(inner.into());
        }
        serde_json::from_str::<String>(self.0).ok().map(Cow::Owned)
    }

    /// One member of this object, unless it is missing or null. Of several, the last.
    pub fn member(self, name: &str) -> Option<Self> {
        member(self.0, name)
    }

    pub(crate) fn non_null(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }
}

/// Calls `visit` with each member of an object, in order. Gives false if `json` is anything else.
pub fn for_each_member<'a>(json: &'a str, mut visit: impl FnMut(&str, Raw<'a>)) -> bool {
    let mut reader = Reader::new(json);
    let each = |key: String, reader: &mut Reader<'a>| reader.raw().map(|value| visit(&key, value));
    matches!(reader.object(str::to_owned, each), Ok(Found::Object)) && reader.finish().is_ok()
}

pub(crate) fn member<'a>(object: &'a str, name: &str) -> Option<Raw<'a>> {
    let mut found = None;
    let each = |is_it, reader: &mut Reader<'a>| {
        reader.raw().map(|value| found = if is_it { Some(value) } else { found })
    };
    Reader::new(object).object(|key| key == name, each).ok()?;
    found?.non_null()
}

/// What stood where an object was expected. The wrong type is no parse error, so that the
/// refusal can still carry the request's id.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Found {
    Object,
    #[default]
    Nothing,
    Other,
}

/// A pull parser that checks all that it passes over.
pub(crate) struct Reader<'a> {
    json: &'a str,
    parser: Jiter<'a>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self { json, parser: Jiter::new(json.as_bytes()) }
    }

    #[inline]
    pub(crate) fn raw(&mut self) -> Result<Raw<'a>, JiterError> {
        let kind = self.parser.peek()?;
        let start = self.parser.current_index();
        self.parser.known_skip(kind)?;
        Ok(Raw(&self.json[start..self.parser.current_index()]))
    }

    /// Reads an object. `name` makes something of each key, and `value` must then read its value.
    #[inline]
    pub(crate) fn object<Key>(
        &mut self,
        name: impl Fn(&str) -> Key,
        mut value: impl FnMut(Key, &mut Self) -> Result<(), JiterError>,
    ) -> Result<Found, JiterError> {
        match self.parser.peek()? {
            Peek::Object => {}
            Peek::Null => return self.raw().map(|_| Found::Nothing),
            _ => return self.raw().map(|_| Found::Other),
        }
        let mut next = self.parser.known_object()?.map(&name);
        while let Some(key) = next {
            value(key, self)?;
            next = self.parser.next_key()?.map(&name);
        }
        Ok(Found::Object)
    }

    pub(crate) fn finish(&mut self) -> Result<(), JiterError> {
        self.parser.finish()
    }
}
