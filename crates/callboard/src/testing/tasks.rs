//! The test client's control of tasks, of time, and of its server's life.

use std::time::{Duration, Instant};

use callboard_protocol::{RpcError, ToolResult};
use serde_json::{Value, json};

use super::link::GIVE_UP_AFTER;
use super::{TestClient, expect, parse, started};
use crate::server::Server;

/// These need a 2026-07-28 client.
impl TestClient {
    /// Calls a task tool, and gives the task's id without waiting for its end.
    #[track_caller]
    pub fn start(&mut self, tool: &str, arguments: Value) -> String {
        let params = json!({ "name": tool, "arguments": arguments });
        let result = expect(self.with_tasks("tools/call", params));
        match result["taskId"].as_str() {
            Some(id) => id.into(),
            None => panic!("{tool} gave no task: {result}"),
        }
    }

    /// A task as `tasks/get` shows it now, with its `status` and `statusMessage`.
    #[track_caller]
    pub fn task(&mut self, id: &str) -> Value {
        expect(self.with_tasks("tasks/get", json!({ "taskId": id })))
    }

    /// Answers the questions that a task has open now.
    #[track_caller]
    pub fn answer_task(&mut self, id: &str) {
        let task = self.task(id);
        let questions = task["inputRequests"].as_object().into_iter().flatten();
        let answers: Value = questions.map(|(key, it)| (key.clone(), self.answer(it))).collect();
        if answers.as_object().is_some_and(|it| !it.is_empty()) {
            expect(
                self.with_tasks("tasks/update", json!({ "taskId": id, "inputResponses": answers })),
            );
        }
    }

    /// Cancels a task.
    #[track_caller]
    pub fn cancel_task(&mut self, id: &str) {
        expect(self.with_tasks("tasks/cancel", json!({ "taskId": id })));
    }

    /// Answers a task's questions until it ends, and gives its result, or its error if it has failed or
    /// been cancelled. It skips no time.
    #[track_caller]
    pub fn finish(&mut self, id: &str) -> Result<ToolResult, RpcError> {
        let began = Instant::now();
        loop {
            let mut task = self.task(id);
            match task["status"].as_str().unwrap_or_default() {
                "completed" => return Ok(parse(task["result"].take())),
                "failed" => return Err(parse(task["error"].take())),
                "cancelled" => {
                    return Err(RpcError::new(RpcError::INTERRUPTED, "The task was cancelled"));
                }
                _ if began.elapsed() > GIVE_UP_AFTER => panic!("the task has not ended: {task}"),
                "input_required" => self.answer_task(id),
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// Lets so much time pass for tasks, at once. Each does all that it would have done in that time.
    /// With no time, it only waits until every task has ended or is waiting.
    ///
    /// It moves sleeps, delays between tries and the timeouts of tasks, but not tokio's own timers.
    /// A task that is still running after 5 s is not waited for.
    #[track_caller]
    pub fn skip(&mut self, time: Duration) {
        self.link.skip(time);
    }

    /// Kills the server wherever it is, as `kill -9` would, and starts `server` on the same store.
    /// That may be a new release, with other steps.
    ///
    /// # Panics
    /// If the server does not start.
    #[track_caller]
    pub fn restart(&mut self, server: Server) {
        started(self.link.restart(server));
        self.initialized = None;
    }

    #[track_caller]
    fn with_tasks(&mut self, method: &str, params: Value) -> Result<Value, RpcError> {
        assert!(self.revision.is_modern(), "only a 2026-07-28 test client starts tasks");
        let plain = self.capabilities.clone();
        self.capabilities["extensions"][callboard_protocol::tasks::EXTENSION] = json!({});
        let result = self.request(method, params);
        self.capabilities = plain;
        result
    }
}
