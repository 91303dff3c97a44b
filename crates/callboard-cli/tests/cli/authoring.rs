use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::Home;

#[test]
fn new_depends_on_a_source_that_exists_and_overwrites_nothing() {
    let home = Home::new();
    home.run(&["new", "demo"]).ok();
    let manifest: Value = toml::from_str(&home.read("demo/Cargo.toml")).unwrap();
    let library = manifest["dependencies"]["callboard"]["path"].as_str().unwrap();
    assert!(Path::new(library).join("src/lib.rs").exists());
    home.run(&["new", "demo"]).fails(2, "already exists");
    home.run(&["new", "1 bad"]).fails(2, "cannot name a project");
}

#[test]
fn dev_hands_the_server_to_the_inspector_or_says_what_is_missing() {
    let home = Home::new();
    let dev =
        || home.command(&["dev", "--", "server", "--port"]).env("PATH", home.path("bin")).output();
    assert!(String::from_utf8(dev().unwrap().stderr).unwrap().contains("Install Node.js"));
    home.write("bin/npx", "#!/bin/sh\nread -r config <\"$4\"\necho \"$2 $config\"\n");
    std::fs::set_permissions(home.path("bin/npx"), PermissionsExt::from_mode(0o755)).unwrap();
    let shown = String::from_utf8(dev().unwrap().stdout).unwrap();
    assert!(shown.starts_with("@modelcontextprotocol/inspector "), "{shown}");
    assert!(shown.contains(r#""command":"server","args":["--port"]"#), "{shown}");
}

#[test]
fn help_and_completions_have_the_standard_flags() {
    let home = Home::new();
    assert!(home.run(&["serve", "--help"]).ok().contains("--drain-timeout"));
    assert!(home.run(&["completions", "bash"]).ok().contains("--drain-timeout"));
}
