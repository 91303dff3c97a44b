use serde_json::{Value, json};

use crate::support::{CALLBOARD, Home, LEGACY, signal, wait_for};

#[test]
fn a_legacy_server_keeps_its_odd_schema_and_gets_only_the_variables_it_is_given() {
    let home = Home::new();
    let served =
        home.serve(&["--env", "GIVEN=yes", "--tool", "die.hidden=true", "--", "sh", LEGACY]);
    let lists: Value = home.run(&["list", "--json", &served.url]).ok().parse().unwrap();
    let odd = lists["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "odd");
    assert_eq!(odd.unwrap()["inputSchema"], json!({ "properties": { "a": true } }));
    assert_eq!(served.call(&["env"]).ok(), "yes unset");
    served.call(&["die"]).fails(4, "Unknown tool");
    wait_for(|| home.read("log").contains(r#"a line for the log server="legacy""#));
}

#[test]
fn each_session_has_a_process_that_ends_with_it_and_none_is_left() {
    let home = Home::new();
    let served = home.serve(&["--max-caller-processes", "1", "--", "sh", LEGACY]);
    let common = served.call(&["pid"]).ok();
    assert_eq!(served.call(&["pid"]).ok(), common);
    let [first, second] = [(); 2].map(|()| served.call(&["--legacy", "pid"]).ok());
    assert!(first != second && first != common && second != common);
    wait_for(|| !signal("-0", &first) && !signal("-0", &second));
    drop(served);
    wait_for(|| !signal("-0", &common));
}

#[test]
fn a_server_gets_to_clean_up_at_shutdown() {
    let home = Home::new();
    drop(home.serve(&["--cancel-grace", "60s", "--", "sh", LEGACY]));
    assert_eq!(home.read("farewell"), "saved\n");
}

#[test]
fn sharing_can_be_chosen() {
    let home = Home::new();
    let served = home.serve(&["--sharing", "shared", "--", "sh", LEGACY]);
    assert_eq!(served.call(&["--legacy", "pid"]).ok(), served.call(&["pid"]).ok());
}

#[test]
fn a_server_that_dies_or_hangs_fails_its_call_and_comes_back() {
    let home = Home::new();
    let served = home.serve(&["--hang-timeout", "3s", "--", "sh", LEGACY]);
    for fault in ["die", "hang"] {
        let before = served.call(&["pid"]).ok();
        served.call(&[fault]).fails(4, "stopped before it answered");
        assert_ne!(served.call(&["pid"]).ok(), before);
        wait_for(|| !signal("-0", &before));
    }
    assert_eq!(home.read("deaths"), "once\n");
}

#[test]
fn a_hosts_json_serves_both_eras_under_prefixes() {
    let home = Home::new();
    home.write("inner.toml", "[tools.hi]\ndescription = 'Hi.'\ncommand = ['echo', 'hi']");
    let new = json!({ "command": CALLBOARD, "args": ["serve", "inner.toml"] });
    let old = json!({ "command": "sh", "args": [LEGACY], "env": { "GIVEN": "${SECRET}" } });
    let text = format!("// Mine\r\n{{\"mcpServers\": {{\"new\": {new}, \"old one\": {old},}}}}");
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    home.write("mcp.json", utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let served = home.serve(&["mcp.json"]);
    assert_eq!(served.call(&["new_hi"]).ok(), "hi");
    assert_eq!(served.call(&["--legacy", "new_hi"]).ok(), "hi");
    assert_eq!(served.call(&["old_one_env"]).ok(), "hunter2 unset");
}

#[test]
fn a_start_that_fails_says_why() {
    let home = Home::new();
    home.run(&["serve", "--", "no-such-program"]).fails(1, "cannot run \"no-such-program\"");
    home.run(&["serve", "--", "sh", "-c", "exit 7"]).fails(1, "exit status: 7");
    let misspelt = ["serve", "--tool", "dei.hidden=true", "--", "sh", LEGACY];
    home.run(&misspelt).fails(1, "no tool \"dei\"");
    let tiny = ["serve", "--tool", "*.token_budget=5", "--", "sh", LEGACY];
    home.run(&tiny).fails(2, "token_budget: expected at least 200");
}
