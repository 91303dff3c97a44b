//! Nothing that a hosted server or a caller does is lost, leaked or left behind.

use serde_json::json;

use crate::support::{Home, LEGACY, is_running, signal, wait_for};

const CHANGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/changing.sh");

#[test]
fn a_subscription_ends_at_the_server_with_its_last_subscriber_and_frees_its_place() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--", "sh", LEGACY]);
    for round in 0..11 {
        for method in ["resources/subscribe", "resources/unsubscribe"] {
            let uri = |number| json!({ "uri": format!("notes://{round}/{number}") });
            let ids: Vec<_> = (0..1000).map(|number| client.send(method, uri(number))).collect();
            ids.into_iter().for_each(|id| assert!(client.response(id)["result"].is_object()));
        }
    }
    client.send("resources/subscribe", json!({ "uri": "notes://last" }));
    let call = client.call("watched", json!({}));
    assert_eq!(client.text(call), "1");

    let too_long =
        client.send("resources/subscribe", json!({ "uri": format!("notes://{:20000}", 1) }));
    assert!(client.response(too_long)["error"].is_object(), "it could not be passed on");
}

#[test]
fn a_change_in_one_sessions_own_process_changes_no_one_elses_tools() {
    let home = Home::new();
    let served = home.serve(&["--", "sh", CHANGING]);
    let before = home.run(&["list", "--json", &served.url]).ok();
    for _ in 0..3 {
        assert_eq!(served.call(&["--legacy", "change"]).ok(), "changed");
    }
    assert_eq!(home.run(&["list", "--json", &served.url]).ok(), before);
    assert_eq!(home.lines("listings"), 1);
}

#[test]
fn no_call_falls_in_a_gap_while_definitions_change() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--", "sh", CHANGING]);
    for edition in 2..100 {
        let change = client.call("change", json!({}));
        client.text(change);
        for _ in 0..5 {
            let call = client.call("edition", json!({}));
            assert_eq!(client.text(call), edition.to_string());
        }
    }
    wait_for(|| {
        let list = client.send("tools/list", json!({}));
        client.response(list)["result"]["tools"][0]["description"] == "99"
    });
}

#[test]
fn a_server_that_closes_its_input_is_ended_and_replaced() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--", "sh", CHANGING]);
    let deafen = client.call("deafen", json!({}));
    let deaf = client.text(deafen);
    wait_for(|| {
        let call = client.call("edition", json!({}));
        client.response(call)["result"]["content"][0]["text"] == "1"
    });
    wait_for(|| !is_running(&deaf));
}

#[test]
fn a_servers_own_cancel_task_gives_way_and_leaves_tasks_whole() {
    let home = Home::new();
    let served = home.serve(&["--tool", "edition.task=true", "--", "sh", CHANGING]);
    assert_eq!(served.call(&["edition"]).ok(), "1");
    for tool in ["wait_for_task", "cancel_task"] {
        served.call(&[tool, "task_id=none"]).fails(1, "Unknown or expired task");
    }
    assert!(home.read("log").contains(r#""cancel_task" is left out"#));
}

#[cfg(target_os = "linux")]
#[test]
fn a_dense_reply_is_passed_on_or_refused_without_becoming_a_tree() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--", "sh", CHANGING]);
    let before = client.peak_memory();
    for (tool, phrase) in [
        ("structured", "passed"),
        ("error", "passed"),
        ("log", "passed"),
        ("content", "too many values"),
    ] {
        let call = client.call(tool, json!({}));
        let response = client.response(call);
        let said = [&response["result"]["content"], &response["error"]["message"]]
            .map(ToString::to_string);
        assert!(said.concat().contains(phrase), "{tool} gave {said:?}");
    }
    // One of them would take 72 MB as a tree.
    let growth = client.peak_memory() - before;
    assert!(growth < 48 << 20, "memory grew by {growth} bytes");
}

#[test]
fn neither_a_busy_server_nor_a_command_outlives_a_kill() {
    let home = Home::new();
    let nap = r#"["sh", "-c", "trap '' TERM; echo $$ >napping; sleep 600"]"#;
    let file = format!(
        "servers.old.command = ['sh', '{LEGACY}']\n[tools.nap]\ndescription = 'Nap.'\ncommand = {nap}"
    );
    home.write("callboard.toml", file);
    let mut client = home.serve_stdio(&[]);
    let pid = client.call("old_pid", json!({}));
    let server = client.text(pid);
    client.call("old_stall", json!({}));
    client.call("nap", json!({}));
    wait_for(|| home.path("stalled").exists() && home.lines("napping") == 1);
    assert!(signal("-KILL", &client.pid()));
    wait_for(|| !is_running(&server) && !is_running(home.read("napping").trim()));
}
