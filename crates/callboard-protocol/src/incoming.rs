//! Messages from a client, parsed in one pass into types that borrow from the input.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};
use serde_json::value::RawValue;

use crate::members::{Expected, Members};
use crate::nesting::too_deep;
use crate::{MAX_NESTING, RequestId, RpcError, Text, for_each_member};

/// The most messages in a batch. Each one costs far more than its bytes.
pub const MAX_BATCH: usize = 256;

/// What one HTTP body or stdio line holds.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack for one dispatch")]
pub enum Incoming<'a> {
    /// One message.
    Single(Message<'a>),
    /// The members of a batch, each for [`Message::parse`].
    Batch(Vec<&'a str>),
}

/// A JSON-RPC message.
#[derive(Debug)]
pub enum Message<'a> {
    /// A request, which is owed a response.
    Request(RequestId, Request<'a>),
    /// A notification, which gets none.
    Notification(Request<'a>),
    /// The client's answer to a request from the server. An error may have no id.
    Response(Option<RequestId>, Result<&'a RawValue, &'a RawValue>),
}

/// The method and parameters of a request or notification.
#[derive(Debug)]
pub struct Request<'a> {
    /// The method's name.
    pub method: Cow<'a, str>,
    /// The parameters that calls use.
    pub params: Params<'a>,
    /// The members of `params._meta` that the server reads.
    pub meta: Meta<'a>,
    /// The whole message, for methods with other parameters.
    pub text: &'a str,
}

/// The parameters of the frequent methods, not yet checked. Null counts as absent.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each field is the member of the same name")]
pub struct Params<'a> {
    pub name: Option<&'a RawValue>,
    pub uri: Option<&'a RawValue>,
    pub arguments: Option<&'a RawValue>,
    pub cursor: Option<&'a RawValue>,
    pub task: Option<&'a RawValue>,
    pub task_id: Option<&'a RawValue>,
    pub input_responses: Option<&'a RawValue>,
    pub request_state: Option<&'a RawValue>,
    pub meta: Option<&'a RawValue>,
}

/// The members of `_meta` that the server reads, not yet checked. Null counts as absent.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each field is the member of the same name")]
pub struct Meta<'a> {
    pub protocol_version: Option<&'a RawValue>,
    pub client_capabilities: Option<&'a RawValue>,
    pub client_info: Option<&'a RawValue>,
    pub log_level: Option<&'a RawValue>,
    pub progress_token: Option<&'a RawValue>,
}

/// A message that was refused before its method was looked at.
#[derive(Debug)]
pub struct Malformed {
    /// The message's id, if it could be read.
    pub id: Option<RequestId>,
    /// What is wrong.
    pub error: RpcError,
}

impl From<RpcError> for Malformed {
    fn from(error: RpcError) -> Self {
        Self { id: None, error }
    }
}

impl<'a> Incoming<'a> {
    /// Parses an HTTP body or a stdio line. A leading byte-order mark is passed over.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let text = str::from_utf8(bytes).map_err(parse_error)?;
        let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
        if !text.starts_with('[') {
            return Message::parse(text).map(Self::Single);
        }
        // Counting takes no memory, which a list of millions of members would.
        let size = serde_json::from_str::<Vec<IgnoredAny>>(text).map_err(parse_error)?.len();
        if !(1..=MAX_BATCH).contains(&size) {
            let message = format!("A batch must hold 1 to {MAX_BATCH} messages, not {size}");
            return Err(RpcError::invalid_request(message).into());
        }
        let members: Vec<&RawValue> = serde_json::from_str(text).map_err(parse_error)?;
        Ok(Self::Batch(members.into_iter().map(RawValue::get).collect()))
    }
}

impl<'a> Message<'a> {
    /// Parses one JSON-RPC message.
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let Expected::<Envelope>::Object(envelope) =
            serde_json::from_str(text).map_err(parse_error)?
        else {
            return Err(RpcError::invalid_request("A message must be a JSON object").into());
        };
        let id = envelope.id.and_then(RequestId::parse);
        envelope.into_message(id.clone(), text).map_err(|error| Malformed { id, error })
    }
}

impl<'a> Request<'a> {
    /// Reads `params` as a `T`. Missing parameters read as `{}`.
    pub fn parse_params<T: Deserialize<'a>>(&self) -> Result<T, RpcError> {
        let mut params = "{}";
        for_each_member(self.text, |key, value| {
            if key == "params" && value.get() != "null" {
                params = value.get();
            }
        })
        .and_then(|()| serde_json::from_str(params))
        .map_err(|error| {
            let cause = error.to_string();
            RpcError::invalid_params(format!("Invalid params: {}", crate::excerpt(&cause)))
        })
    }
}

/// Reads a parameter that must be a string.
pub fn required_text<'a>(key: &str, raw: Option<&'a RawValue>) -> Result<Cow<'a, str>, RpcError> {
    raw.and_then(Text::parse)
        .ok_or_else(|| RpcError::invalid_params(format!("`params.{key}` must be a string")))
}

impl<'a> Meta<'a> {
    /// Picks the known members out of a `_meta` object.
    pub fn parse(raw: &'a RawValue) -> Result<Self, RpcError> {
        let mut meta = Self::default();
        for_each_member(raw.get(), |key, value| {
            let slot = match key {
                "io.modelcontextprotocol/protocolVersion" => &mut meta.protocol_version,
                "io.modelcontextprotocol/clientCapabilities" => &mut meta.client_capabilities,
                "io.modelcontextprotocol/clientInfo" => &mut meta.client_info,
                "io.modelcontextprotocol/logLevel" => &mut meta.log_level,
                "progressToken" => &mut meta.progress_token,
                _ => return,
            };
            *slot = (value.get() != "null").then_some(value);
        })
        .map_err(|_| RpcError::invalid_params("`params._meta` must be an object"))?;
        Ok(meta)
    }
}

fn parse_error(cause: impl std::fmt::Display) -> RpcError {
    RpcError::new(RpcError::PARSE_ERROR, format!("Parse error: {cause}"))
}

#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Expected<Params<'a>>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    fn into_message(self, id: Option<RequestId>, text: &'a str) -> Result<Message<'a>, RpcError> {
        let invalid = RpcError::invalid_request;
        if too_deep(text.as_bytes()) {
            return Err(invalid(format!("The message nests deeper than {MAX_NESTING} levels")));
        }
        if self.jsonrpc.and_then(Text::parse).as_deref() != Some("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\"".into()));
        }
        let Some(method) = self.method else {
            return match (self.error.filter(|error| error.get() != "null"), self.result) {
                (Some(error), _) => Ok(Message::Response(id, Err(error))),
                (None, Some(result)) if id.is_some() => Ok(Message::Response(id, Ok(result))),
                _ => Err(invalid("The message has no `method`".into())),
            };
        };
        if self.id.is_some() && id.is_none() {
            return Err(invalid("`id` must be a string or an integer".into()));
        }
        let method =
            Text::parse(method).ok_or_else(|| invalid("`method` must be a string".into()))?;
        let params = match self.params {
            Expected::Object(params) => params,
            Expected::Absent => Params::default(),
            Expected::Other => return Err(invalid("`params` must be an object".into())),
        };
        let meta = params.meta.map(Meta::parse).transpose()?.unwrap_or_default();
        let request = Request { method, params, meta, text };
        Ok(match id {
            Some(id) => Message::Request(id, request),
            None => Message::Notification(request),
        })
    }
}

impl<'de> Members<'de> for Envelope<'de> {
    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        let slot = match key {
            "jsonrpc" => &mut self.jsonrpc,
            "id" => &mut self.id,
            "method" => &mut self.method,
            "result" => &mut self.result,
            "error" => &mut self.error,
            "params" => return map.next_value().map(|params| self.params = params),
            _ => return map.next_value().map(|IgnoredAny| ()),
        };
        map.next_value().map(|value| *slot = Some(value))
    }
}

impl<'de> Members<'de> for Params<'de> {
    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        let slot = match key {
            "name" => &mut self.name,
            "uri" => &mut self.uri,
            "arguments" => &mut self.arguments,
            "cursor" => &mut self.cursor,
            "task" => &mut self.task,
            "taskId" => &mut self.task_id,
            "inputResponses" => &mut self.input_responses,
            "requestState" => &mut self.request_state,
            "_meta" => &mut self.meta,
            _ => return map.next_value().map(|IgnoredAny| ()),
        };
        map.next_value().map(|value| *slot = value)
    }
}
