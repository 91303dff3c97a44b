//! The protocol revisions and what each one has.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A revision of the protocol. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05, the first.
    #[serde(rename = "2024-11-05")]
    V2024_11_05,
    /// 2025-03-26: Streamable HTTP, batches, audio and tool annotations.
    #[serde(rename = "2025-03-26")]
    V2025_03_26,
    /// 2025-06-18: structured output, resource links, titles and forms.
    #[serde(rename = "2025-06-18")]
    V2025_06_18,
    /// 2025-11-25: icons, URL elicitation and tasks. The last with sessions.
    #[serde(rename = "2025-11-25")]
    V2025_11_25,
    /// 2026-07-28: no handshake, and every request stands alone.
    #[serde(rename = "2026-07-28")]
    V2026_07_28,
}

impl Revision {
    /// Every revision, oldest first.
    pub const ALL: [Self; 5] = [
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];
    /// The newest revision.
    pub const MODERN: Self = Self::V2026_07_28;
    /// The newest revision that starts with `initialize`.
    pub const LEGACY: Self = Self::V2025_11_25;

    /// The revision with this date as its name.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().rfind(|known| known.as_str() == name)
    }

    /// The answer to an `initialize` that asks for `requested`.
    #[doc(hidden)]
    pub fn negotiate(requested: &str) -> Self {
        Self::parse(requested).filter(|revision| !revision.is_modern()).unwrap_or(Self::LEGACY)
    }

    /// The revision's name on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether requests stand alone, with no handshake and no session.
    pub fn is_modern(self) -> bool {
        self >= Self::V2026_07_28
    }

    /// Whether a client may send a JSON array of messages.
    #[doc(hidden)]
    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }

    /// Whether tools have `outputSchema` and `structuredContent`.
    pub(crate) fn has_structured_output(self) -> bool {
        self >= Self::V2025_06_18
    }

    /// Whether a client takes an empty first event and reconnects to a stream that ends early.
    #[doc(hidden)]
    pub fn has_stream_polling(self) -> bool {
        self == Self::V2025_11_25
    }

    /// Whether tasks are part of the protocol itself, rather than an extension.
    #[doc(hidden)]
    pub fn has_core_tasks(self) -> bool {
        self == Self::V2025_11_25
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
