use std::process::Stdio;

use crate::support::{Home, LEGACY, signal, wait_for};

#[test]
fn list_shows_a_table_and_exit_codes_tell_failures_apart() {
    let home = Home::new();
    let table = home.run(&["list", "--", "sh", LEGACY]).ok();
    assert!(["TOKENS", "odd", "a?", "11 in all"].iter().all(|it| table.contains(it)), "{table}");
    home.run(&["list"]).fails(2, "URL");
    home.run(&["list", "--", "no-such-program"]).fails(3, "cannot connect");
    home.run(&["read", "a://b", "--", "sh", LEGACY]).fails(4, "-32601");
}

#[test]
fn a_signal_cancels_the_call() {
    for (name, code) in [("-INT", 130), ("-TERM", 143)] {
        let home = Home::new();
        let served = home.serve(&["--sharing", "shared", "--", "sh", LEGACY]);
        let url = served.url.as_str();
        let ways: [&[_]; 3] =
            [&["ignore", "--", "sh", LEGACY], &[url, "ignore"], &["--legacy", url, "ignore"]];
        for (count, words) in (1..).zip(ways) {
            let mut call =
                home.command(&["call"]).args(words).stderr(Stdio::null()).spawn().unwrap();
            wait_for(|| home.lines("ignored") == count);
            signal(name, &call.id().to_string());
            assert_eq!(call.wait().unwrap().code(), Some(code));
            wait_for(|| home.lines("cancels") == count);
        }
    }
}

#[test]
fn a_timeout_cancels_the_call() {
    let home = Home::new();
    // On a busy machine the time can run out before the call is made.
    wait_for(|| {
        home.run(&["call", "--timeout", "500ms", "ignore", "--", "sh", LEGACY])
            .fails(3, "no answer in 500ms");
        home.lines("ignored") > 0
    });
    wait_for(|| home.lines("cancels") > 0);
}

#[test]
fn bad_arguments_are_refused_before_the_server_is_run() {
    let home = Home::new();
    let call = |word| home.run(&["call", "tool", word, "--", "no-such-program"]);
    call("word").fails(2, "expected NAME=VALUE");
    call("{").fails(2, "not a JSON object");
    call("-").fails(2, "not a JSON object");
}
