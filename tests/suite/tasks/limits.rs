//! How many tasks run and wait, and for how long.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Capability, Revision, RpcError};

use super::client::{TaskClient, accept, assert_turned_away};
use super::lab::{Lab, Named, cue, held, named, ordinary, server};
use crate::support::memory::Journal;
use crate::support::messages::{assert_error, text_of};
use crate::support::metrics::Scrape;
use crate::support::{ERAS, assert_has, assert_mentions, wait_until};

const SHORT: Duration = Duration::from_millis(200);

fn lab(server: Server) -> (Lab, TaskClient) {
    Lab::with_client(server, Revision::MODERN)
}

#[test]
fn tasks_beyond_the_limit_wait_in_order_in_a_queue_with_a_bound() {
    let for_the_server = server().max_tasks(1).max_queued_tasks(4).tool(held().name("limited"));
    let for_the_tool = server().tool(held().name("limited").max_concurrency(1).max_queue(4));
    for (server, era) in [for_the_server, for_the_tool].into_iter().zip(ERAS) {
        let (lab, client) = Lab::with_client(server, era);
        let names = ["a", "b", "c", "d", "e"];
        let ids = names.map(|name| client.start("limited", named(name)));
        assert_turned_away(&client.submit("limited", named("f")), "tasks_full", "queue of tasks");
        assert_has(&client.get(&ids[1]), json!({ "status": "working", "statusMessage": "Queued" }));
        let metrics = lab.metrics();
        assert_eq!(["running", "queued"].map(|state| metrics.tasks("limited", state)), [1, 4]);
        assert_eq!(metrics.calls("limited", "overloaded"), 1);
        assert_eq!(text_of(&client.ask("tools/call", named("ordinary"))), "7");

        client.cancel(&ids[2]);
        wait_until("room in the queue", || lab.metrics().tasks("limited", "queued") == 3);
        let last = client.start("limited", named("g"));
        ["a", "b", "d", "e", "g"].iter().for_each(|name| lab.journal.note(format!("end {name}")));
        client.until_status(&last, "completed");
        assert_eq!(lab.started(), ["a", "b", "d", "e", "g"]);
    }
}

#[test]
fn one_tools_queue_holds_up_no_other_tool() {
    let (_lab, client) = lab(server().tool(held().name("limited").max_concurrency(1)));
    let _waiting = ["a", "b"].map(|name| client.start("limited", named(name)));
    client.until_status(&client.start("tasks_only", json!({})), "completed");
}

#[test]
fn running_tasks_take_none_of_the_places_for_calls() {
    let (lab, client) = lab(server().max_concurrency(4));
    for name in ["a", "b", "c", "d", "e", "f"] {
        client.start("held", named(name));
        lab.journal.wait_for(&format!("start {name}"));
    }
    assert_eq!(text_of(&client.ask("tools/call", named("ordinary"))), "7");
}

#[test]
fn a_task_has_no_deadline_unless_its_tool_sets_one() {
    #[tool(task)]
    async fn has_deadline(context: Context) -> bool {
        context.deadline().is_some()
    }
    let (_lab, client) = lab(server().tool(has_deadline).tool(held().name("brief").timeout(SHORT)));
    assert_eq!(text_of(&client.outcome(&client.start("has_deadline", json!({})))), "false");
    let ended = client.until_status(&client.start("brief", named("a")), "failed");
    assert_error(&ended, RpcError::TIMED_OUT, &["timed out after 200ms"]);
}

#[test]
fn a_deadline_includes_the_time_in_the_queue() {
    let (lab, client) = lab(server().max_tasks(1).tool(held().name("brief").timeout(SHORT)));
    client.start("held", named("a"));
    let late = client.start("brief", named("b"));
    std::thread::sleep(SHORT * 2);
    lab.journal.note("end a");
    assert_error(&client.outcome(&late), RpcError::TIMED_OUT, &["timed out"]);
    assert_eq!(lab.started(), ["a"]);
}

#[test]
fn a_task_that_stops_reporting_fails_but_not_one_that_reports_or_waits_for_the_user() {
    #[tool(task, stall_timeout = "3s")]
    fn reports(context: Context, journal: State<Journal>) {
        for step in (1..).take_while(|_| !journal.events().contains(&"enough".into())) {
            context.report(Progress::new(step));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    #[tool(task, stall_timeout = "3s")]
    async fn asks(context: Context) -> Result<String, ToolError> {
        Ok(context.elicit::<Named>("Who?").await?.accepted()?.name)
    }
    #[tool(task, stall_timeout = "4s")]
    async fn stalls(context: Context) -> Result<(), ToolError> {
        context.progress(1, 2);
        cue(&context, "never").await
    }
    let (lab, client) = lab(server().tool(reports).tool(asks).tool(stalls));
    let [reporting, asking, stalling] =
        ["reports", "asks", "stalls"].map(|tool| client.start(tool, json!({})));
    let stalled = client.until_status(&stalling, "failed");
    lab.journal.note("enough");
    assert_error(&stalled, RpcError::TIMED_OUT, &["reported nothing for 4s"]);
    lab.journal.wait_for("stopped before never");
    client.until_status(&reporting, "completed");
    let key = client.questions(&asking, 1).remove(0);
    client.update(&asking, json!({ key: accept(named("Ada")) }));
    assert_eq!(text_of(&client.outcome(&asking)), "Ada");
}

#[test]
fn options_that_need_another_are_refused_at_the_start() {
    for (tool, phrase) in [
        (ordinary().stall_timeout(SHORT), "need `task`"),
        (ordinary().requires([Capability::Tasks]), "need `task`"),
        (ordinary().task(true).max_attempts(2), "needs `resumable`"),
        (ordinary().resumable(true).max_attempts(0), "at least 1"),
    ] {
        let refusal = TestClient::connect(Server::new("s").tool(tool), Revision::MODERN).err();
        assert_mentions(&refusal.expect("it does not start").to_string(), &["ordinary", phrase]);
    }
}
