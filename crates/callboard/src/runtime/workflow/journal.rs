//! The entries of a task's journal. Their JSON is part of the store's format.

use callboard_protocol::RawJson;
use serde::{Deserialize, Serialize};

use crate::outcome::{Failure, HandlerResult};

/// What begins the path of an entry that the next checkpoint forgets.
pub(super) const PASSING: &str = "~";

/// How one step stood at one moment. A later entry with the same [`path`](Self::path) replaces it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JournalEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) kind: StepKind,
    /// The path of the step that it is inside, or of the checkpoint that it follows.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) within: String,
    pub(crate) name: String,
    /// How often that name had been used there before.
    pub(crate) number: u64,
    /// Like each time here, in milliseconds since 1970.
    pub(crate) started: u64,
    /// Set once it has its value or its final error.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) ended: Option<u64>,
    pub(crate) tries: u32,
    /// When a sleep ends, or the next try begins.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) due: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<RawJson>,
    /// Of its latest try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Failure>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_undo: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepKind {
    #[default]
    Step,
    Sleep,
    /// It is named by a digest of its words.
    Question,
    Undo,
    /// Its number counts the task's checkpoints.
    Checkpoint,
}

/// What a run adds to its journal in one commit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub(crate) entries: Vec<JournalEntry>,
    pub(crate) checkpoint: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl JournalEntry {
    /// What a later run finds it by. The name's length keeps any two apart.
    pub(crate) fn path(&self) -> String {
        let Self { within, kind, name, number, .. } = self;
        format!("{within}{}:{}:{name}#{number}/", *kind as u8, name.len())
    }

    /// Whether it is inside a step or an undo.
    pub(crate) fn is_inner(&self) -> bool {
        self.within.contains('#')
    }

    pub(crate) fn is_passing(&self) -> bool {
        self.within.starts_with(PASSING)
    }

    /// The JSON of its value, or its error. `None` until it has ended.
    pub(super) fn outcome(&self) -> Option<HandlerResult<&str>> {
        self.ended?;
        let value = self.value.as_ref().map_or("null", RawJson::get);
        Some(self.error.clone().map_or(Ok(value), |error| Err(error.into())))
    }
}
