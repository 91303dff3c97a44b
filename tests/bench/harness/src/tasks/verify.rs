//! The right answers about a task.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::verify::text_block;

const DAY_SECONDS: f64 = 86_400.0;

/// Checks the reply to a call of a task tool, and returns the id of the task.
pub fn created(reply: &[u8], id: u64) -> Result<String> {
    let task = result(reply, id)?;
    ensure!(task["resultType"] == "task", "not a task");
    ensure!(task["status"] == "working" || task["status"] == "completed", "the task is not well");
    Ok(task["taskId"].as_str().context("no task id")?.to_owned())
}

/// Checks a reply to `tasks/get`, and returns how long the task took from its creation.
pub fn completed(reply: &[u8], id: u64, task_id: &str) -> Result<Duration> {
    let task = result(reply, id)?;
    ensure!(task["taskId"] == task_id, "another task");
    ensure!(task["status"] == "completed", "the task has not completed");
    let (result, expected) = (&task["result"], json!({"attempt": 1, "resumed_from": 0}));
    ensure!(result["isError"] != true, "the tool failed");
    ensure!(result["structuredContent"] == expected, "wrong structure");
    ensure!(serde_json::from_str::<Value>(text_block(result)?)? == expected, "wrong text");
    let time = |member| seconds_of_day(&task[member]).with_context(|| format!("bad {member}"));
    let seconds = time("lastUpdatedAt")? - time("createdAt")?;
    Ok(Duration::from_secs_f64(seconds.rem_euclid(DAY_SECONDS)))
}

fn result(reply: &[u8], id: u64) -> Result<Value> {
    let mut response: Value = serde_json::from_slice(reply).context("not one JSON message")?;
    ensure!(response["jsonrpc"] == "2.0", "not JSON-RPC 2.0");
    ensure!(response["id"] == id, "wrong id");
    response.get_mut("result").map(Value::take).context("no result")
}

fn seconds_of_day(timestamp: &Value) -> Option<f64> {
    let (_, time) = timestamp.as_str()?.strip_suffix('Z')?.split_once('T')?;
    time.split(':').try_fold(0.0, |total, part| Some(total * 60.0 + part.parse::<f64>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: &str, attempt: u32) -> Vec<u8> {
        let run = json!({"attempt": attempt, "resumed_from": 0});
        let content = json!([{"type": "text", "text": run.to_string()}]);
        let task = json!({
            "taskId": "a",
            "status": status,
            "createdAt": "2026-12-31T23:59:59.750Z",
            "lastUpdatedAt": "2027-01-01T00:00:00.250Z",
            "result": {"content": content, "structuredContent": run},
        });
        json!({"jsonrpc": "2.0", "id": 7, "result": task}).to_string().into_bytes()
    }

    #[test]
    fn times_a_task_across_midnight() {
        assert_eq!(completed(&reply("completed", 1), 7, "a").unwrap().as_millis(), 500);
    }

    #[test]
    fn rejects_an_unfinished_a_retried_and_another_task() {
        assert!(completed(&reply("working", 1), 7, "a").is_err());
        assert!(completed(&reply("completed", 2), 7, "a").is_err());
        assert!(completed(&reply("completed", 1), 7, "b").is_err());
    }
}
