//! What is wrong with a value, and where.

use std::fmt;

use callboard_protocol::excerpt;

/// A place in the arguments, built on the stack and spelled out only for a problem.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    fn argument(&self) -> &str {
        match self {
            Self::Root | Self::Index(Self::Root, _) => "",
            Self::Key(Self::Root, name) => name,
            Self::Key(parent, _) | Self::Index(parent, _) => parent.argument(),
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("arguments"),
            Self::Key(Self::Root, name) => f.write_str(&excerpt(name)),
            Self::Key(parent, name) => write!(f, "{parent}.{}", excerpt(name)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// The problems found so far. It keeps a few for each argument, so that one long list of bad
/// items hides no other argument and the reply stays short.
#[derive(Debug, Default)]
pub struct Problems {
    kept: Vec<(String, String)>,
    count: usize,
    has_misspelling: bool,
}

impl Problems {
    const MOST_FOR_ONE_ARGUMENT: usize = 5;
    const MOST: usize = 50;

    pub fn add(&mut self, path: &Path<'_>, complaint: impl FnOnce() -> String) {
        self.keep(path.argument(), || format!("`{path}` {}", complaint()));
    }

    /// Adds what a type's own `Deserialize` had against a value that fits the schema.
    pub fn add_rejection(&mut self, path: &Path<'_>, error: &serde_json::Error) {
        self.add(path, || format!("is invalid: {}", excerpt(&without_place(error))));
    }

    pub(crate) fn add_misspelling(&mut self, path: &Path<'_>, right: &str) {
        self.has_misspelling = true;
        self.add(path, || format!("is not known: spell it `{right}`"));
    }

    /// These problems if they include a misspelt name, which no schema can object to; else none.
    #[cfg(feature = "json-schema")]
    pub(crate) fn if_misspelt(self) -> Self {
        if self.has_misspelling { self } else { Self::default() }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.has_misspelling |= other.has_misspelling;
        self.count += other.count - other.kept.len();
        for (argument, text) in other.kept {
            self.keep(&argument, || text);
        }
    }

    fn keep(&mut self, argument: &str, text: impl FnOnce() -> String) {
        self.count += 1;
        if self.kept.len() < Self::MOST && self.about(argument) < Self::MOST_FOR_ONE_ARGUMENT {
            self.kept.push((argument.into(), text()));
        }
    }

    pub fn about(&self, argument: &str) -> usize {
        self.kept.iter().filter(|(about, _)| about == argument).count()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.count == 0 { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.kept.iter().map(|(_, text)| text.as_str()).collect();
        f.write_str(&texts.join("; "))?;
        match self.count - self.kept.len() {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

/// serde_json's place is in a part of the message, and would mislead.
pub fn without_place(error: &serde_json::Error) -> String {
    let (text, place) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    text.strip_suffix(&place).unwrap_or(&text).into()
}
