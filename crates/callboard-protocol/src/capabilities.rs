//! What a client says that it can do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Raw, Revision, for_each_member};

/// Something that a client may declare that it can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Capability {
    /// Show the user a form.
    Elicitation,
    /// Send the user to a URL.
    UrlElicitation,
    /// Run a prompt on the host's model.
    Sampling,
    /// Offer tools to the model while sampling.
    SamplingTools,
    /// List the folders that the server may work in.
    Roots,
    /// Follow tasks, by the extension to 2026-07-28.
    Tasks,
}

impl Capability {
    const ALL: [Self; 6] = [
        Self::Elicitation,
        Self::UrlElicitation,
        Self::Sampling,
        Self::SamplingTools,
        Self::Roots,
        Self::Tasks,
    ];

    /// Where a client declares it.
    pub(crate) fn path(self) -> &'static [&'static str] {
        match self {
            Self::Elicitation => &["elicitation"],
            Self::UrlElicitation => &["elicitation", "url"],
            Self::Sampling => &["sampling"],
            Self::SamplingTools => &["sampling", "tools"],
            Self::Roots => &["roots"],
            Self::Tasks => &["extensions", crate::tasks::EXTENSION],
        }
    }

    fn since(self) -> Revision {
        match self {
            Self::Sampling | Self::Roots => Revision::V2024_11_05,
            Self::Elicitation => Revision::V2025_06_18,
            Self::UrlElicitation | Self::SamplingTools => Revision::V2025_11_25,
            Self::Tasks => Revision::V2026_07_28,
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path().join("."))
    }
}

/// The set of capabilities that a client declared and that its revision has. It is stored as
/// bits, so new capabilities go last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientCapabilities(u8);

impl ClientCapabilities {
    /// Reads a `capabilities` object. What cannot be read counts as not declared.
    pub fn parse(json: &str, revision: Revision) -> Self {
        let mut declared = [None; Capability::ALL.len()];
        let place_of = |name: &str| Capability::ALL.iter().position(|it| it.path()[0] == name);
        for_each_member(json, |name, value| {
            _ = place_of(name).map(|at| declared[at] = Some(value))
        });
        let has = |path: &[&str]| {
            let outer: Option<Raw<'_>> = place_of(path[0]).and_then(|at| declared[at]);
            let found = path[1..].iter().fold(outer, |object, name| object?.member(name));
            found.is_some_and(|found| found.get().starts_with('{'))
        };
        // A bare `elicitation: {}` means forms; once it names modes, only those count.
        let url_only = has(&["elicitation", "url"]) && !has(&["elicitation", "form"]);
        let bits = Capability::ALL
            .into_iter()
            .filter(|capability| revision >= capability.since() && has(capability.path()))
            .filter(|&capability| !(capability == Capability::Elicitation && url_only))
            .fold(0, |bits, capability| bits | 1 << capability as u8);
        Self(bits)
    }

    /// Whether the client has this capability.
    pub fn has(self, capability: Capability) -> bool {
        self.0 & 1 << capability as u8 != 0
    }
}
