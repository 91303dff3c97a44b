//! Small helpers that only the macros' expansions call.
#![expect(missing_docs, reason = "no one writes these names")]

use crate::outcome::HandlerError;

/// Turns the lines of a doc comment into a description.
pub fn unindent(docs: &str) -> String {
    let written = docs.lines().filter(|line| !line.trim().is_empty());
    let indent = written.map(|line| line.len() - line.trim_start_matches(' ').len()).min();
    let lines = docs.lines().map(|line| line.get(indent.unwrap_or(0)..).unwrap_or("").trim_end());
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

// A `Result` can itself be serialized, so no trait bound tells it from a plain value. Method
// lookup does: it tries `Result`'s own method before it adds the reference that the other needs.

pub trait FallibleReturn {
    fn callboard_return(&self) -> Fallible {
        Fallible
    }
}

impl<T, E> FallibleReturn for Result<T, E> {}

pub trait PlainReturn {
    fn callboard_return(&self) -> Infallible {
        Infallible
    }
}

impl<T> PlainReturn for &T {}

pub struct Fallible;

impl Fallible {
    pub fn into_result<T>(
        self,
        returned: Result<T, impl Into<HandlerError>>,
    ) -> Result<T, HandlerError> {
        returned.map_err(Into::into)
    }
}

pub struct Infallible;

impl Infallible {
    pub fn into_result<T>(self, returned: T) -> Result<T, HandlerError> {
        Ok(returned)
    }
}
