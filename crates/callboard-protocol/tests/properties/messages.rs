//! Parsing JSON-RPC messages.

use callboard_protocol::incoming::{Incoming, Message, Request};
use callboard_protocol::{MAX_NESTING, Raw, RequestId, RpcError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::spelling::{speller, text, value};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

fn id() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ]
}

/// A request or a notification. Its decoys have the envelope's own names, in the wrong places.
fn request() -> impl Strategy<Value = Value> {
    let parts = (proptest::option::of(id()), text(), text(), value(), id(), value());
    parts.prop_map(|(id, method, name, arguments, token, stray)| {
        let decoy = json!({ "id": 0, "method": "decoy", "name": "decoy", "params": stray });
        let meta = json!({ VERSION: "2026-07-28", "progressToken": token, "other": decoy });
        let params = json!({ "name": name, "arguments": arguments, "_meta": meta, "id": decoy });
        let mut message =
            json!({ "jsonrpc": "2.0", "method": method, "params": params, "name": decoy });
        if let Some(id) = id {
            message["id"] = id;
        }
        message
    })
}

fn tree(raw: Option<Raw<'_>>) -> Value {
    raw.map_or(Value::Null, |raw| serde_json::from_str(raw.get()).unwrap())
}

#[track_caller]
fn single(bytes: &[u8]) -> Message<'_> {
    match Incoming::parse(bytes) {
        Ok(Incoming::Single(message)) => message,
        other => panic!("{} gave {other:?}", String::from_utf8_lossy(bytes)),
    }
}

fn assert_means(parsed: Message<'_>, sent: &Value) {
    let (id, request): (_, Request<'_>) = match parsed {
        Message::Request(id, request) => (Some(json!(id)), request),
        Message::Notification(request) => (None, request),
        response => panic!("{sent} gave {response:?}"),
    };
    let (params, meta) = (&sent["params"], &request.params.meta);
    assert_eq!(id.as_ref(), sent.get("id"));
    assert_eq!(sent["method"], *request.method);
    assert_eq!(params["name"], *request.params.name.and_then(Raw::text).unwrap());
    assert_eq!(params["arguments"], tree(request.params.arguments));
    assert_eq!(meta.protocol_version.and_then(Raw::text).unwrap(), "2026-07-28");
    let token = meta.progress_token.and_then(RequestId::parse);
    assert_eq!(params["_meta"]["progressToken"], json!(token));
    assert_eq!(*params, tree(request.raw_params()));
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_spelling_of_a_request_means_the_same(
        sent in request(),
        mut speller in speller(),
        mark in select(vec!["", "\u{feff}"]),
    ) {
        let text = format!("{mark}{}", speller.spell(&sent));
        assert_means(single(text.as_bytes()), &sent);
    }

    #[test]
    fn every_spelling_of_a_response_means_the_same(
        id in id(),
        content in value(),
        member in select(vec!["result", "error"]),
        mut speller in speller(),
    ) {
        let content = json!({ "method": content });
        let text = speller.spell(&json!({ "jsonrpc": "2.0", "id": id, member: content }));
        let Message::Response(parsed, answer) = single(text.as_bytes()) else {
            panic!("{text} is a response");
        };
        prop_assert_eq!(json!(parsed), id);
        prop_assert_eq!(answer.is_ok(), member == "result");
        prop_assert_eq!(tree(answer.ok().or(answer.err())), content);
    }

    #[test]
    fn a_batch_keeps_its_members_in_order(sent in vec(request(), 1..4), mut speller in speller()) {
        let text = speller.spell(&json!(sent));
        let Ok(Incoming::Batch(members)) = Incoming::parse(text.as_bytes()) else {
            panic!("{text} is a batch");
        };
        prop_assert_eq!(members.len(), sent.len());
        for (member, sent) in members.into_iter().zip(&sent) {
            assert_means(Message::parse(member).unwrap(), sent);
        }
    }

    #[test]
    fn a_whole_number_is_the_same_id_however_it_is_written(
        number in any::<i32>(),
        suffix in select(vec!["", ".0", ".000", "e0", "E+0", ".0e-0"]),
    ) {
        let text = format!(r#"{{"jsonrpc":"2.0","id":{number}{suffix},"method":"ping"}}"#);
        let parsed = single(text.as_bytes());
        let expected = RequestId::Number(number.into());
        prop_assert!(matches!(parsed, Message::Request(id, _) if id == expected), "{}", text);
    }

    #[test]
    fn a_message_that_is_cut_short_is_a_parse_error(sent in request(), cut in any::<Index>()) {
        let bytes = sent.to_string().into_bytes();
        let refused = Incoming::parse(&bytes[..cut.index(bytes.len())]).unwrap_err();
        prop_assert_eq!((refused.id, refused.error.code), (None, RpcError::PARSE_ERROR));
    }

    #[test]
    fn a_damaged_message_is_taken_only_if_it_is_still_json(
        sent in request(),
        damage in vec((any::<Index>(), select(b"\"\\{}[],:0-.ex \0\xff".to_vec())), 1..3),
    ) {
        let mut bytes = sent.to_string().into_bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        let is_json = str::from_utf8(&bytes)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        let code = Incoming::parse(&bytes).err().map(|refused| refused.error.code);
        prop_assert_eq!(code == Some(RpcError::PARSE_ERROR), !is_json, "{:?}", code);
    }

    #[test]
    fn only_real_brackets_count_towards_the_nesting_limit(
        depth in prop_oneof![MAX_NESTING - 3..MAX_NESTING + 3, 3..2000usize],
        noise in text(),
    ) {
        let noise = json!(format!("{noise}{}{noise}", "[{".repeat(MAX_NESTING)));
        // The envelope and `params` are two of the levels.
        let nested = format!("{}{noise}{}", "[".repeat(depth - 2), "]".repeat(depth - 2));
        let params = format!(r#"{{"name":{noise},"arguments":{nested}}}"#);
        let text = format!(r#"{{"jsonrpc":"2.0","method":"m","params":{params},"id":7}}"#);
        let refusal = Incoming::parse(text.as_bytes()).err().map(|it| (it.id, it.error.code));
        let too_deep = (Some(RequestId::Number(7)), RpcError::INVALID_REQUEST);
        prop_assert_eq!(refusal, (depth > MAX_NESTING).then_some(too_deep));
    }
}
