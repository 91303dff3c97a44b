//! What passes between a client and a running call: progress, log messages and cancellation.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{LogLevel, Revision};

use crate::support::memory::*;
use crate::support::metrics::Scrape;
use crate::support::{assert_has, column, wait_until};

/// Where a call leaves its context, to be used after the call is over.
type Kept = std::sync::Mutex<Option<Context>>;

#[tool]
fn wander(context: Context, kept: State<Kept>) {
    for done in [0.0, 2.5, 2.5, 1.0, f64::NAN, f64::INFINITY] {
        context.progress(done, 10);
    }
    context.report(Progress::new(3).message("nearly"));
    *kept.lock().unwrap() = Some(context);
}

#[tool]
async fn chatter(context: Context) {
    context.log(LogLevel::Debug, "detail");
    context.log(LogLevel::Warning, json!({ "disk": 0.9 }));
    context.log(LogLevel::Emergency, "fire");
}

#[tool]
async fn await_cancel(context: Context, journal: State<Journal>) -> &'static str {
    journal.note("started");
    context.cancelled().await;
    journal.note("stopped");
    "too late"
}

#[tool]
fn poll_cancel(context: Context, journal: State<Journal>) -> Result<(), ToolError> {
    journal.note("started");
    wait_until("the cancel", || context.is_cancelled());
    journal.note("stopped");
    context.check_cancelled()
}

fn server() -> Server {
    let server = Server::new("reporting").state(Journal::default()).state(Kept::default());
    let patient = server.cancel_grace(crate::support::GIVE_UP_AFTER);
    patient.tool(wander).tool(chatter).tool(await_cancel).tool(poll_cancel)
}

/// The parameters of the notifications that a call sends, all of which have this method.
fn notices(client: &mut TestClient, params: Value, method: &str) -> Value {
    client.request("tools/call", params).unwrap();
    let sent = json!(client.take_notifications());
    assert!(column(&sent, "method").into_iter().all(|sent| sent == method), "{sent}");
    json!(column(&sent, "params"))
}

fn progress(client: &mut TestClient, token: Value) -> Value {
    let params = json!({ "name": "wander", "_meta": { "progressToken": token } });
    notices(client, params, "notifications/progress")
}

fn logs(client: &mut TestClient, level: Option<&str>) -> Value {
    let params =
        json!({ "name": "chatter", "_meta": { "io.modelcontextprotocol/logLevel": level } });
    notices(client, params, "notifications/message")
}

#[test]
fn progress_needs_a_token_carries_it_and_only_ever_increases() {
    for mut client in clients(server) {
        assert_eq!(progress(&mut client, Value::Null), json!([]));
        for token in [json!(0), json!("0"), json!("")] {
            let expected = json!([
                { "progressToken": token, "progress": 0, "total": 10 },
                { "progressToken": token, "progress": 2.5, "total": 10 },
                { "progressToken": token, "progress": 3, "total": null, "message": "nearly" },
            ]);
            assert_has(&progress(&mut client, token), expected);
        }
    }
}

#[test]
fn nothing_is_sent_for_a_call_after_its_response() {
    for mut client in clients(server) {
        progress(&mut client, json!(1));
        let context = client.server().state::<Kept>().unwrap().lock().unwrap().take().unwrap();
        context.progress(9, 10);
        context.log(LogLevel::Emergency, "late");
        client.tools();
        assert_eq!(client.take_notifications(), [Value::Null; 0]);
    }
}

#[test]
fn a_modern_client_gets_logs_only_at_the_level_that_each_request_names() {
    let mut client = TestClient::new(server());
    let expected = json!([
        { "level": "warning", "logger": "chatter", "data": { "disk": 0.9 } },
        { "level": "emergency", "logger": "chatter", "data": "fire" },
    ]);
    assert_eq!(logs(&mut client, Some("warning")), expected);
    assert_eq!(logs(&mut client, None), json!([]));
    let params =
        json!({ "name": "chatter", "_meta": { "io.modelcontextprotocol/logLevel": "loud" } });
    assert_refused(client.request("tools/call", params), -32602, &["log level"]);
}

#[test]
fn a_legacy_clients_level_holds_until_it_sets_another() {
    let mut client = client(server(), Revision::LEGACY);
    assert_eq!(column(&logs(&mut client, None), "level"), ["warning", "emergency"]);
    let cases = [("debug", &["debug", "warning", "emergency"][..]), ("error", &["emergency"])];
    for (level, heard) in cases {
        assert_eq!(client.request("logging/setLevel", json!({ "level": level })), Ok(json!({})));
        let refused = client.request("logging/setLevel", json!({ "level": "loud" }));
        assert_refused(refused, -32602, &["log level"]);
        assert_eq!(column(&logs(&mut client, None), "level"), heard);
    }
}

#[test]
fn a_cancel_reaches_async_and_plain_handlers_and_no_response_follows() {
    for tool in ["await_cancel", "poll_cancel"] {
        for mut client in clients(server) {
            let (journal, id) = (Journal::of(&client), begin(&mut client, tool, json!({})));
            journal.wait_for("started");
            client.cancel(id);
            journal.wait_for("stopped");
            client.wait_for_calls(tool, "cancelled", 1);
            let next = client.send("tools/list", json!({}));
            assert_eq!(client.receive()["id"], next);
        }
    }
}
