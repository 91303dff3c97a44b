//! What handlers may return, and what each return type becomes on the wire.

use std::any::{Any, TypeId};
use std::borrow::Cow;

use callboard_protocol::{Content, PromptMessage, RawJson, ResourceContents, ToolResult};
use callboard_schema::{Deriver, Direction, all_finite};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::outcome::HandlerError;

/// A type that a tool can return, alone or in a `Result`.
///
/// | Type | Result |
/// |---|---|
/// | `String`, `&'static str` | text |
/// | `()` | no content |
/// | a struct or a map | `structuredContent`, and its JSON as text |
/// | any other data | the same, with `structuredContent` wrapped as `{"result": …}` |
/// | [`Content`], `Vec<Content>`, [`ToolResult`] | as it is |
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "this type has no schema or cannot be serialized",
    note = "add `#[callboard::data]` to the type, or return a `String` or `Content`"
)]
pub trait ToolOutput<Marker>: Send + 'static {
    #[doc(hidden)]
    fn plan() -> Plan {
        Plan::default()
    }

    #[doc(hidden)]
    fn into_result(self, layout: Layout) -> Result<ToolResult, HandlerError>;
}

/// How a return type is laid out, and the derived schema of its structured form.
#[doc(hidden)]
#[derive(Default)]
pub struct Plan {
    pub(crate) layout: Layout,
    pub(crate) schema: Option<Value>,
}

#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub enum Layout {
    #[default]
    Text,
    Empty,
    Object,
    Wrapped,
    /// Any JSON: wrapped unless it turns out to be an object.
    Untyped,
}

/// Tells the implementations of [`ToolOutput`] apart.
#[doc(hidden)]
pub struct Data;
#[doc(hidden)]
pub struct Blocks;

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema + Send + 'static> ToolOutput<Data> for T {
    fn plan() -> Plan {
        let texts = [TypeId::of::<String>(), TypeId::of::<&str>(), TypeId::of::<Cow<'_, str>>()];
        let unstructured = |layout| Plan { layout, schema: None };
        match TypeId::of::<T>() {
            kind if texts.contains(&kind) => return unstructured(Layout::Text),
            kind if kind == TypeId::of::<()>() => return unstructured(Layout::Empty),
            kind if kind == TypeId::of::<Value>() => return unstructured(Layout::Untyped),
            _ => {}
        }
        let mut deriver = Deriver::new(Direction::Output);
        let own = deriver.part::<T>();
        let (layout, root) = if callboard_schema::is_plain_object(&own) {
            (Layout::Object, own)
        } else {
            let properties = json!({ "result": own });
            (
                Layout::Wrapped,
                json!({ "type": "object", "properties": properties, "required": ["result"] }),
            )
        };
        Plan { layout, schema: Some(deriver.finish(root)) }
    }

    fn into_result(mut self, layout: Layout) -> Result<ToolResult, HandlerError> {
        #[derive(Serialize)]
        struct Wrapped<'a, T> {
            result: &'a T,
        }
        let any = &mut self as &mut dyn Any;
        let is_wrapped = match layout {
            Layout::Empty => return Ok(ToolResult::default()),
            Layout::Text => return Ok(ToolResult::new([take_text(any)])),
            Layout::Untyped => !any.downcast_ref().is_some_and(Value::is_object),
            Layout::Object => false,
            Layout::Wrapped => true,
        };
        let structured =
            if is_wrapped { RawJson::of(&Wrapped { result: &self }) } else { RawJson::of(&self) }?;
        let whole = structured.get();
        let json = if is_wrapped { &whole[r#"{"result":"#.len()..whole.len() - 1] } else { whole };
        check_finite(&self, json)?;
        // A string reads better without its quotes and escapes.
        let text =
            if json.starts_with('"') { serde_json::from_str(json)? } else { json.to_owned() };
        Ok(ToolResult { structured_content: Some(structured), ..ToolResult::new([text]) })
    }
}

fn take_text(text: &mut dyn Any) -> String {
    if let Some(owned) = text.downcast_mut::<String>() {
        return std::mem::take(owned);
    }
    let borrowed = text.downcast_ref::<&str>().copied();
    borrowed
        .or_else(|| text.downcast_ref::<Cow<'_, str>>().map(|text| &**text))
        .unwrap_or_default()
        .into()
}

fn check_finite(value: &impl Serialize, json: &str) -> Result<(), HandlerError> {
    if json.contains("null") && !all_finite(value) {
        return Err(HandlerError::new("the result has a number that is infinite or undefined"));
    }
    Ok(())
}

impl ToolOutput<Blocks> for ToolResult {
    fn into_result(self, _: Layout) -> Result<ToolResult, HandlerError> {
        Ok(self)
    }
}

impl ToolOutput<Blocks> for Content {
    fn into_result(self, _: Layout) -> Result<ToolResult, HandlerError> {
        Ok(ToolResult::new([self]))
    }
}

impl ToolOutput<Blocks> for Vec<Content> {
    fn into_result(self, _: Layout) -> Result<ToolResult, HandlerError> {
        Ok(ToolResult::new(self))
    }
}

/// Data that a resource serves as `application/json`.
#[derive(Debug)]
pub struct Json<T>(pub T);

/// A type that a resource can return, alone or in a `Result`: text, bytes, [`Json`] or
/// [`ResourceContents`]. In an `Option`, `None` means that there is no such resource.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    label = "not text, bytes or `ResourceContents`",
    note = "to serve data as JSON, return `Json<{Self}>`"
)]
pub trait ResourceOutput: Send + 'static {
    #[doc(hidden)]
    const MIME_TYPE: Option<&'static str> = None;

    #[doc(hidden)]
    fn into_contents(self, uri: &str) -> Result<Vec<ResourceContents>, HandlerError>;
}

macro_rules! resource_outputs {
    ($($type:ty, $mime_type:expr, |$this:ident, $uri:pat_param| $contents:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl ResourceOutput for $type {
            const MIME_TYPE: Option<&'static str> = $mime_type;

            fn into_contents($this, $uri: &str) -> Result<Vec<ResourceContents>, HandlerError> {
                Ok($contents)
            }
        }
    )*};
}

resource_outputs! {
    String, Some("text/plain"), |self, uri| vec![ResourceContents::text(uri, self)];
    &'static str, Some("text/plain"), |self, uri| vec![ResourceContents::text(uri, self)];
    Vec<u8>, Some("application/octet-stream"), |self, uri| vec![ResourceContents::bytes(uri, self)];
    &'static [u8], Some("application/octet-stream"), |self, uri| vec![ResourceContents::bytes(uri, self)];
    Value, Some("application/json"), |self, uri| Json(self).into_contents(uri)?;
    ResourceContents, None, |self, _| vec![self];
    Vec<ResourceContents>, None, |self, _| self;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + Send + 'static> ResourceOutput for Json<T> {
    const MIME_TYPE: Option<&'static str> = Some("application/json");

    fn into_contents(self, uri: &str) -> Result<Vec<ResourceContents>, HandlerError> {
        let json = serde_json::to_string(&self.0)?;
        check_finite(&self.0, &json)?;
        json.into_contents(uri)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ResourceOutput> ResourceOutput for Option<T> {
    const MIME_TYPE: Option<&'static str> = T::MIME_TYPE;

    fn into_contents(self, uri: &str) -> Result<Vec<ResourceContents>, HandlerError> {
        self.map_or(Ok(Vec::new()), |found| found.into_contents(uri))
    }
}

/// A type that a prompt can return, alone or in a `Result`: text or [`Content`], which the user
/// says, or one or more [`PromptMessage`]s.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    label = "not text, `Content`, a `PromptMessage` or a `Vec` of them"
)]
pub trait PromptOutput: Send + 'static {
    #[doc(hidden)]
    fn into_messages(self) -> Vec<PromptMessage>;
}

macro_rules! prompt_outputs {
    ($($type:ty, |$this:ident| $messages:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl PromptOutput for $type {
            fn into_messages($this) -> Vec<PromptMessage> {
                $messages
            }
        }
    )*};
}

prompt_outputs! {
    String, |self| vec![PromptMessage::user(self)];
    &'static str, |self| vec![PromptMessage::user(self)];
    Content, |self| vec![PromptMessage::user(self)];
    PromptMessage, |self| vec![self];
    Vec<String>, |self| self.into_iter().map(PromptMessage::user).collect();
    Vec<Content>, |self| self.into_iter().map(PromptMessage::user).collect();
    Vec<PromptMessage>, |self| self;
}
