//! Isolated tools without `Server::run`: in a program with its own `main`, and under `TestClient`.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tokio::runtime::Runtime;
use callboard::{Revision, ServeError};

use super::rig::{assert_crashed, structured};
use crate::support::messages::call;
use crate::support::process::{ANY_PORT, run_as_program};
use crate::support::served::HttpClient;
use crate::support::{ERAS, assert_mentions};

/// The process that built the state.
struct Builder(u32);

#[tool(isolated, memory_limit = "1GiB")]
fn whereabouts(builder: State<Builder>, #[arg(default)] abort: bool) -> Vec<u32> {
    if abort {
        std::process::abort();
    }
    vec![std::process::id(), builder.0]
}

fn server() -> Server {
    Server::new("own").state(Builder(std::process::id())).tool(whereabouts)
}

#[test]
fn the_test_client_runs_an_isolated_tool_in_process() {
    for era in ERAS {
        let result = TestClient::with_revision(server(), era).call("whereabouts", json!({}));
        assert_eq!(result.structured()["result"], json!([std::process::id(), std::process::id()]));
    }
}

#[test]
fn a_server_with_an_isolated_tool_refuses_to_start_without_the_workers_entry() {
    let Err(ServeError::Definition(error)) = Runtime::new().unwrap().block_on(server().start())
    else {
        panic!("the tool is not refused");
    };
    assert_mentions(&error.to_string(), &["whereabouts", "callboard::worker_entry"]);
}

/// A worker gets its server's arguments. So a copy of this binary that runs only this test is a
/// program with its own `main`, and one that prints before it reaches the entry.
#[test]
fn one_call_at_the_top_of_main_gives_a_program_its_workers() {
    run_as_program(program);
}

fn program() {
    callboard::worker_entry(server);
    let event_loop = Runtime::new().unwrap();
    let running = event_loop.block_on(server().http(ANY_PORT).admin("off").start()).unwrap();
    let client = HttpClient::connect(running.http_address().unwrap(), Revision::MODERN);
    let worker = || {
        let response = client.ask(call(1, "whereabouts", json!({})));
        let ids = &structured(&response)["result"];
        assert_eq!(ids[0], ids[1], "the state is built in the worker");
        assert_ne!(ids[0], std::process::id());
        ids[0].as_u64().expect("a process id")
    };
    let first = worker();
    assert_crashed(&client.ask(call(1, "whereabouts", json!({ "abort": true }))), "whereabouts");
    assert_ne!(worker(), first);
    event_loop.block_on(running.shutdown()).unwrap();
}
