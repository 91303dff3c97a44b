//! An HTTP client that has tasks: the extension of 2026-07-28, or the core tasks of 2025-11-25.

use std::net::SocketAddr;
use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use crate::support::http::Response;
use crate::support::messages::{assert_error, call, request, with_tasks};
use crate::support::served::HttpClient;
use crate::support::{assert_has, wait_for};

/// It has the form of an id.
pub(super) const NO_SUCH_TASK: &str = "0123456789abcdef0123456789abcdef";

pub(super) struct TaskClient {
    pub(super) http: HttpClient,
    pub(super) address: SocketAddr,
    is_modern: bool,
}

impl TaskClient {
    #[track_caller]
    pub(super) fn connect(address: SocketAddr, era: Revision) -> Self {
        Self { http: HttpClient::connect(address, era), address, is_modern: era.is_modern() }
    }

    #[track_caller]
    pub(super) fn post(&self, message: Value) -> Response {
        self.http.post(if self.is_modern { with_tasks(message) } else { message })
    }

    /// The response, whatever its HTTP status.
    #[track_caller]
    pub(super) fn ask(&self, method: &str, params: Value) -> Value {
        self.post(request(1, method, params)).answer()
    }

    #[track_caller]
    pub(super) fn about(&self, method: &str, id: &str) -> Value {
        self.ask(method, json!({ "taskId": id }))
    }

    /// The response to a call that asks for a task.
    #[track_caller]
    pub(super) fn submit(&self, tool: &str, arguments: Value) -> Value {
        let mut call = call(1, tool, arguments);
        if !self.is_modern {
            call["params"]["task"] = json!({});
        }
        self.post(call).answer()
    }

    /// Gives the new task's id.
    #[track_caller]
    pub(super) fn start(&self, tool: &str, arguments: Value) -> String {
        id_in(&self.submit(tool, arguments))
    }

    #[track_caller]
    pub(super) fn get(&self, id: &str) -> Value {
        let mut response = self.about("tasks/get", id);
        assert_eq!(response["result"]["taskId"], id, "{response}");
        response["result"].take()
    }

    #[track_caller]
    pub(super) fn cancel(&self, id: &str) {
        let response = self.about("tasks/cancel", id);
        assert!(response["result"].is_object(), "{response}");
    }

    #[track_caller]
    pub(super) fn update(&self, id: &str, answers: Value) {
        let response = self.ask("tasks/update", json!({ "taskId": id, "inputResponses": answers }));
        assert_has(&response, json!({ "result": { "resultType": "complete", "taskId": null } }));
    }

    /// Polls until the task is as wanted, and fails if it ends first.
    #[track_caller]
    pub(super) fn until(&self, id: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for("a task to change", || {
            let task = self.get(id);
            if is_wanted(&task) {
                return Some(task);
            }
            assert!(!is_over(&task), "the task ended as {task:#}");
            // Some of these waits last for a lease, and each poll costs a connection.
            std::thread::sleep(Duration::from_millis(25));
            None
        })
    }

    #[track_caller]
    pub(super) fn until_status(&self, id: &str, status: &str) -> Value {
        self.until(id, |task| task["status"] == status)
    }

    /// Waits for the task's end, and gives an object with its `result` or its `error`.
    #[track_caller]
    pub(super) fn outcome(&self, id: &str) -> Value {
        if self.is_modern { self.until(id, is_over) } else { self.about("tasks/result", id) }
    }

    /// Waits for so many open questions, and gives their keys in the order of asking.
    #[track_caller]
    pub(super) fn questions(&self, id: &str, count: usize) -> Vec<String> {
        let keys = |task: &Value| -> Vec<_> {
            task["inputRequests"].as_object().iter().flat_map(|it| it.keys().cloned()).collect()
        };
        keys(&self.until(id, |task| keys(task).len() == count))
    }

    /// A stream that follows these tasks, and those of them that it acknowledged.
    #[track_caller]
    pub(super) fn listen(&self, ids: &[&str]) -> (Response, Value) {
        let mut stream = self.post(listen(ids)).expect(200);
        let acknowledged = stream.message()["params"]["notifications"]["taskIds"].take();
        (stream, acknowledged)
    }
}

pub(super) fn listen(ids: &[&str]) -> Value {
    request("listen", "subscriptions/listen", json!({ "notifications": { "taskIds": ids } }))
}

/// The id in a response that gives a new task, in either era.
#[track_caller]
pub(super) fn id_in(response: &Value) -> String {
    let result = &response["result"];
    let id = result["taskId"].as_str().or(result["task"]["taskId"].as_str());
    id.unwrap_or_else(|| panic!("{response} has no task")).into()
}

pub(super) fn is_over(task: &Value) -> bool {
    matches!(task["status"].as_str(), Some("completed" | "failed" | "cancelled"))
}

pub(super) fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}

/// Asserts that a new task was refused, for this reason and in these words.
#[track_caller]
pub(super) fn assert_turned_away(response: &Value, reason: &str, phrase: &str) {
    assert_error(response, RpcError::OVERLOADED, &[phrase, "Nothing was run"]);
    assert_eq!(response["error"]["data"]["reason"], reason);
}
