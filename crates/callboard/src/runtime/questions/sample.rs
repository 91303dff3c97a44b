//! Asking the host's model.

use callboard_protocol::{Content, JsonObject, ObjectWriter, PromptMessage, Revision};
use serde::Deserialize;
use serde_json::Value;

use super::{Question, RawQuestion, parse_answer};
use crate::outcome::HandlerResult;

/// Asks the host to run a conversation on its model. For sampling with tools, use a
/// [`RawQuestion`].
#[derive(Clone, Debug)]
pub struct Sample {
    messages: Vec<PromptMessage>,
    options: JsonObject,
}

/// What the host's model said.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleResult {
    /// The reply.
    pub content: Vec<Content>,
    /// The model that gave it.
    pub model: String,
    /// Why the model stopped, such as `endTurn` or `maxTokens`.
    pub stop_reason: Option<String>,
}

impl Sample {
    /// One message from the user, to be answered in up to `max_tokens`.
    pub fn new(prompt: impl Into<Content>, max_tokens: u32) -> Self {
        Self::conversation([PromptMessage::user(prompt)], max_tokens)
    }

    /// Several messages of text, images or audio.
    pub fn conversation(
        messages: impl IntoIterator<Item = PromptMessage>,
        max_tokens: u32,
    ) -> Self {
        let messages = messages.into_iter().collect();
        Self { messages, options: JsonObject::new() }.parameter("maxTokens", max_tokens)
    }

    /// Suggests a system prompt.
    #[must_use]
    pub fn system(self, prompt: impl Into<String>) -> Self {
        self.parameter("systemPrompt", prompt.into())
    }

    /// Sets any parameter of `sampling/createMessage`, such as `temperature`.
    #[must_use]
    pub fn parameter(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }
}

impl SampleResult {
    /// The reply's text.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect()
    }
}

impl Question for Sample {
    type Answer = SampleResult;

    fn request(&self, revision: Revision) -> HandlerResult<Option<RawQuestion>> {
        let mut json = Vec::new();
        ObjectWriter::write(&mut json, |params| {
            params.objects("messages", self.messages.clone(), |one, members| {
                one.write(revision, members)
            });
        });
        let mut params: JsonObject = serde_json::from_slice(&json)?;
        params.extend(self.options.clone());
        Ok(Some(RawQuestion::new("sampling/createMessage", params.into())))
    }

    fn read(self, answer: Value) -> HandlerResult<SampleResult> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            content: Value,
            model: String,
            stop_reason: Option<String>,
        }
        let Reply { content, model, stop_reason } = parse_answer(answer)?;
        let blocks = if content.is_array() { content } else { Value::Array(vec![content]) };
        Ok(SampleResult { content: parse_answer(blocks)?, model, stop_reason })
    }
}
