//! What is read of a message without a tree agrees with serde_json's tree of it.

use callboard_protocol::era::Era;
use callboard_protocol::incoming::{Incoming, Message};
use callboard_protocol::{Node, Outline, Raw, tree_size};
use serde_json::Value;

pub(crate) fn check(input: &[u8]) {
    let message = match Incoming::parse(input) {
        Ok(Incoming::Single(message)) => message,
        Ok(Incoming::Batch(members)) => return members.iter().for_each(|it| check(it.as_bytes())),
        Err(malformed) => return assert!(!malformed.error.message.is_empty()),
    };
    let (Message::Request(_, request) | Message::Notification(request)) = message else { return };
    let _ = Era::of(&request, None);
    // A number that no float can hold is still JSON.
    let Ok(tree) = request.text.parse::<Value>() else { return };
    let as_tree = |raw: Option<Raw<'_>>| raw.map_or(Value::Null, |raw| raw.get().parse().unwrap());
    let params = &tree["params"];
    assert_eq!(tree["method"], *request.method);
    assert_eq!(params["name"], as_tree(request.params.name));
    assert_eq!(params["arguments"], as_tree(request.params.arguments));
    assert_eq!(params["_meta"]["progressToken"], as_tree(request.params.meta.progress_token));
    assert_eq!(rebuilt(Outline::new(request.text).root()), tree);
    assert!(tree_size(request.text) > size_of::<Value>());
}

fn rebuilt(node: Node<'_>) -> Value {
    match node.json().as_bytes()[0] {
        b'[' => node.items().map(rebuilt).collect(),
        b'{' => node.members().map(|(key, value)| (key.text().unwrap(), rebuilt(value))).collect(),
        _ => node.json().parse().unwrap(),
    }
}
