//! Hints for the host, on content or on a resource.

use serde::{Deserialize, Serialize};

use crate::Revision;

/// Who says a message, or whom content is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

/// Hints on how a host should use some content or a resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Annotations {
    /// Whom it is for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audience: Vec<Role>,
    /// How much it matters, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
    /// When it last changed, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified: Option<String>,
}

impl Annotations {
    pub(crate) fn restrict_to(&mut self, revision: Revision) {
        self.priority = self.priority.filter(|p| !p.is_nan()).map(|p| p.clamp(0.0, 1.0));
        if revision < Revision::V2025_06_18 {
            self.last_modified = None;
        }
    }
}
