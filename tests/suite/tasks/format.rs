//! A store that an earlier release wrote.

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::client::is_over;
use crate::support::messages::{assert_error, request, with_tasks};
use crate::support::process::workbench;
use crate::support::served::{HttpClient, HttpServer};
use crate::support::stdio::StdioServer;
use crate::support::{assert_has, wait_for};

const TABLES: &str = include_str!("../../../crates/callboard-store/src/format-1.sql");
const KEY: &str = "ada-0123456789abcdef";

#[test]
fn the_tasks_and_sessions_of_format_1_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let (store, keys) = (folder.path().join("store"), folder.path().join("keys"));
    let tables = TABLES.replace("{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT");
    let script = tables + include_str!("format-1-rows.sql");
    rusqlite::Connection::open(&store).unwrap().execute_batch(&script).unwrap();
    std::fs::write(&keys, format!("{KEY} ada")).unwrap();
    let mut command = workbench(&["--deployment", "kept", "--api-keys", keys.to_str().unwrap()]);
    command.arg("--store").arg(format!("sqlite://{}", store.display()));
    let server = HttpServer::start(command);

    let client = HttpClient::connect_as(server.address, Revision::MODERN, KEY);
    let ended = |number: u8| {
        let get = with_tasks(request(1, "tasks/get", json!({ "taskId": format!("{number:032}") })));
        wait_for("a task to end", || Some(client.ask(get.clone())["result"].take()).filter(is_over))
    };
    let result = json!({ "content": [{ "text": "done" }], "structuredContent": { "attempt": 1 } });
    assert_has(&ended(1), json!({ "status": "completed", "result": result }));
    assert_error(&ended(2), RpcError::INTERRUPTED, &["Cut off"]);
    assert_eq!(ended(3)["result"]["structuredContent"], json!({ "attempt": 2, "resumed_from": 1 }));

    let mut session = HttpClient::connect_as(server.address, Revision::LEGACY, KEY);
    session.session = Some("e0f9a50e555b1b6bad23f53eae6a1949".into());
    assert_eq!(session.ask(request(1, "ping", json!({})))["result"], json!({}));
}

/// The workbench of 4c9db0e wrote the file, with `--deployment kept --task-ttl 100years`, and was killed.
#[test]
fn a_file_of_format_1_with_tasks_in_every_state_migrates_whole() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store");
    std::fs::write(&store, include_bytes!("format-1.sqlite3")).unwrap();
    let database = rusqlite::Connection::open(&store).unwrap();
    let sql = "SELECT id, tool, stage, status ->> 'state', outcome, (
        SELECT body ->> '$' FROM callboard_task_parts WHERE task = id AND part = 'checkpoint'
    ) FROM callboard_tasks";
    type Before = (String, String, String, String, Option<String>, Option<u32>);
    let rows =
        database.prepare(sql).unwrap().query_map([], |row| row.try_into()).unwrap().collect();
    let before: Vec<Before> = Result::<_, rusqlite::Error>::unwrap(rows);
    assert_eq!(before.len(), 12);

    let url = format!("sqlite://{}", store.display());
    let mut server = StdioServer::connect(
        workbench(&["--deployment", "kept", "--store", &url]),
        Revision::MODERN,
    );
    for (id, tool, stage, state, outcome, checkpoint) in before {
        let get = with_tasks(request(1, "tasks/get", json!({ "taskId": id })));
        let task = wait_for("a task to end", || {
            Some(server.ask(get.clone())["result"].take()).filter(is_over)
        });
        let outcome: Value = outcome.map_or(Value::Null, |it| it.parse().unwrap());
        let wanted = match (&*stage, &*state, &*tool) {
            (_, "cancelled", _) => json!({ "status": "cancelled" }),
            (_, "failed", _) => json!({ "status": "failed", "error": outcome["error"] }),
            ("finished", ..) => json!({ "result": { "content": outcome["result"]["content"] } }),
            (.., "job_once") => json!({ "error": { "code": RpcError::INTERRUPTED } }),
            _ => {
                let attempt = if stage == "running" { 2 } else { 1 };
                let run = json!({ "attempt": attempt, "resumed_from": checkpoint.unwrap_or(0) });
                json!({ "result": { "structuredContent": run } })
            }
        };
        assert_has(&task, wanted);
    }
    let version = database.pragma_query_value(None, "user_version", |row| row.get(0));
    assert_eq!(version, Ok(2));
}
