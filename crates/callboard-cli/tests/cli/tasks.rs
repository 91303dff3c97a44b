//! `callboard tasks`, against a gateway whose command is a task.

use callboard::serde_json::{self, Value};

use crate::support::{Home, wait_for};

#[test]
fn tasks_are_listed_shown_retried_and_cancelled_with_the_token_that_the_server_made() {
    let home = Home::new();
    let script = "test -e mended && exec sleep 600; echo broken >&2; exit 3";
    let tool = format!(
        "[tools.build]\ndescription = 'Build.'\ntask = true\ncommand = ['sh', '-c', '{script}']"
    );
    home.write("callboard.toml", tool);
    let served = home.serve_with_admin("127.0.0.1:0", &[]);
    let log = home.read("log");
    let link =
        log.lines().find_map(|it| Some(it.split_once("serving the console at ")?.1)).unwrap();
    let admin = link.split_once('#').unwrap().0;
    let tasks = |words: &[&str]| home.run(&[&["tasks"], words, &["--admin", admin]].concat());
    let json = |words: &[&str]| {
        serde_json::from_str::<Value>(&tasks(&[words, &["--json"]].concat()).ok()).unwrap()
    };

    assert_eq!(tasks(&["list"]).ok(), "There are no such tasks.");
    assert_eq!(served.call(&["build"]).code, 1);
    let failed = json(&["list", "--status", "failed"])["tasks"][0]["id"].take();
    let id = failed.as_str().unwrap();
    assert!(tasks(&["list", "--tool", "build"]).ok().contains(id));
    assert!(tasks(&["show", id]).ok().contains("broken"));

    home.write("mended", "");
    let retry = json(&["retry", id])["id"].take();
    let retry = retry.as_str().unwrap();
    wait_for(|| json(&["show", retry])["stage"] == "running");
    assert_eq!(tasks(&["cancel", retry]).ok(), "The task is cancelled.");
    assert_eq!(json(&["show", retry])["status"], "cancelled");

    tasks(&["show", "../metrics"]).fails(4, "404");
    tasks(&["list", "--admin-token", "wrong"]).fails(4, "CALLBOARD_ADMIN_TOKEN");
    let stranger = Home::new();
    stranger.run(&["tasks", "list", "--admin", admin]).fails(4, "admin token");
    assert!(stranger.run(&["tasks", "list", "--admin", link]).ok().contains(id));
    drop(served);
    tasks(&["list"]).fails(3, "cannot reach");
}
