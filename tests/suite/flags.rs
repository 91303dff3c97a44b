//! The standard command line and its variables.

use std::net::TcpListener;
use std::process::Command;

use callboard::Revision;
use callboard::prelude::*;

use crate::support::messages::*;
use crate::support::process::{ANY_PORT, Process, everything, workbench};
use crate::support::served::{HttpClient, HttpServer};
use crate::support::stdio::StdioServer;
use crate::support::{FOREVER_MS, assert_mentions};

fn with_variables(mut command: Command, variables: &[(&str, &str)]) -> Command {
    command.envs(variables.iter().copied());
    command
}

fn output_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn help_names_each_flag_with_its_variable() {
    let help = output_of(workbench(&["--help"]));
    let flags = "http admin max-message session-idle drain-timeout shutdown-delay allowed-host \
                 allowed-origin allow-anonymous";
    for flag in flags.split(' ') {
        let variable = format!("CALLBOARD_{}", flag.to_uppercase().replace('-', "_"));
        assert_mentions(&help, &[&format!("--{flag}"), &variable]);
    }
    let words = help.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(&words, &["[default: 32.0 MiB]", "[default: 25s]", "[default: 0s]"]);
}

#[test]
fn version_is_the_servers_own() {
    let expected = format!("everything {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(output_of(everything(&["--version"])), expected);
}

#[test]
fn a_bad_command_line_exits_2_and_says_what_is_expected() {
    let cases = [
        (workbench(&["--htpp", "1"]), "--http"),
        (workbench(&["--session-idle", "5"]), "30s"),
        (workbench(&["--max-message", "lots"]), "MiB"),
        (workbench(&["--max-message", "0"]), "MiB"),
        (workbench(&["--page-size", "0"]), "above 0"),
        (workbench(&["--rate-limit", "10"]), "10/s"),
        (workbench(&["--strict-arguments=maybe"]), "true or false"),
        (with_variables(workbench(&[]), &[("CALLBOARD_DRAIN_TIMEOUT", "soon")]), "30s"),
    ];
    for (command, advice) in cases {
        let mut process = Process::spawn(command);
        assert_eq!(process.wait_for_exit().code(), Some(2));
        assert_mentions(&process.log(), &[advice]);
    }
}

#[test]
fn an_address_that_is_taken_exits_1_and_is_named() {
    let taken = TcpListener::bind(ANY_PORT).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (http, admin) in [(&*address, "off"), (ANY_PORT, &*address)] {
        let mut process = Process::spawn(workbench(&["--http", http, "--admin", admin]));
        assert_eq!(process.wait_for_exit().code(), Some(1));
        assert_mentions(&process.log(), &["cannot listen", &address]);
    }
}

#[test]
fn variables_alone_can_start_http() {
    for address in [ANY_PORT, "0", ":0"] {
        let variables = [("CALLBOARD_HTTP", address), ("CALLBOARD_ADMIN", "off")];
        let process = Process::spawn(with_variables(workbench(&[]), &variables));
        assert!(process.http_address().ip().is_loopback());
        let client = HttpClient::connect(process.http_address(), Revision::MODERN);
        assert_eq!(text_of(&client.ask(echo(1, "up"))), "up");
        assert!(!process.log().contains("serving metrics"));
    }
}

#[test]
fn no_arguments_and_empty_variables_mean_stdio_with_no_port_open() {
    let variables = [("CALLBOARD_HTTP", ""), ("CALLBOARD_ADMIN", ""), ("CALLBOARD_TIMEOUT", " ")];
    let mut process = Process::spawn(with_variables(workbench(&[]), &variables));
    drop(process.take_pipes());
    assert_eq!(process.wait_for_exit().code(), Some(0));
    assert!(!process.log().contains("http://"));
}

#[test]
fn a_flag_overrides_its_variable_and_an_earlier_flag() {
    let cases =
        [(&[][..], 2), (&["--page-size", "3"], 3), (&["--page-size=3", "--page-size", "4"], 4)];
    for (flags, size) in cases {
        let command = with_variables(workbench(flags), &[("CALLBOARD_PAGE_SIZE", "2")]);
        let mut server = StdioServer::connect(command, Revision::MODERN);
        let page = server.ask(request(1, "tools/list", json!({})));
        assert_eq!(page["result"]["tools"].as_array().map(Vec::len), Some(size));
    }
}

#[test]
fn a_switch_is_set_by_its_flag_or_its_variable() {
    let cases = [
        (&[][..], "", false),
        (&["--strict-arguments"], "", true),
        (&[], "1", true),
        (&[], "TRUE", true),
        (&[], "0", false),
        (&["--strict-arguments=false"], "true", false),
    ];
    for (flags, variable, is_strict) in cases {
        let command = with_variables(workbench(flags), &[("CALLBOARD_STRICT_ARGUMENTS", variable)]);
        let mut server = StdioServer::connect(command, Revision::MODERN);
        let response = server.ask(call(1, "rows", json!({ "count": "1" })));
        assert_eq!(response["result"]["isError"], is_strict, "{flags:?} {variable:?}");
    }
}

#[test]
fn a_duration_reaches_the_runtime() {
    let server = HttpServer::start(workbench(&["--timeout", "50ms"]));
    let sleep = call(1, "sleep", json!({ "ms": FOREVER_MS }));
    assert_mentions(text_of(&server.client(Revision::MODERN).ask(sleep)), &["timed out", "50ms"]);
}

#[test]
fn the_log_gets_the_cause_of_a_crash_and_the_client_does_not() {
    for (level, is_logged) in [("info", true), ("off", false)] {
        for (tool, how) in [("crash", "error"), ("crash_blocking", "panic")] {
            let mut server = StdioServer::connect(workbench(&["--log", level]), Revision::MODERN);
            let response = server.ask(call(1, tool, json!({ "how": how })));
            assert_eq!(text_of(&response), format!("Error executing tool {tool}"));
            assert!(server.finish().is_empty());
            assert_eq!(server.process.log().contains("hunter2"), is_logged);
        }
    }
}
