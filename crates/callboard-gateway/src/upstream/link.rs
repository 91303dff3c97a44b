//! Requests to one process of an upstream, in its own era.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use callboard::__private::offload;
use callboard::{Capability, Context, HandlerError, JsonObject, RawQuestion, Revision, RpcError};
use callboard_protocol::{Outline, tree_size};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::inbox::Inbox;
use super::json::{read_aside, read_flat};
use super::outbox::{Outbox, Response};

/// The protocol's own members of `_meta`, which describe one hop and are not passed on.
pub(super) const RESERVED: &str = "io.modelcontextprotocol/";
/// The pause before the next round, when a server wants one without asking anything.
const BETWEEN_EMPTY_ROUNDS: Duration = Duration::from_millis(100);
/// Ends a list whose cursors go in a circle.
const MOST_PAGES: usize = 10_000;
/// What one list may take in memory. Thousands of ordinary tools fit.
const LARGEST_LIST: usize = 256 << 20;

pub(super) struct Link {
    pub(super) outbox: Arc<Outbox>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) is_modern: bool,
    /// Set while the last answers of a process that has failed are read.
    pub(super) is_ending: AtomicBool,
    pub(super) capabilities: Value,
    pub(super) instructions: Option<String>,
    /// The id of the request that subscribed to each URI.
    pub(super) watches: Mutex<HashMap<Arc<str>, u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Round<'a> {
    result_type: Option<String>,
    #[serde(borrow)]
    input_requests: Option<&'a RawValue>,
    request_state: Option<String>,
}

impl Link {
    /// Makes a client's request, and gives the JSON of its final result. `members` are those of
    /// its parameters, without the braces.
    pub(super) async fn forward(
        &self,
        context: &Context,
        method: &str,
        members: &str,
    ) -> Result<String, HandlerError> {
        let _attendance = self.inbox.attend(context);
        let (meta, mut answers) = (self.meta(Some(context)).to_string(), String::new());
        loop {
            let params = format!(r#"{{{members}{answers},"_meta":{meta}}}"#);
            let result =
                self.send(method, &params).await.map_err(|error| refusal(method, error))?;
            let round = (self.is_modern && result.contains("input_required"))
                .then(|| read_flat::<Round<'_>>(&result).ok())
                .flatten()
                .filter(|round| round.result_type.as_deref() == Some("input_required"));
            match round {
                Some(round) => answers = answer(context, round).await?,
                None => return Ok(result),
            }
        }
    }

    /// Every page of a list. A server that does not have the method has an empty one.
    pub(super) async fn list(&self, method: &str, member: &str) -> Result<Vec<Value>, RpcError> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        if !self.offers(method.split('/').next().unwrap_or(method)) {
            return Ok(items);
        }
        let mut size = 0;
        for _ in 0..MOST_PAGES {
            let page = match self.send(method, &self.own_params(params)).await {
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND => return Ok(items),
                page => page?,
            };
            let mut cursor = None;
            offload(page.len(), || {
                for (key, value) in Outline::new(&page).root().members() {
                    let key = key.text().unwrap_or_default();
                    if key == "nextCursor" {
                        cursor = value.text().map(String::from);
                    }
                    for item in value.items().take_while(|_| key == member) {
                        size += tree_size(item.json());
                        match read_aside(item.json()).filter(|_| size <= LARGEST_LIST) {
                            Some(item) => items.push(item),
                            None if size > LARGEST_LIST => return,
                            None => tracing::warn!(
                                server = self.inbox.server,
                                "one of its {member} is too large or unreadable, and is left out"
                            ),
                        }
                    }
                }
            });
            if size > LARGEST_LIST {
                return Err(RpcError::internal("the list would take over 256 MiB of memory"));
            }
            match cursor {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(items),
            }
        }
        Err(RpcError::internal(format!("{method} has no last page")))
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_ending.load(Relaxed) && !self.outbox.is_closed()
    }

    pub(super) fn offers(&self, capability: &str) -> bool {
        self.capabilities[capability].is_object()
    }

    /// Asks to hear of changes to the lists. A legacy server tells of them unasked.
    pub(super) fn watch_lists(&self) {
        if self.is_modern {
            let wanted = json!({
                "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true,
            });
            self.request_aside("subscriptions/listen", json!({ "notifications": wanted }));
        }
    }

    pub(super) fn watch_resource(&self, uri: &Arc<str>) {
        if self.capabilities["resources"]["subscribe"] != true {
            return;
        }
        let id = if self.is_modern {
            let wanted = json!({ "resourceSubscriptions": [uri] });
            self.request_aside("subscriptions/listen", json!({ "notifications": wanted }))
        } else {
            self.request_aside("resources/subscribe", json!({ "uri": uri }))
        };
        self.watches.lock().insert(uri.clone(), id);
    }

    pub(super) fn unwatch_resource(&self, uri: &str) {
        let Some(id) = self.watches.lock().remove(uri) else { return };
        if self.is_modern {
            self.outbox.cancel(id);
        } else if !self.outbox.withdraw(id) {
            self.request_aside("resources/unsubscribe", json!({ "uri": uri }));
        }
    }

    /// Gives the ping's id. Any answer will do, even an error.
    pub(super) fn ping(&self) -> u64 {
        self.request_aside(if self.is_modern { "server/discover" } else { "ping" }, json!({}))
    }

    /// It is queued before this returns, and so is read before any later call.
    fn request_aside(&self, method: &str, params: Value) -> u64 {
        self.outbox.request_aside(method, &self.own_params(params))
    }

    async fn send(&self, method: &str, params: &str) -> Response {
        self.outbox.request(method, params).await.unwrap_or_else(|| {
            let server = &self.inbox.server;
            let message = format!(
                "The server {server} stopped before it answered. The request was not repeated, \
                 and may have had effects"
            );
            Err(RpcError::new(RpcError::INTERRUPTED, message))
        })
    }

    fn own_params(&self, mut params: Value) -> String {
        if self.is_modern {
            params["_meta"] = self.meta(None);
        }
        params.to_string()
    }

    fn meta(&self, context: Option<&Context>) -> Value {
        let mut meta = context.map(Context::meta).unwrap_or_default();
        let level = meta.get(&format!("{RESERVED}logLevel")).cloned();
        meta.retain(|key, _| !key.starts_with(RESERVED));
        meta.extend(context.map(|it| ("progressToken".into(), it.call_id().into())));
        if self.is_modern {
            let mut set = |key: &str, value| meta.insert(format!("{RESERVED}{key}"), value);
            set("protocolVersion", json!(Revision::MODERN));
            set("clientCapabilities", context.map_or(json!({}), capabilities_of));
            // A legacy client's level is its session's, by which Callboard filters.
            let is_legacy = context.is_some_and(|context| !context.revision().is_modern());
            level.or(is_legacy.then(|| json!("debug"))).map(|level| set("logLevel", level));
        }
        Value::Object(meta)
    }
}

/// A missing resource is put in the client's own era. Any other error passes as it is.
fn refusal(method: &str, error: RpcError) -> HandlerError {
    let names_uri = error.data.as_ref().is_some_and(|data| data["uri"].is_string());
    let is_missing = error.code == RpcError::RESOURCE_NOT_FOUND
        || error.code == RpcError::INVALID_PARAMS && names_uri;
    match method == "resources/read" && is_missing {
        true => HandlerError::not_found(error.message),
        false => HandlerError::protocol(error),
    }
}

fn capabilities_of(context: &Context) -> Value {
    let mut declared = json!({});
    for (capability, path) in [
        (Capability::Elicitation, &["elicitation", "form"][..]),
        (Capability::UrlElicitation, &["elicitation", "url"]),
        (Capability::Sampling, &["sampling"]),
        (Capability::SamplingTools, &["sampling", "tools"]),
        (Capability::Roots, &["roots"]),
    ] {
        if context.supports(capability) {
            *path.iter().fold(&mut declared, |at, key| &mut at[key]) = json!({});
        }
    }
    declared
}

/// Puts a round's questions to the client, and gives the members that the next round adds.
async fn answer(context: &Context, round: Round<'_>) -> Result<String, HandlerError> {
    let (mut responses, mut members) = (JsonObject::new(), String::new());
    let requests: JsonObject =
        context.parse_json(round.input_requests.map_or("{}", RawValue::get))?;
    for (key, request) in requests {
        let params = request.get("params").cloned().unwrap_or(json!({}));
        let question = RawQuestion::new(request["method"].as_str().unwrap_or_default(), params);
        responses.insert(key, context.ask(question).await?);
    }
    if responses.is_empty() {
        tokio::time::sleep(BETWEEN_EMPTY_ROUNDS).await;
    } else {
        write!(members, r#","inputResponses":{}"#, Value::Object(responses))?;
    }
    if let Some(state) = round.request_state {
        write!(members, r#","requestState":{}"#, Value::String(state))?;
    }
    Ok(members)
}
