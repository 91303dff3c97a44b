use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{ResourceBody, RpcError};

use super::server;

fn in_memory() -> TestClient {
    TestClient::new(server(":memory:".into()))
}

#[test]
fn a_note_outlives_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let start = || TestClient::new(server(folder.path().join("notes.db")));
    let added = start().call("add_note", json!({ "title": "Tyres", "body": "Swap in March" }));
    assert_eq!(added.structured(), json!({ "id": 1, "title": "Tyres", "body": "Swap in March" }));

    let mut client = start();
    let found = client.call("search_notes", json!({ "query": "march" }));
    assert_eq!(found.structured(), json!({ "result": [added.structured()] }));
    let text = ResourceBody::Text("# Tyres\n\nSwap in March".into());
    assert_eq!(client.read("notes://1").unwrap()[0].body, text);
}

#[test]
fn a_query_is_text_and_not_a_pattern() {
    let mut client = in_memory();
    client.call("add_note", json!({ "title": "Sale", "body": "50% off!" }));
    client.call("add_note", json!({ "title": "Rent", "body": "500 a week" }));
    for (query, count) in [("50", 2), ("50%", 1), ("_", 0), ("off!", 1)] {
        let found = client.call("search_notes", json!({ "query": query })).structured();
        assert_eq!(found["result"].as_array().unwrap().len(), count, "{query}");
    }
}

#[test]
fn mistakes_are_explained_to_the_model() {
    let mut client = in_memory();
    let blank = client.call("add_note", json!({ "title": " ", "body": "x" }));
    assert!(blank.is_error && blank.text().contains("title must not be empty"));
    let greedy = client.call("search_notes", json!({ "query": "a", "limit": 500 }));
    assert!(greedy.is_error && greedy.text().contains("`limit` must be an integer from 1 to 50"));
}

#[test]
fn a_database_error_is_masked() {
    let mut client = in_memory();
    client.call("add_note", json!({ "title": "a", "body": "b" }));
    let result = client.call("search_notes", json!({ "query": "x".repeat(60_000) }));
    assert_eq!(
        (result.is_error, result.text().as_str()),
        (true, "Error executing tool search_notes")
    );
}

#[test]
fn a_missing_note_is_a_missing_resource() {
    for uri in ["notes://999", "notes://abc"] {
        let error = in_memory().read(uri).unwrap_err();
        assert_eq!(error.code, RpcError::INVALID_PARAMS);
        assert_eq!(error.data.unwrap()["uri"], uri);
    }
}
