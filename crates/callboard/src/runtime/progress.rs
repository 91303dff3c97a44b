//! Reports of how far a call has come.

use std::fmt;

use callboard_protocol::{ObjectWriter, RequestId, Revision, outgoing};

use crate::primitives::Amount;

/// How far some work has come.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Progress {
    pub(crate) done: f64,
    pub(crate) total: Option<f64>,
    pub(crate) message: Option<String>,
}

impl Progress {
    /// This much is done, out of an unknown total.
    pub fn new(done: impl Amount) -> Self {
        Self { done: done.into_f64(), total: None, message: None }
    }

    /// Sets the total.
    #[must_use]
    pub fn of(mut self, total: impl Amount) -> Self {
        self.total = Some(total.into_f64());
        self
    }

    /// Says what is happening.
    #[must_use]
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }
}

impl Progress {
    pub(crate) fn write(&self, revision: Revision, token: &RequestId, to: &mut ObjectWriter<'_>) {
        outgoing::progress(to, revision, token, (self.done, self.total), self.message.as_deref());
    }
}

/// The message if there is one, and else the amounts.
impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.message, self.total) {
            (Some(message), _) => message.fmt(f),
            (None, Some(total)) => write!(f, "{} of {total}", self.done),
            (None, None) => write!(f, "{} done", self.done),
        }
    }
}
