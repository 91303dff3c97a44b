//! Messages to a client, each serialized as one line of JSON.

use crate::{JsonObject, LogLevel, ObjectWriter, RequestId, Revision, RpcError};

/// What surrounds the members of a result.
#[derive(Clone, Copy, Debug)]
pub struct ResultFrame<'a> {
    /// The client's revision.
    pub revision: Revision,
    /// The server's [`Implementation`](crate::Implementation), serialized.
    pub server_info: &'a str,
    /// `complete`, `input_required` or `task`.
    pub result_type: &'static str,
    /// The result's own `_meta`.
    pub meta: Option<&'a JsonObject>,
}

/// A successful response.
pub fn result(
    id: &RequestId,
    frame: ResultFrame<'_>,
    members: impl FnOnce(&mut ObjectWriter<'_>),
) -> Vec<u8> {
    const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    message(|message| {
        message.value("id", id);
        message.object("result", |result| {
            members(result);
            if !frame.revision.is_modern() {
                return result.optional("_meta", frame.meta);
            }
            result.value("resultType", frame.result_type);
            result.object("_meta", |meta| {
                if let Some(own) = frame.meta {
                    let mut own = own.clone();
                    own.shift_remove(SERVER_INFO);
                    meta.splice(&serde_json::Value::Object(own).to_string());
                }
                meta.raw(SERVER_INFO, frame.server_info);
            });
        });
    })
}

/// An error response. The id is left out if it could not be read.
pub fn error(id: Option<&RequestId>, error: &RpcError) -> Vec<u8> {
    message(|message| {
        message.optional("id", id);
        message.value("error", error);
    })
}

/// A request from the server, with parameters that are already serialized.
pub fn request(id: &RequestId, method: &str, params: &str) -> Vec<u8> {
    message(|message| {
        message.value("id", id);
        message.value("method", method);
        message.raw("params", params);
    })
}

/// A notification.
pub fn notification(method: &str, params: impl FnOnce(&mut ObjectWriter<'_>)) -> Vec<u8> {
    message(|message| {
        message.value("method", method);
        message.object("params", params);
    })
}

/// The method of a progress notification.
pub const PROGRESS: &str = "notifications/progress";

/// Writes the parameters of a progress notification.
pub fn progress(
    params: &mut ObjectWriter<'_>,
    revision: Revision,
    token: &RequestId,
    (done, total): (f64, Option<f64>),
    text: Option<&str>,
) {
    fn amount(params: &mut ObjectWriter<'_>, key: &'static str, amount: f64) {
        match amount as i64 {
            whole if whole as f64 == amount => params.value(key, &whole),
            _ => params.value(key, &amount),
        }
    }
    params.value("progressToken", token);
    amount(params, "progress", done);
    if let Some(total) = total {
        amount(params, "total", total);
    }
    params.optional("message", text.filter(|_| revision >= Revision::V2025_03_26).as_ref());
}

/// A log message for the client.
pub fn log(level: LogLevel, logger: &str, data: &serde_json::Value) -> Vec<u8> {
    notification("notifications/message", |params| {
        params.value("level", &level);
        params.value("logger", logger);
        params.value("data", data);
    })
}

fn message(members: impl FnOnce(&mut ObjectWriter<'_>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    ObjectWriter::write(&mut out, |message| {
        message.raw("jsonrpc", "\"2.0\"");
        members(message);
    });
    unindent(&mut out);
    out
}

/// Puts JSON on one line. Raw parts may be indented, and a line break is only ever white space.
pub fn unindent(json: &mut [u8]) {
    let mut from = 0;
    while let Some(offset) = memchr::memchr2(b'\n', b'\r', &json[from..]) {
        from += offset;
        json[from] = b' ';
    }
}
