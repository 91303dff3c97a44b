//! What a host's file turns off stays off.

use serde_json::{Value, json};

use crate::support::{Home, LEGACY};

fn file(entry: Value, mut beside: Value) -> String {
    let mut server = json!({ "command": "sh", "args": [LEGACY], "prefix": "" });
    server.as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
    beside["mcpServers"]["old"] = server;
    beside.to_string()
}

fn tools(home: &Home) -> Vec<String> {
    let listed: Value = home
        .run(&["list", "--json", "--", crate::support::CALLBOARD, "serve", "mcp.json"])
        .ok()
        .parse()
        .unwrap();
    listed["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn each_hosts_list_of_tools_is_honoured() {
    let home = Home::new();
    let all_but = json!(["*e*", "hang", "stall(ms)", "flood", "burst", "no such tool"]);
    for entry in [
        json!({ "disabledTools": all_but, "alwaysAllow": ["die"], "autoApprove": [] }),
        json!({ "excludeTools": all_but, "tools": ["*"] }),
        json!({ "disabled_tools": all_but }),
        json!({ "includeTools": ["pid", "odd", "die"], "excludeTools": ["die"] }),
        json!({ "tools": ["pid", "odd"] }),
        json!({ "enabled_tools": "pid, odd", "sandboxEnabled": false }),
    ] {
        home.write("mcp.json", file(entry.clone(), json!({})));
        assert_eq!(tools(&home), ["pid", "odd"], "with {entry}");
    }
    home.serve(&["mcp.json"]).call(&["die"]).fails(4, "Unknown tool");
}

#[test]
fn a_list_of_servers_is_honoured() {
    let home = Home::new();
    let here = home.path("").canonicalize().unwrap();
    let other = json!({ "other": { "command": "no-such-program" } });
    for mut beside in [
        json!({ "mcp": { "allowed": ["old"] }, "theme": "dark", "permissions": { "deny": ["Bash(rm:*)"] } }),
        json!({ "mcp": { "excluded": ["other"] } }),
        json!({ "projects": { here.to_str().unwrap(): { "disabledMcpServers": ["other"] } } }),
        json!({ "disabledMcpjsonServers": ["other"], "enabledMcpjsonServers": ["old"] }),
    ] {
        beside["mcpServers"] = other.clone();
        home.write("mcp.json", file(json!({ "tools": ["pid"] }), beside));
        assert_eq!(tools(&home), ["pid"]);
    }
}

#[test]
fn a_key_that_narrows_access_and_cannot_be_honoured_refuses_the_file() {
    let home = Home::new();
    for (entry, beside, key) in [
        (json!({ "sandboxEnabled": true }), json!({}), "old.sandboxEnabled"),
        (json!({ "allowedDirectories": [] }), json!({}), "old.allowedDirectories"),
        (json!({ "disabledTools": { "die": true } }), json!({}), "old.disabledTools"),
        (json!({ "disabled": "true" }), json!({}), "old.disabled"),
        (json!({}), json!({ "permissions": { "deny": ["mcp__old__die"] } }), "permissions.deny"),
        (json!({}), json!({ "deniedMcpServers": [{ "serverName": "old" }] }), "deniedMcpServers"),
        (json!({}), json!({ "includeTools": ["pid"] }), "includeTools"),
        (json!({}), json!({ "excludeTools": ["die"] }), "excludeTools"),
    ] {
        home.write("mcp.json", file(entry, beside));
        home.run(&["serve", "--check", "mcp.json"]).fails(2, &format!("{key}: "));
    }
}

#[test]
fn no_value_becomes_an_interpreters_code() {
    let home = Home::new();
    let check = |command: Value| {
        home.write(
            "c.toml",
            format!(
                "[tools.run]\ndescription = 'Run.'\nparameters.text = {{}}\ncommand = {command}"
            ),
        );
        home.run(&["serve", "--check", "c.toml"])
    };
    for command in [
        json!(["python3.12", "-Ic", "print('{text}')"]),
        json!(["node", "--eval=console.log({text})"]),
        json!(["/usr/bin/env", "A=1", "bash", "-o", "pipefail", "-c", "echo {text}"]),
        json!(["perl", "-ne", "print if /{text}/"]),
    ] {
        check(command).fails(2, "as code");
    }
    for command in [
        json!(["python", "-c", "import sys; print(sys.argv[1])", "{text}"]),
        json!(["python", "script.py", "-c", "{text}"]),
        json!(["python", "-m", "pytest", "-c", "{text}"]),
        json!(["grep", "node", "-e", "{text}"]),
    ] {
        check(command).ok();
    }
}
