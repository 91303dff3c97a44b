//! What tools and prompts give back, and how long a result may be cached.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Content, JsonObject, ObjectWriter, RawJson, Revision, Role};

/// The whole result of a tool call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolResult {
    /// What the model reads.
    pub content: Vec<Content>,
    /// The same result as a JSON object, for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<RawJson>,
    /// Whether the tool failed.
    pub is_error: bool,
    /// Data for the host that the model does not read.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Box<JsonObject>>,
}

impl ToolResult {
    /// A success with these blocks.
    pub fn new(content: impl IntoIterator<Item = impl Into<Content>>) -> Self {
        Self { content: content.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A failure that the model reads word for word.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new([text.into()]) }
    }

    /// Adds the result as a JSON object.
    #[must_use]
    pub fn with_structured(mut self, object: &serde_json::Value) -> Self {
        self.structured_content = RawJson::of(object).ok();
        self
    }

    /// Adds a member to the result's `_meta`.
    #[must_use]
    pub fn with_meta(mut self, key: impl Into<String>, value: serde_json::Value) -> Self {
        self.meta.get_or_insert_default().insert(key.into(), value);
        self
    }

    /// The blocks of text, a line each.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// The structured result, or null if there is none.
    pub fn structured(&self) -> serde_json::Value {
        let json = self.structured_content.as_ref();
        json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// Writes the members that the revision has, except `_meta`.
    #[doc(hidden)]
    pub fn write(mut self, revision: Revision, result: &mut ObjectWriter<'_>) {
        let structured = self.structured_content.as_ref().map(RawJson::get);
        let fits = |json: &&str| {
            revision.is_modern() || revision.has_structured_output() && json.starts_with('{')
        };
        if self.content.is_empty() {
            self.content.extend(structured.filter(|json| !fits(json)).map(Content::text));
        }
        result.objects("content", self.content, |content, block| content.write(revision, block));
        if let Some(structured) = structured.filter(fits) {
            result.raw("structuredContent", structured);
        }
        result.value("isError", &self.is_error);
    }
}

/// A success with one block.
impl<T: Into<Content>> From<T> for ToolResult {
    fn from(block: T) -> Self {
        Self::new([block])
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptMessage {
    /// Who says it.
    pub role: Role,
    /// What is said.
    pub content: Content,
}

impl PromptMessage {
    /// A turn of the user's.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: Role::User, content: content.into() }
    }

    /// A turn of the model's.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, content: content.into() }
    }

    /// Writes the members that the revision has.
    #[doc(hidden)]
    pub fn write(self, revision: Revision, message: &mut ObjectWriter<'_>) {
        message.value("role", &self.role);
        message.object("content", |block| self.content.write(revision, block));
    }
}

/// How long a 2026-07-28 client may reuse a result. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheHint {
    /// How long the result stays fresh.
    pub ttl: Duration,
    /// Who may be given the cached copy.
    pub scope: CacheScope,
}

/// Who may be given a cached result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheScope {
    /// Only the user who asked.
    #[default]
    Private,
    /// Anyone.
    Public,
}

impl CacheHint {
    /// Fresh for `ttl`, for the user who asked.
    pub const fn private(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Private }
    }

    /// Fresh for `ttl`, for anyone.
    pub const fn public(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Public }
    }

    /// Writes the hint, if the revision has hints.
    #[doc(hidden)]
    pub fn write(self, revision: Revision, result: &mut ObjectWriter<'_>) {
        if revision.is_modern() {
            result.milliseconds("ttlMs", self.ttl);
            result.value("cacheScope", &self.scope);
        }
    }
}
