//! Moving about in JSON text without building a tree, and measuring what a tree would take.
//!
//! The text must already be known to be JSON. Any other gives nonsense, but no panic.

use std::borrow::Cow;
use std::ops::Range;

use crate::members::text_of;

/// A shorter container is scanned again whenever it is passed, which costs less than noting it.
const LONG: usize = 256;

/// JSON text with the places of its long containers, so that passing one takes no scan.
#[derive(Debug)]
pub struct Outline<'a> {
    json: &'a str,
    /// By their starts.
    long: Vec<Range<usize>>,
}

/// One value in an [`Outline`].
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    outline: &'a Outline<'a>,
    start: usize,
    end: usize,
}

impl<'a> Outline<'a> {
    /// Reads through the text once.
    pub fn new(json: &'a str) -> Self {
        let json = json.trim_ascii();
        let (mut long, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
        for (at, mark) in marks(json, if json.len() < LONG { json.len() } else { 0 }) {
            if matches!(mark, b'[' | b'{') {
                open.push(long.len());
                long.push(at.clone());
            } else if matches!(mark, b']' | b'}')
                && let Some(index) = open.pop()
            {
                long[index].end = at.end;
                long.truncate(if long[index].len() < LONG { index } else { long.len() });
            }
        }
        Self { json, long }
    }

    /// The whole value.
    pub fn root(&self) -> Node<'_> {
        Node { outline: self, start: 0, end: self.json.len() }
    }

    fn end_of_value(&self, start: usize) -> usize {
        let rest = &self.json.as_bytes()[start..];
        if !matches!(rest[0], b'"' | b'[' | b'{') {
            let length = rest.iter().position(|byte| matches!(byte, b',' | b']' | b'}' | ..=b' '));
            return start + length.unwrap_or(rest.len());
        }
        if rest[0] != b'"'
            && let Ok(index) = self.long.binary_search_by_key(&start, |long| long.start)
        {
            return self.long[index].end;
        }
        let mut depth = 0;
        let last = marks(self.json, start).find(|(_, mark)| {
            depth +=
                i64::from(matches!(mark, b'[' | b'{')) - i64::from(matches!(mark, b']' | b'}'));
            depth == 0
        });
        last.map_or(self.json.len(), |(at, _)| at.end)
    }
}

impl<'a> Node<'a> {
    /// Its JSON.
    pub fn json(self) -> &'a str {
        &self.outline.json[self.start..self.end]
    }

    /// The string that this is, if it is one.
    pub fn text(self) -> Option<Cow<'a, str>> {
        text_of(self.json())
    }

    /// The items of a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let (bytes, mut at) = (self.outline.json.as_bytes(), self.start + 1);
        let is_container = self.json().starts_with(['[', '{']);
        std::iter::from_fn(move || {
            let rest = bytes.get(at..self.end).filter(|_| is_container)?;
            let start = at + rest.iter().position(|byte| !matches!(byte, b',' | b':' | ..=b' '))?;
            if matches!(bytes[start], b']' | b'}') {
                return None;
            }
            at = self.outline.end_of_value(start);
            Some(Self { start, end: at, ..self })
        })
    }

    /// The keys and values of an object, in order, and a repeated key each time.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = self.items();
        let is_object = self.json().starts_with('{');
        std::iter::from_fn(move || parts.next().filter(|_| is_object).zip(parts.next()))
    }
}

/// Each string and each bracket, comma or colon from `at` on, with its first byte.
fn marks(json: &str, mut at: usize) -> impl Iterator<Item = (Range<usize>, u8)> {
    let bytes = json.as_bytes();
    std::iter::from_fn(move || {
        let is_mark = |byte: &u8| matches!(byte, b'"' | b'[' | b']' | b'{' | b'}' | b',' | b':');
        let start = at + bytes.get(at..)?.iter().position(is_mark)?;
        at = if bytes[start] == b'"' { end_of_string(bytes, start) } else { start + 1 };
        Some((start..at, bytes[start]))
    })
}

fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let is_escaped = |quote: &usize| {
        bytes[..*quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
    };
    let mut quotes = memchr::memchr_iter(b'"', &bytes[start + 1..]).map(|at| start + 1 + at);
    quotes.find(|quote| !is_escaped(quote)).map_or(bytes.len(), |quote| quote + 1)
}

/// About how many bytes some JSON takes as a `serde_json::Value`.
pub fn tree_size(json: &str) -> usize {
    const VALUE: usize = size_of::<serde_json::Value>();
    const MEMBER: usize = 48;
    // A container begins with room for four values.
    let plain = size(json, VALUE, [16, 4 * VALUE, 4 * (VALUE + MEMBER), MEMBER]);
    plain.saturating_add(spelled_out(json).saturating_mul(2 * VALUE + 16))
}

/// The bytes in strings that serde_json would itself read as JSON, because of the key before them.
fn spelled_out(json: &str) -> usize {
    const KEY: &str = "$serde_json::private::RawValue";
    if !json.contains("$serde") && !json.contains("\\u00") {
        return 0;
    }
    let strings = || marks(json, 0).filter(|(_, mark)| *mark == b'"').map(|(at, _)| &json[at]);
    let is_key =
        |it: &str| it.len() <= 6 * KEY.len() + 2 && text_of(it).is_some_and(|it| it == KEY);
    strings()
        .zip(strings().skip(1))
        .filter(|(key, _)| is_key(key))
        .map(|(_, text)| text.len())
        .sum()
}

/// About how many bytes some JSON takes as numbers, strings, `Vec`s and maps.
pub fn typed_size(json: &str) -> usize {
    size(json, 8, [24, 64, 192, 8])
}

fn size(json: &str, value: usize, [string, list, object, member]: [usize; 4]) -> usize {
    let size_of = |(at, mark): (Range<usize>, u8)| {
        let is_empty = matches!(json.as_bytes().get(at.end), Some(b']' | b'}'));
        match mark {
            b'"' => string + at.len(),
            b'[' | b'{' if is_empty => string,
            b'[' => list,
            b'{' => object,
            b':' => member,
            b',' => value,
            _ => 0,
        }
    };
    marks(json, 0).map(size_of).fold(value, usize::saturating_add)
}
