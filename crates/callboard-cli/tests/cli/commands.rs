use crate::support::{CALLBOARD, Home};

const TOOLS: &str = r#"
[tools.words]
description = "Show each argument."
command = ["printf", "[%s]", "{loud}", ["-n", "{count}"], "{text}", "--tag={tags}"]
parameters.text = {}
parameters.count = { type = "integer", optional = true, max = 9 }
parameters.tags = { list = true, default = [] }
parameters.loud = { type = "boolean", flag = "-v" }

[tools.fail]
description = "Fail."
command = ["sh", "-c", "echo oops >&2; exit 3"]

[tools.copy]
description = "Copy the text."
command = ["cat"]
stdin = "{text}"
parameters.text = {}
max_output = 8

[tools.slow]
description = "Run as a task."
command = ["echo", "done"]
task = true
"#;

#[test]
fn values_fill_words_and_never_become_code_or_options() {
    let home = Home::new();
    home.write("callboard.toml", TOOLS);
    let served = home.serve(&[]);
    assert_eq!(served.call(&["words", "text=a b; $(id) {count}"]).ok(), "[a b; $(id) {count}]");
    let all = ["words", "text=1.10", "count=2", "loud=true", r#"tags=["-x","y"]"#];
    assert_eq!(served.call(&all).ok(), "[-v][-n][2][1.10][--tag=-x][--tag=y]");
    served.call(&["words", "text=--help"]).fails(1, "must not start with `-`");
    served.call(&["words", "text=a", "count=10"]).fails(1, "count");
    served.call(&["fail"]).fails(1, "(exit status: 3).\nStandard error:\noops");
    assert_eq!(served.call(&["copy", "text=-123456789ab"]).ok(), "-123\n[4 bytes left out]\n89ab");
    assert_eq!(served.call(&["slow"]).ok(), "done");
}

#[test]
fn a_mistake_is_reported_with_its_file_line_and_key() {
    let home = Home::new();
    for (from, to, report) in [
        ("max_output", "max_ouptut", "c.toml:19: tools.copy.max_ouptut: unknown field"),
        ("task = true", "timeout = 30", "c.toml:24: tools.slow.timeout: expected a time"),
        ("{loud}", "{lout}", "c.toml:4: tools.words.command: there is no parameter `lout`"),
        ("--tag={tags}", "--{tags}", "a value would name an option"),
        (r#"["cat"]"#, r#"["sh", "-ec", "echo {text}"]"#, "c.toml:16: tools.copy.command: a shell"),
        ("default = []", "default = 1", "c.toml:7: tools.words.parameters.tags.default"),
        (
            "max = 9",
            "max = 9, min = 10",
            "c.toml:6: tools.words.parameters.count.max: this is less",
        ),
        ("max = 9", "max = 9, default = 10", "c.toml:6: tools.words.parameters.count.default"),
        ("\"Fail.\"", "Fail", "c.toml:11: "),
    ] {
        home.write("c.toml", format!("\u{feff}{}", TOOLS.replace(from, to).replace('\n', "\r\n")));
        home.run(&["serve", "--check", "c.toml"]).fails(2, report);
    }
    home.write("c.json", "{\"mcpServers\": {\"a\": {\n\"command\": \"x\",\n\"args\": \"y\"}}}");
    home.run(&["serve", "c.json"]).fails(2, "c.json:3: mcpServers.a.args: invalid type");
}

#[test]
fn call_waits_past_a_handle_for_the_result() {
    let home = Home::new();
    let slow = r#"["sh", "-c", "sleep 1; echo done"]"#;
    home.write("callboard.toml", TOOLS.replace(r#"["echo", "done"]"#, slow));
    let server = [CALLBOARD, "serve", "--handle-after", "50ms"];
    assert_eq!(home.run(&[&["call", "slow", "--"], &server[..]].concat()).ok(), "done");
}

#[test]
fn a_missing_program_or_separator_is_named() {
    let home = Home::new();
    home.write("callboard.toml", TOOLS.replace(r#"["cat"]"#, r#"["no-such-program"]"#));
    home.run(&["serve"]).fails(0, r#"tools.copy: there is no program "no-such-program""#);
    home.run(&["serve", "/bin/sh"]).fails(2, "put it after `--`");
    let served = home.serve(&[]);
    home.run(&["list", served.url.trim_end_matches("/mcp")]).fails(3, "at /mcp");
}
