//! What reaches a hosted process, in what order, and what is kept for one that does not read.

use serde_json::json;

use crate::support::{Home, LEGACY, wait_for};

#[test]
fn a_call_that_is_over_before_the_server_reads_it_is_never_sent() {
    let home = Home::new();
    let flags = ["--tool", "ignore.timeout=100ms", "--hang-timeout", "10m", "--", "sh", LEGACY];
    let mut client = home.serve_stdio(&flags);
    let stall = client.call("stall", json!({}));
    wait_for(|| home.path("stalled").exists());
    for _ in 0..8 {
        let call = client.call("ignore", json!({ "more than a pipe holds": "x".repeat(100_000) }));
        assert!(client.text(call).contains("timed out"));
    }
    home.write("released", "");
    assert_eq!(client.text(stall), "resumed");
    let last = client.call("pid", json!({}));
    client.text(last);
    // The first was half written, so it has to be finished and then cancelled.
    assert_eq!([home.lines("ignored"), home.lines("cancels")], [1, 1]);
}

#[test]
fn a_server_that_never_reads_its_answers_is_held_up_and_then_restarted() {
    let home = Home::new();
    let served = home.serve(&["--hang-timeout", "3s", "--", "sh", LEGACY]);
    let before = served.call(&["pid"]).ok();
    served.call(&["flood"]).fails(4, "stopped before it answered");
    assert_ne!(served.call(&["pid"]).ok(), before);
}

#[test]
fn a_server_that_reads_its_answers_late_gets_them_all() {
    let home = Home::new();
    let served = home.serve(&["--hang-timeout", "10m", "--", "sh", LEGACY]);
    assert_eq!(served.call(&["burst"]).ok(), "read");
    assert_eq!(home.read("answers").matches(r#""result":{}"#).count(), 3000);
}

#[test]
fn a_call_has_only_so_many_questions_open() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--hang-timeout", "10m", "--", "sh", LEGACY]);
    client.call("pester", json!({}));
    wait_for(|| home.lines("answers") == 1);
    assert!(home.read("answers").contains("64 questions"), "{}", home.read("answers"));
}

#[test]
fn a_subscription_reaches_the_server_before_any_later_call() {
    let home = Home::new();
    let mut client = home.serve_stdio(&["--", "sh", LEGACY]);
    for count in 1..=200 {
        client.send("resources/subscribe", json!({ "uri": format!("notes://{count}") }));
        let call = client.call("watched", json!({}));
        assert_eq!(client.text(call), count.to_string());
    }
}
