//! The `Mcp-*` HTTP headers, which must repeat what the body says.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::incoming::Request;
use crate::{Raw, RpcError, excerpt};

/// The protocol's headers in one HTTP request.
#[derive(Debug, Default)]
pub struct McpHeaders<'a> {
    /// `MCP-Protocol-Version`.
    pub protocol_version: Option<Cow<'a, [u8]>>,
    /// `Mcp-Session-Id`.
    pub session_id: Option<Cow<'a, [u8]>>,
    /// The W3C `traceparent`.
    pub traceparent: Option<&'a [u8]>,
    /// The W3C `tracestate`.
    pub tracestate: Option<&'a [u8]>,
    method: Option<Cow<'a, [u8]>>,
    name: Option<Cow<'a, [u8]>>,
    params: Vec<(&'a str, &'a [u8])>,
}

impl<'a> McpHeaders<'a> {
    /// Takes note of a header, given its name in lower case. Other headers are passed over.
    pub fn add(&mut self, name: &'a str, value: &'a [u8]) {
        let value = value.trim_ascii();
        match name {
            "mcp-protocol-version" => merge(&mut self.protocol_version, without_repeats(value)),
            "mcp-session-id" => merge(&mut self.session_id, without_repeats(value)),
            "mcp-method" => merge(&mut self.method, without_repeats(value)),
            "mcp-name" => merge(&mut self.name, value),
            "traceparent" => self.traceparent = Some(value),
            "tracestate" => self.tracestate = Some(value),
            _ => self.params.extend(name.strip_prefix("mcp-param-").map(|name| (name, value))),
        }
    }

    pub(crate) fn check_routing(&self, request: &Request<'_>) -> Result<(), RpcError> {
        expect_equal("Mcp-Method", self.method.as_deref(), &request.method)?;
        let target = match &*request.method {
            "tools/call" | "prompts/get" => request.params.name,
            "resources/read" => request.params.uri,
            "tasks/get" | "tasks/update" | "tasks/cancel" => request.params.task_id,
            _ => None,
        };
        // A body with no target gets the method's own, clearer error.
        let Some(target) = target.and_then(Raw::text) else { return Ok(()) };
        let name = self.name.as_deref().map(|value| decode("Mcp-Name", value)).transpose()?;
        expect_equal("Mcp-Name", name.as_deref(), &target)
    }

    /// Checks the `Mcp-Param-*` headers against a tool's arguments.
    pub fn check_params(
        &self,
        mirrors: &[Mirror],
        arguments: Option<Raw<'_>>,
    ) -> Result<(), RpcError> {
        for mirror in mirrors {
            let label = format!("Mcp-Param-{}", mirror.header);
            // The server would convert such a string, and so act on a value that no header shows.
            if mirror.is_inside_string(arguments) {
                let message = format!("{label} mirrors a member of an object, not of a string");
                return Err(mismatch(message));
            }
            let mut sent = None;
            for (name, value) in &self.params {
                if name.eq_ignore_ascii_case(&mirror.header) {
                    merge(&mut sent, value);
                }
            }
            let sent = sent.as_deref().map(|value| decode(&label, value)).transpose()?;
            let sent = sent.as_deref();
            match mirror.find(arguments) {
                None if sent.is_none() => {}
                None => return Err(mismatch(format!("{label} is set, but its argument is not"))),
                Some(body) if sent.is_some_and(|sent| same_number(sent, body)) => {}
                Some(body) => {
                    let text = body.text().unwrap_or(body.get().into());
                    expect_equal(&label, sent, &text)?;
                }
            }
        }
        Ok(())
    }
}

/// A header sent twice means the same if both agree. If not, they are joined and match nothing.
fn merge<'a>(slot: &mut Option<Cow<'a, [u8]>>, value: &'a [u8]) {
    match slot {
        Some(first) if **first != *value => first.to_mut().extend(b", ".iter().chain(value)),
        _ => *slot = Some(value.into()),
    }
}

/// Undoes the joining of a repeated header, which `fetch` and proxies do.
fn without_repeats(value: &[u8]) -> &[u8] {
    if !value.contains(&b',') {
        return value;
    }
    let mut parts = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    parts.next().filter(|&first| parts.all(|part| part == first)).unwrap_or(value)
}

fn same_number(header: &[u8], body: Raw<'_>) -> bool {
    let in_header = str::from_utf8(header).ok().and_then(|text| text.parse::<f64>().ok());
    in_header.is_some() && in_header == body.get().parse().ok()
}

fn decode<'a>(label: &str, value: &'a [u8]) -> Result<Cow<'a, [u8]>, RpcError> {
    if !value.is_ascii() {
        return Err(mismatch(format!("{label} must be ASCII: send other text as =?base64?…?=")));
    }
    match value.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(data) => (BASE64_STANDARD.decode(data).map(Cow::Owned))
            .map_err(|error| mismatch(format!("{label} is not valid base64: {error}"))),
        None => Ok(value.into()),
    }
}

pub(crate) fn expect_equal(label: &str, header: Option<&[u8]>, body: &str) -> Result<(), RpcError> {
    match header {
        Some(header) if header == body.as_bytes() => Ok(()),
        Some(header) => Err(mismatch(format!(
            "The {label} header says {:?}, but the body says {:?}",
            excerpt(&String::from_utf8_lossy(header)),
            excerpt(body),
        ))),
        None => Err(mismatch(format!("The {label} header is missing"))),
    }
}

fn mismatch(message: String) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, message)
}

/// An argument that clients repeat in a header, because its schema has `x-mcp-header`.
#[derive(Debug)]
pub struct Mirror {
    header: String,
    path: Vec<String>,
}

impl Mirror {
    /// Finds the mirrored arguments of an input schema, or says why clients would drop the tool.
    pub fn all_in(schema: &Value) -> Result<Vec<Self>, String> {
        let mut mirrors = Vec::new();
        collect(schema, Some(Vec::new()), &mut mirrors)?;
        Ok(mirrors)
    }

    fn find<'a>(&self, arguments: Option<Raw<'a>>) -> Option<Raw<'a>> {
        self.path.iter().try_fold(arguments?, |object, name| object.member(name))
    }

    /// Whether an object on the way to the argument was sent as JSON in a string.
    fn is_inside_string(&self, arguments: Option<Raw<'_>>) -> bool {
        let mut names = self.path.iter();
        std::iter::successors(arguments, |object| object.member(names.next()?))
            .take(self.path.len())
            .any(|object| object.text().is_some_and(|text| text.trim_start().starts_with('{')))
    }
}

/// `path` is `None` once the walk has left the chain of `properties`.
fn collect(schema: &Value, path: Option<Vec<String>>, all: &mut Vec<Mirror>) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().try_for_each(|one| collect(one, None, all)),
        _ => return Ok(()),
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("x-mcp-header", header) => {
                let mirror = checked_mirror(header, schema, path.clone(), all)
                    .map_err(|rule| format!("x-mcp-header {header} must {rule}"))?;
                all.push(mirror);
            }
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let path = path.as_ref().map(|path| [path, &[name.clone()][..]].concat());
                    collect(property, path, all)?;
                }
            }
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect(value, None, all)?,
        }
    }
    Ok(())
}

fn checked_mirror(
    header: &Value,
    schema: &Value,
    path: Option<Vec<String>>,
    others: &[Mirror],
) -> Result<Mirror, &'static str> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let header = (header.as_str())
        .filter(|header| !header.is_empty() && header.bytes().all(is_token))
        .ok_or("be a valid HTTP header name")?;
    let path = (path.filter(|path| !path.is_empty()))
        .ok_or("be on an argument that is reached through `properties` alone")?;
    if !matches!(schema["type"].as_str(), Some("string" | "boolean" | "integer")) {
        return Err("be on a string, a boolean or an integer");
    }
    if others.iter().any(|other| other.header.eq_ignore_ascii_case(header)) {
        return Err("be unique in the tool, ignoring case");
    }
    Ok(Mirror { header: header.into(), path })
}
