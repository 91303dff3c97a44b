//! Which results are paged, and who can read the rest.

use callboard::prelude::*;
use callboard::serde_json::from_str;
use callboard::testing::TestClient;
use callboard::{ResourceContents, Revision, estimate_tokens};

use super::reader::{Page, joined, lines, read_all, texts};
use super::with_observers;
use crate::support::memory::{assert_fails, clients};
use crate::support::messages::{call, echo, request, text_of, with_tasks};
use crate::support::metrics::Scrape;
use crate::support::process::{live_in, workbench};
use crate::support::served::HttpServer;
use crate::support::stdio::StdioServer;
use crate::support::{assert_mentions, wait_for};

#[tool]
async fn report(count: usize) -> String {
    lines(count)
}

#[tool]
async fn numbers(count: u32) -> Vec<u32> {
    (0..count).collect()
}

#[tool]
async fn complain() -> Result<String, ToolError> {
    Err(ToolError::new(lines(200)))
}

#[tool]
async fn fail() -> ToolResult {
    ToolResult::error(lines(200))
}

#[tool]
async fn mixed() -> ToolResult {
    let file = Content::resource(ResourceContents::text("file:///report", lines(100)));
    let [image, link] = pictures();
    ToolResult::new([image, Content::text(lines(100)), link, file])
        .with_structured(&json!({ "total": 200 }))
}

fn pictures() -> [Content; 2] {
    [Content::image([7; 50_000], "image/png"), Content::link("file:///chart", "chart")]
}

#[tool]
async fn picture() -> ToolResult {
    ToolResult::new(pictures())
}

fn server() -> Server {
    let server = Server::new("reports").store("memory").tool(report).tool(numbers);
    server.tool(complain).tool(fail).tool(mixed).tool(picture)
}

fn budgeted() -> Server {
    server().token_budget(400)
}

fn names(client: &mut TestClient) -> Vec<String> {
    client.tools().into_iter().map(|tool| tool.name).collect()
}

#[test]
fn nothing_is_cut_by_default() {
    for mut client in clients(server) {
        assert_eq!(client.call("report", json!({ "count": 20_000 })).text(), lines(20_000));
        assert!(!names(&mut client).contains(&"read_output".into()));
    }
}

#[test]
fn a_servers_budget_pages_each_large_result_and_no_other() {
    for mut client in clients(budgeted) {
        assert_eq!(client.call("report", json!({ "count": 3 })).text(), lines(3));
        let first = client.call("report", json!({ "count": 200 }));
        let pages = read_all(&mut client, &first, 400);
        assert_eq!((joined(&pages), pages.len()), (lines(200), pages[0].count()));
        // Reading takes nothing away.
        assert_eq!(joined(&read_all(&mut client, &first, 400)), lines(200));
    }
}

#[test]
fn a_result_of_exactly_the_budget_is_whole() {
    let tokens = estimate_tokens(&lines(100));
    for (budget, is_whole) in [(tokens, true), (tokens - 1, false)] {
        let result =
            TestClient::new(server().token_budget(budget)).call("report", json!({ "count": 100 }));
        assert_eq!(result.text() == lines(100), is_whole);
    }
}

#[test]
fn a_tools_budget_is_its_own_and_comes_before_the_servers() {
    let arguments = || json!({ "count": 200 });
    let mut client = TestClient::new(server().tool(report().name("brief").token_budget(300)));
    assert_eq!(client.call("report", arguments()).text(), lines(200));
    let first = client.call("brief", arguments());
    assert_eq!(joined(&read_all(&mut client, &first, 300)), lines(200));

    let mut client = TestClient::new(budgeted().tool(report().name("full").token_budget(9000)));
    assert_eq!(client.call("full", arguments()).text(), lines(200));
    let first = client.call("full", json!({ "count": 3000 }));
    assert_eq!(joined(&read_all(&mut client, &first, 9000)), lines(3000));
}

#[test]
fn a_mounted_or_added_tool_brings_the_one_reader() {
    let inner = || Server::new("inner").tool(report().token_budget(300));
    let mut mounted = TestClient::new(server().mount("a", inner()).mount("b", inner()));
    let mut grown = TestClient::new(server());
    grown.server().add_tool(report().name("added").token_budget(300)).unwrap();
    for client in [&mut mounted, &mut grown] {
        let readers: Vec<_> = names(client).into_iter().filter(|it| it.contains("read_")).collect();
        assert_eq!(readers, ["read_output"]);
    }
}

#[test]
fn a_budget_too_small_for_a_page_is_refused_at_the_start() {
    let refusal = TestClient::connect(server().token_budget(199), Revision::MODERN).err().unwrap();
    assert_mentions(&refusal.to_string(), &["token budget", "200"]);
}

#[test]
fn a_budgeted_tool_has_no_output_schema_and_its_pages_no_twin() {
    let server = || server().tool(numbers().name("some").token_budget(400));
    for mut client in clients(server) {
        let tools = client.tools();
        let has_schema =
            |name| tools.iter().any(|it| it.name == name && it.output_schema.is_some());
        assert_eq!([has_schema("numbers"), has_schema("some")], [true, false]);

        let first = client.call("some", json!({ "count": 1000 }));
        assert_eq!(first.structured(), Value::Null);
        let pages = read_all(&mut client, &first, 400);
        let found = texts(&pages).flat_map(|text| from_str::<Vec<u32>>(text).unwrap());
        assert!(found.eq(0..1000));
    }
}

#[test]
fn images_and_links_stay_on_the_first_page_and_all_else_is_paged() {
    for mut client in clients(budgeted) {
        let first = client.call("mixed", json!({}));
        assert!(first.content.ends_with(&pictures()));
        let expected = format!(r#"{0}{0}{{"total":200}}"#, lines(100));
        assert_eq!(joined(&read_all(&mut client, &first, 400)), expected);
        assert_eq!(client.call("picture", json!({})).content, pictures());
    }
}

#[test]
fn a_long_error_is_paged_and_stays_an_error() {
    let mut client = TestClient::new(budgeted());
    let first = client.call("fail", json!({}));
    assert!(first.is_error);
    assert_eq!(joined(&read_all(&mut client, &first, 400)), lines(200));
}

#[test]
fn a_long_tool_error_is_paged_too() {
    let mut client = TestClient::new(budgeted());
    let first = client.call("complain", json!({}));
    assert!(first.is_error);
    assert!(joined(&read_all(&mut client, &first, 400)).ends_with(&lines(200)));
    assert_eq!(client.metrics().calls("complain", "tool_error"), 1);
}

#[test]
fn a_page_that_is_not_there_is_an_error_for_the_model() {
    let mut client = TestClient::new(budgeted());
    let first = Page::of(&client.call("report", json!({ "count": 200 })));
    let id = first.next().unwrap()["output_id"].take();
    let (unknown, long) = (json!("unknown"), json!("x".repeat(100_000)));
    for (id, page) in [(&id, 0), (&id, first.count() + 1), (&unknown, 1), (&long, 1)] {
        let result = client.call("read_output", json!({ "output_id": id, "page": page }));
        assert_fails(&result, &[&format!("no page {page}")]);
        assert!(result.text().len() < 400);
    }
}

#[test]
fn the_metrics_count_the_page_that_the_model_read() {
    let mut client = TestClient::new(budgeted());
    let first = Page::of(&client.call("report", json!({ "count": 200 })));
    let counted = client.metrics().of_tool("mcp_tool_output_tokens_sum", "report");
    assert_eq!(counted, first.tokens() as f64);
}

#[test]
fn the_results_of_tasks_and_isolated_tools_are_paged() {
    let server = HttpServer::start(with_observers(&["--token-budget", "400"]));
    let client = server.client(Revision::MODERN);
    let observe = |tool| call(1, tool, json!({ "text": lines(100) }));
    let task = client.ask(with_tasks(observe("observe_task")));
    let get = with_tasks(request(1, "tasks/get", json!({ "taskId": task["result"]["taskId"] })));
    let ended = wait_for("the task to end", || {
        Some(client.ask(get.clone())["result"].take()).filter(|it| it["status"] == "completed")
    });
    for first in
        [ended, client.ask(observe("observe_task")), client.ask(observe("observe_isolated"))]
    {
        let read = |wanted| Page::in_response(&client.ask(call(1, "read_output", wanted)));
        assert_eq!(joined(&Page::in_response(&first).and_rest(400, read)), lines(100));
    }
}

#[test]
fn an_output_is_for_its_caller_alone_in_any_process_on_the_store() {
    let home = tempfile::tempdir().unwrap();
    let command = || {
        let mut command = workbench(&["--token-budget", "400"]);
        live_in(&mut command, home.path());
        command
    };
    let read_next =
        |first: Value| call(1, "read_output", Page::in_response(&first).next().unwrap());
    let mut local = StdioServer::connect(command(), Revision::MODERN);
    let of_local = read_next(local.ask(echo(1, &lines(100))));
    local.finish();

    let server = HttpServer::start(command());
    let remote = server.client(Revision::MODERN);
    let of_remote = read_next(remote.ask(echo(1, &lines(100))));
    let mut local = StdioServer::connect(command(), Revision::LEGACY);
    for own in [local.ask(of_local.clone()), remote.ask(of_remote.clone())] {
        assert_mentions(&Page::in_response(&own).note, &["Page 2 of"]);
    }
    for foreign in [local.ask(of_remote), remote.ask(of_local)] {
        assert_eq!(foreign["result"]["isError"], true);
        assert_mentions(text_of(&foreign), &["unknown"]);
    }
}

#[test]
fn a_result_that_cannot_be_kept_is_given_whole() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let mut command = workbench(&["--token-budget", "400"]);
    live_in(&mut command, not_a_folder.path());
    let mut server = StdioServer::connect(command, Revision::MODERN);
    let response = server.ask(call(1, "rows", json!({ "count": 200 })));
    assert_eq!(from_str::<Vec<Value>>(text_of(&response)).unwrap().len(), 200);
    assert_eq!(Page::in_response(&response).note, "");
    server.process.wait_for_log("the store is unavailable");
}

#[test]
fn a_result_too_large_for_common_hosts_is_logged_once_for_each_tool() {
    let mut server = StdioServer::connect(workbench(&[]), Revision::MODERN);
    for (tool, count) in
        [("echo", 4000), ("echo", 4000), ("observe", 100), ("observe_blocking", 4000)]
    {
        server.ask(call(1, tool, json!({ "text": lines(count) })));
    }
    server.finish();
    let log = server.process.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("large result")).collect();
    assert_eq!(warnings.len(), 2, "{log}");
    assert_mentions(warnings[0], &["WARN", "tool=\"echo\"", "token budget"]);
    assert_mentions(warnings[1], &["tool=\"observe_blocking\""]);
}
