//! The gateway in a Rust program, beside the program's own tools.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard_gateway::{Config, UpstreamConfig};

use crate::support::{LEGACY, signal, wait_for};

#[tool]
async fn own() -> &'static str {
    "from Rust"
}

#[test]
fn a_program_serves_its_own_tools_beside_a_files_and_an_upstreams() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("callboard.toml");
    std::fs::write(&file, "[tools.greet]\ndescription = 'Greet.'\ncommand = ['echo', 'hi']")
        .unwrap();
    let mut config = Config::load(&file).unwrap();
    let upstream = json!({ "command": ["sh", LEGACY], "cwd": folder.path(), "sharing": "shared" });
    config.servers.insert("legacy".into(), UpstreamConfig::from_json(upstream).unwrap());

    let server = config.add_to(Server::new("mixed").store("memory").tool(own)).unwrap();
    let mut client = TestClient::new(server);
    wait_for(|| client.server().metrics().contains("callboard_ready 1"));
    assert_eq!(client.call("own", json!({})).text(), "from Rust");
    assert_eq!(client.call("greet", json!({})).text().trim(), "hi");

    let first = client.call("pid", json!({})).text();
    let died = client.request("tools/call", json!({ "name": "die" })).unwrap_err();
    assert_eq!(died.code, callboard::RpcError::INTERRUPTED);
    let second = client.call("pid", json!({})).text();
    assert!(first != second && signal("-0", &second));
    drop(client);
    wait_for(|| !signal("-0", &second));
}
