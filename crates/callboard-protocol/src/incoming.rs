//! Messages from a client, parsed in one pass into types that borrow from the input.

use std::borrow::Cow;
use std::cell::RefCell;

use jiter::JiterError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::members::{Found, Reader, TOO_DEEP, member};
use crate::{LongText, MAX_NESTING, Raw, RequestId, RpcError};

/// The most messages in a batch. Each one costs far more than its bytes.
const MAX_BATCH: usize = 256;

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
    Response(Option<RequestId>, Result<Raw<'a>, Raw<'a>>),
}

/// The method and parameters of a request or notification.
#[derive(Debug)]
pub struct Request<'a> {
    /// The method's name.
    pub method: Cow<'a, str>,
    /// The parameters that calls use.
    pub params: Params<'a>,
    /// The whole message, for methods with other parameters.
    pub text: &'a str,
}

/// The parameters of the frequent methods, not yet checked. Null counts as absent.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each field is the member of the same name")]
pub struct Params<'a> {
    pub name: Option<Raw<'a>>,
    pub uri: Option<Raw<'a>>,
    pub arguments: Option<Raw<'a>>,
    pub cursor: Option<Raw<'a>>,
    pub task: Option<Raw<'a>>,
    pub task_id: Option<Raw<'a>>,
    pub input_responses: Option<Raw<'a>>,
    pub request_state: Option<Raw<'a>>,
    /// The first long string in `arguments`, for one reader to take.
    pub long_text: RefCell<Option<Box<LongText>>>,
    /// The members of `_meta` that the server reads.
    pub meta: Meta<'a>,
    found_meta: Found,
}

/// The members of `_meta` that the server reads, not yet checked. Null counts as absent.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each field is the member of the same name")]
pub struct Meta<'a> {
    pub protocol_version: Option<Raw<'a>>,
    pub client_capabilities: Option<Raw<'a>>,
    pub client_info: Option<Raw<'a>>,
    pub log_level: Option<Raw<'a>>,
    pub progress_token: Option<Raw<'a>>,
    pub traceparent: Option<Raw<'a>>,
    pub tracestate: Option<Raw<'a>>,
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
        let text = simdutf8::compat::from_utf8(bytes).map_err(parse_error)?;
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
        let (mut envelope, mut reader) = (Envelope::default(), Reader::new(text));
        match envelope.read(&mut reader).and_then(|found| reader.finish().map(|()| found)) {
            Ok(Found::Object) => {}
            Ok(_) => {
                return Err(RpcError::invalid_request("A message must be a JSON object").into());
            }
            Err(error) => return Err(unreadable(text, &error)),
        }
        let id = envelope.id.and_then(RequestId::parse);
        envelope.into_message(id.clone(), text).map_err(|error| Malformed { id, error })
    }
}

impl<'a> Request<'a> {
    /// The whole of `params`.
    pub fn raw_params(&self) -> Option<Raw<'a>> {
        member(self.text, "params")
    }

    /// Reads `params` as a `T`. Missing parameters read as `{}`.
    pub fn parse_params<T: Deserialize<'a>>(&self) -> Result<T, RpcError> {
        let params = self.raw_params().map_or("{}", Raw::get);
        serde_json::from_str(params).map_err(|error| {
            let cause = error.to_string();
            RpcError::invalid_params(format!("Invalid params: {}", crate::excerpt(&cause)))
        })
    }
}

/// Reads a parameter that must be a string.
pub fn required_text<'a>(key: &str, raw: Option<Raw<'a>>) -> Result<Cow<'a, str>, RpcError> {
    raw.and_then(Raw::text)
        .ok_or_else(|| RpcError::invalid_params(format!("`params.{key}` must be a string")))
}

/// The whole of `params._meta` in a message.
pub fn meta_in(message: &str) -> Option<Raw<'_>> {
    member(message, "params")?.member("_meta")
}

/// Explains a parse that failed. Extreme nesting and half of a surrogate pair are still JSON, so
/// their sender is owed an answer under the request's id.
fn unreadable(text: &str, error: &JiterError) -> Malformed {
    #[derive(Deserialize)]
    struct Identified<'a> {
        #[serde(borrow)]
        id: Option<&'a RawValue>,
    }
    match serde_json::from_str::<Identified<'_>>(text) {
        Ok(Identified { id }) => Malformed {
            id: id.and_then(|id| RequestId::from_json(id.get())),
            error: match error.error_type == TOO_DEEP {
                true => RpcError::invalid_request(format!(
                    "The message nests deeper than {MAX_NESTING} levels"
                )),
                false => RpcError::invalid_params(format!("The message cannot be read: {error}")),
            },
        },
        Err(_) => parse_error(error).into(),
    }
}

fn parse_error(cause: impl std::fmt::Display) -> RpcError {
    RpcError::new(RpcError::PARSE_ERROR, format!("Parse error: {cause}"))
}

#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<Raw<'a>>,
    id: Option<Raw<'a>>,
    method: Option<Raw<'a>>,
    params: Params<'a>,
    found_params: Found,
    result: Option<Raw<'a>>,
    error: Option<Raw<'a>>,
}

impl<'a> Envelope<'a> {
    fn into_message(self, id: Option<RequestId>, text: &'a str) -> Result<Message<'a>, RpcError> {
        let invalid = RpcError::invalid_request;
        if self.jsonrpc.and_then(Raw::text).as_deref() != Some("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let Some(method) = self.method else {
            return match (self.error, self.result) {
                (Some(error), _) => Ok(Message::Response(id, Err(error))),
                (None, Some(result)) if id.is_some() => Ok(Message::Response(id, Ok(result))),
                _ => Err(invalid("The message has no `method`")),
            };
        };
        if self.id.is_some() && id.is_none() {
            return Err(invalid("`id` must be a string or an integer"));
        }
        let method = method.text().ok_or_else(|| invalid("`method` must be a string"))?;
        if self.found_params == Found::Other {
            return Err(invalid("`params` must be an object"));
        }
        if self.params.found_meta == Found::Other {
            return Err(RpcError::invalid_params("`params._meta` must be an object"));
        }
        let request = Request { method, params: self.params, text };
        Ok(match id {
            Some(id) => Message::Request(id, request),
            None => Message::Notification(request),
        })
    }
}

/// Declares how to read an object's known members into the fields of a struct.
macro_rules! members {
    ($name:ident { $($key:literal => |$this:ident, $reader:ident| $read:expr,)* }) => {
        impl<'a> $name<'a> {
            fn read(&mut self, reader: &mut Reader<'a>) -> Result<Found, JiterError> {
                // Of two objects under one key, only the last counts.
                *self = Self::default();
                type Step<'a> = fn(&mut $name<'a>, &mut Reader<'a>) -> Result<(), JiterError>;
                let step = |key: &str| -> Step<'a> {
                    match key {
                        $($key => |$this, $reader| {
                            $read;
                            Ok(())
                        },)*
                        _ => |_, reader| reader.raw().map(drop),
                    }
                };
                reader.object(step, |step, reader| step(self, reader))
            }
        }
    };
}

members!(Envelope {
    "jsonrpc" => |it, json| it.jsonrpc = Some(json.raw()?),
    "id" => |it, json| it.id = Some(json.raw()?),
    "method" => |it, json| it.method = Some(json.raw()?),
    "result" => |it, json| it.result = Some(json.raw()?),
    "error" => |it, json| it.error = json.raw()?.non_null(),
    "params" => |it, json| it.found_params = it.params.read(json)?,
});

members!(Params {
    "name" => |it, json| it.name = json.raw()?.non_null(),
    "uri" => |it, json| it.uri = json.raw()?.non_null(),
    "arguments" => |it, json| {
        let (arguments, long_text) = json.raw_with_text()?;
        (it.arguments, it.long_text) = (arguments.non_null(), long_text.into());
    },
    "cursor" => |it, json| it.cursor = json.raw()?.non_null(),
    "task" => |it, json| it.task = json.raw()?.non_null(),
    "taskId" => |it, json| it.task_id = json.raw()?.non_null(),
    "inputResponses" => |it, json| it.input_responses = json.raw()?.non_null(),
    "requestState" => |it, json| it.request_state = json.raw()?.non_null(),
    "_meta" => |it, json| it.found_meta = it.meta.read(json)?,
});

members!(Meta {
    "io.modelcontextprotocol/protocolVersion" => |it, json| it.protocol_version = json.raw()?.non_null(),
    "io.modelcontextprotocol/clientCapabilities" => |it, json| it.client_capabilities = json.raw()?.non_null(),
    "io.modelcontextprotocol/clientInfo" => |it, json| it.client_info = json.raw()?.non_null(),
    "io.modelcontextprotocol/logLevel" => |it, json| it.log_level = json.raw()?.non_null(),
    "progressToken" => |it, json| it.progress_token = json.raw()?.non_null(),
    "traceparent" => |it, json| it.traceparent = json.raw()?.non_null(),
    "tracestate" => |it, json| it.tracestate = json.raw()?.non_null(),
});
