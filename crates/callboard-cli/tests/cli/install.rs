use serde_json::{Value, json};

use crate::support::{CALLBOARD, Home};

const URL: &str = "http://127.0.0.1:8000/mcp";

#[test]
fn each_host_gets_its_own_format_in_its_own_file() {
    let home = Home::new();
    let settings =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let plain = json!({ "command": "/bin/sh", "args": ["a \"b\\"], "env": { "K": "v" } });
    let mut typed = plain.clone();
    typed["type"] = "stdio".into();
    for (host, file, section, entry) in [
        (
            "claude-desktop",
            &*format!("{settings}/Claude/claude_desktop_config.json"),
            "mcpServers",
            &plain,
        ),
        ("claude-code", ".claude.json", "mcpServers", &typed),
        ("cursor", ".cursor/mcp.json", "mcpServers", &typed),
        ("vscode", &format!("{settings}/Code/User/mcp.json"), "servers", &typed),
        ("codex", ".codex/config.toml", "mcp_servers", &plain),
    ] {
        let rest = ["--name", "n", "--env", "K=v", "--", "/bin/sh", "a \"b\\"];
        let shown = home.run(&[&["install", host, "--dry-run"], &rest[..]].concat()).ok();
        assert!(shown.contains("/bin/sh") && !home.path(file).exists());
        home.run(&[&["install", host], &rest[..]].concat()).ok();
        let text = home.read(file);
        let written: Value = text.parse().unwrap_or_else(|_| toml::from_str(&text).unwrap());
        assert_eq!(written, json!({ section: { "n": entry } }));
    }
}

#[test]
fn other_settings_and_comments_are_kept_and_a_name_is_not_taken_unasked() {
    let home = Home::new();
    for (host, file, before, kept) in [
        ("cursor", "a.json", "{\n  // mine\n  \"x\": 1.50,\n}\n", "// mine\n  \"x\": 1.50,"),
        ("codex", "a.toml", "# mine\r\nx = 1.50 # too\r\n", "# mine\r\nx = 1.50 # too\r\n"),
    ] {
        home.write(file, before);
        let install = |rest: &[&str]| {
            home.run(&[&["install", host, "--file", file, "--name", "n"], rest].concat())
        };
        install(&["--", "/bin/sh"]).ok();
        assert!(install(&["--", "/bin/sh"]).ok().contains("already has"));
        install(&[URL]).fails(2, "--force");
        install(&["--force", URL]).ok();
        let after = home.read(file);
        assert!(
            after.contains(kept) && after.contains(URL) && !after.contains("/bin/sh"),
            "{after}"
        );

        home.write(file, "\n{ broken");
        install(&[URL]).fails(1, &format!("{file}:2: "));
        assert_eq!(home.read(file), "\n{ broken");
    }
}

#[test]
fn a_command_that_needs_this_folder_is_refused_for_the_users_file() {
    let home = Home::new();
    home.write("callboard.toml", "");
    let install = |rest: &[&str]| home.run(&[&["install", "cursor", "--dry-run"], rest].concat());
    install(&["--", "cargo", "run"]).fails(2, "give the built program");
    install(&["--", CALLBOARD, "serve"]).fails(2, "name the file");
    assert!(
        install(&["--", CALLBOARD, "serve", "callboard.toml"]).ok().contains("/callboard.toml")
    );
    assert!(install(&["--project", "--", "cargo", "run"]).ok().contains("cargo"));
}
