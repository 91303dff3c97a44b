//! Asking the user.

use std::marker::PhantomData;

use callboard_protocol::Revision;
use callboard_schema::{Conversion, Deriver, Direction, Rules, form, without_place};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Question, RawQuestion, parse_answer};
use crate::outcome::{HandlerError, HandlerResult};
use crate::primitives::random_id;

/// What the user did with a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// Agreed, and gave this.
    Accepted(T),
    /// Said no.
    Declined,
    /// Closed the question without choosing.
    Cancelled,
}

impl<T> Answer<T> {
    /// What the user gave, or an error that tells the model that they did not.
    pub fn accepted(self) -> Result<T, HandlerError> {
        match self {
            Self::Accepted(content) => Ok(content),
            Self::Declined => Err(HandlerError::new("the user declined")),
            Self::Cancelled => Err(HandlerError::new("the user dismissed the question")),
        }
    }

    fn read(answer: Value, content: impl FnOnce(Value) -> HandlerResult<T>) -> HandlerResult<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Action {
            Accept,
            Decline,
            Cancel,
        }
        #[derive(Deserialize)]
        struct Elicited {
            action: Action,
            content: Option<Value>,
        }
        let elicited: Elicited = parse_answer(answer)?;
        Ok(match elicited.action {
            Action::Accept => Self::Accepted(content(elicited.content.unwrap_or(json!({})))?),
            Action::Decline => Self::Declined,
            Action::Cancel => Self::Cancelled,
        })
    }
}

/// Asks the user to fill in the fields of `T`: strings, numbers, bools, enums and lists of enums.
/// Never ask for a secret this way; use [`OpenUrl`].
#[derive(Clone, Debug)]
pub struct Form<T> {
    message: String,
    schema: Value,
    is_derived: bool,
    answer: PhantomData<fn() -> T>,
}

impl<T> Form<T> {
    /// A form with the fields of `T`.
    pub fn new(message: impl Into<String>) -> Self
    where
        T: JsonSchema,
    {
        Self {
            is_derived: true,
            ..Self::with_schema(message, Deriver::root::<T>(Direction::Input))
        }
    }

    /// A form with a hand-written `requestedSchema`.
    pub fn with_schema(message: impl Into<String>, schema: Value) -> Self {
        Self { message: message.into(), schema, is_derived: false, answer: PhantomData }
    }
}

impl<T: DeserializeOwned> Question for Form<T> {
    type Answer = Answer<T>;

    fn request(&self, revision: Revision) -> HandlerResult<Option<RawQuestion>> {
        let mut schema = self.schema.clone();
        if self.is_derived {
            schema = form::from_derived(schema).map_err(HandlerError::internal)?;
        }
        form::restrict_to(&mut schema, revision).map_err(HandlerError::new)?;
        let params = json!({ "message": self.message, "requestedSchema": schema });
        Ok(Some(RawQuestion::new("elicitation/create", params)))
    }

    fn read(self, answer: Value) -> HandlerResult<Answer<T>> {
        let misfit =
            |cause: String| HandlerError::new(format!("the answer does not fit the form: {cause}"));
        Answer::read(answer, |content| {
            let rules = Rules::derived(&self.schema).map_err(HandlerError::internal)?;
            let content = content.to_string();
            let checked = rules.check(&content, Conversion::Lossless);
            checked.problems.into_result().map_err(|problems| misfit(problems.to_string()))?;
            serde_json::from_str(&checked.json).map_err(|error| misfit(without_place(&error)))
        })
    }
}

/// Asks the user to open a page, for what must not pass through the client, such as a sign-in or
/// a payment. Accepting means only that they agreed to open it.
#[derive(Clone, Debug)]
pub struct OpenUrl {
    message: String,
    url: String,
}

impl OpenUrl {
    /// `message` says why the user should open `url`.
    pub fn new(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self { message: message.into(), url: url.into() }
    }
}

impl Question for OpenUrl {
    type Answer = Answer<()>;

    fn request(&self, revision: Revision) -> HandlerResult<Option<RawQuestion>> {
        let mut params = json!({ "mode": "url", "message": self.message, "url": self.url });
        if !revision.is_modern() {
            params["elicitationId"] = random_id().into();
        }
        Ok(Some(RawQuestion::new("elicitation/create", params)))
    }

    fn read(self, answer: Value) -> HandlerResult<Answer<()>> {
        Answer::read(answer, |_| Ok(()))
    }
}
