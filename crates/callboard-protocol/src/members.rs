//! Reading the members of a JSON object without building a tree.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

/// The deepest nesting of arrays and objects in a message. It is far beyond any real arguments,
/// and below serde_json's own limit of 128, so that a message is refused in one place.
pub const MAX_NESTING: usize = 100;

pub(crate) const TOO_DEEP: JiterErrorType =
    JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);

/// From this many bytes, a string costs more to read twice than to keep.
const LONG_TEXT: usize = 1024;

/// One JSON value, as its text in the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    /// The value that is the whole of `json`, if that is JSON and not nested too deeply.
    pub fn parse(json: &'a str) -> Option<Self> {
        let mut reader = Reader::new(json);
        reader.raw().ok().filter(|_| reader.finish().is_ok())
    }

    /// The JSON.
    pub fn get(self) -> &'a str {
        self.0
    }

    /// The string that this is, if it is one. It is borrowed unless it has escapes.
    pub fn text(self) -> Option<Cow<'a, str>> {
        text_of(self.0)
    }

    /// One member of this object, unless it is missing or null. Of several, the last.
    pub fn member(self, name: &str) -> Option<Self> {
        member(self.0, name)
    }

    pub(crate) fn non_null(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }
}

pub(crate) fn text_of(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    serde_json::from_str::<String>(json).ok().map(Cow::Owned)
}

/// A long string in an object, unescaped on the way past so that it need not be read again.
#[derive(Debug)]
pub struct LongText {
    /// Its key.
    pub name: String,
    /// Where it stands in the object's JSON.
    pub place: Range<usize>,
    /// The string.
    pub text: String,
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

/// A pull parser that checks all that it passes over, depth included.
pub(crate) struct Reader<'a> {
    json: &'a str,
    parser: Jiter<'a>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self { json, parser: Jiter::new(json.as_bytes()), depth: 0 }
    }

    #[inline]
    pub(crate) fn raw(&mut self) -> Result<Raw<'a>, JiterError> {
        let kind = self.parser.peek()?;
        let start = self.parser.current_index();
        self.skip(kind)?;
        Ok(Raw(&self.json[start..self.parser.current_index()]))
    }

    /// Like [`raw`](Self::raw), and keeps the first long string among an object's members.
    pub(crate) fn raw_with_text(&mut self) -> Result<(Raw<'a>, Option<Box<LongText>>), JiterError> {
        if self.rest().len() < LONG_TEXT {
            return Ok((self.raw()?, None));
        }
        self.parser.peek()?;
        let (start, mut long) = (self.parser.current_index(), None);
        self.object(str::to_owned, |name, reader| {
            let kind = reader.parser.peek()?;
            if kind != Peek::String || long.is_some() || !suits_unescaping(reader.rest()) {
                return reader.skip(kind);
            }
            let from = reader.parser.current_index() - start;
            let text = Some(reader.parser.known_str()?).filter(|text| text.len() >= LONG_TEXT);
            let text = text.map(str::to_owned);
            let place = from..reader.parser.current_index() - start;
            long = text.map(|text| Box::new(LongText { name, place, text }));
            Ok(())
        })?;
        Ok((Raw(&self.json[start..self.parser.current_index()]), long))
    }

    /// Reads an object. `name` makes something of each key, and `value` must then read its value.
    #[inline]
    pub(crate) fn object<Key>(
        &mut self,
        name: impl Fn(&str) -> Key,
        mut value: impl FnMut(Key, &mut Self) -> Result<(), JiterError>,
    ) -> Result<Found, JiterError> {
        match self.parser.peek()? {
            Peek::Object => self.descend()?,
            Peek::Null => return self.raw().map(|_| Found::Nothing),
            _ => return self.raw().map(|_| Found::Other),
        }
        let mut next = self.parser.known_object()?.map(&name);
        while let Some(key) = next {
            value(key, self)?;
            next = self.parser.next_key()?.map(&name);
        }
        self.depth -= 1;
        Ok(Found::Object)
    }

    pub(crate) fn finish(&mut self) -> Result<(), JiterError> {
        self.parser.finish()
    }

    #[inline]
    fn skip(&mut self, kind: Peek) -> Result<(), JiterError> {
        match kind {
            Peek::String => self.parser.known_bytes().map(drop),
            Peek::Array | Peek::Object => self.skip_nested(kind),
            _ => self.parser.known_skip(kind),
        }
    }

    fn skip_nested(&mut self, kind: Peek) -> Result<(), JiterError> {
        self.descend()?;
        if kind == Peek::Array {
            let mut next = self.parser.known_array()?;
            while let Some(kind) = next {
                self.skip(kind)?;
                next = self.parser.array_step()?;
            }
        } else {
            let mut has_more = self.parser.next_object_bytes()?.is_some();
            while has_more {
                let kind = self.parser.peek()?;
                self.skip(kind)?;
                has_more = self.parser.next_key_bytes()?.is_some();
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn descend(&mut self) -> Result<(), JiterError> {
        if self.depth == MAX_NESTING {
            return Err(JiterError { error_type: TOO_DEEP, index: self.parser.current_index() });
        }
        self.depth += 1;
        Ok(())
    }

    fn rest(&self) -> &'a [u8] {
        &self.json.as_bytes()[self.parser.current_index()..]
    }
}

/// jiter checks the UTF-8 of what it unescapes, which beyond Latin script costs more than it saves.
fn suits_unescaping(rest: &[u8]) -> bool {
    const SAMPLE: usize = 256;
    rest.len() >= LONG_TEXT
        && rest[..SAMPLE].iter().filter(|byte| !byte.is_ascii()).count() < SAMPLE / 8
}
