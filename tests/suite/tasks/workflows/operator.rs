//! `/api/tasks`, and the token that guards it.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;

use callboard::prelude::*;

use super::processes::lines;
use crate::support::http::{Request, Response};
use crate::support::{FOREVER_MS, assert_has, assert_mentions, column, wait_for, wait_until};
use crate::tasks::client::NO_SUCH_TASK;
use crate::tasks::site::{Member, Site, silent};

struct Operator(SocketAddr, String);

impl Operator {
    fn of(server: &Member) -> Self {
        Self(server.process.admin_address(), server.process.wait_for_log("/#token="))
    }

    fn send(&self, method: &str, path: &str) -> Response {
        Request::new(method, &format!("/api/tasks{path}")).bearer(&self.1).body("").send(self.0)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.send("GET", path).expect(200).json()
    }

    #[track_caller]
    fn retry(&self, id: &str) -> String {
        self.send("POST", &format!("/{id}/retry")).expect(200).json()["id"].as_str().unwrap().into()
    }
}

#[test]
fn a_token_is_made_for_this_user_alone_and_nothing_of_a_task_is_shown_without_it() {
    let site = Site::new();
    let server = site.workbench();
    let (operator, id) = (Operator::of(&server), server.start("job", silent()));
    let file = site.store().with_file_name(format!("admin-127.0.0.1-{}.token", operator.0.port()));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), operator.1);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let stranger = Operator(operator.0, NO_SUCH_TASK.into());
    for (method, path) in
        [("GET", String::new()), ("GET", format!("/{id}")), ("POST", format!("/{id}/cancel"))]
    {
        stranger.send(method, &path).expect(401);
        Request::new(method, &format!("/api/tasks{path}")).body("").send(operator.0).expect(401);
    }
    assert_eq!(server.get(&id)["status"], "working");
    server.shut_down();
    assert!(!file.exists());
}

#[test]
fn a_failed_task_shows_its_true_cause_and_is_retried_from_its_failed_step() {
    let site = Site::new();
    let (server, other) = (site.workbench(), site.workbench());
    let (operator, id) =
        (Operator::of(&other), server.start("flaky", json!({ "failures": 4, "log": "log" })));
    let told = server.outcome(&id);
    assert!(told["status"] == "failed" && !told.to_string().contains("hunter2"), "{told}");

    let shown = operator.get(&format!("/{id}"));
    let steps = json!([
        { "name": "first", "status": "completed", "tries": 1 },
        { "name": "second", "status": "failed", "tries": 3 },
    ]);
    let attempts = json!([{ "outcome": "failed" }]);
    assert_has(
        &shown,
        json!({ "tool": "flaky", "arguments": { "failures": 4 }, "steps": steps, "attempts": attempts }),
    );
    assert_eq!(shown["cause"], r#"the step "second" failed: hunter2"#);

    let retry = operator.retry(&id);
    assert_eq!(operator.retry(&id), retry);
    assert_eq!(server.outcome(&retry)["result"]["content"][0]["text"], "done");
    assert_eq!(lines(&site), [vec!["first"], vec!["second"; 5]].concat());
    assert_eq!(server.get(&id), told);
    assert_eq!(operator.get(&format!("/{retry}"))["follows"], id);
    assert_mentions(
        &operator.send("POST", &format!("/{retry}/retry")).expect(409).text(),
        &["has failed"],
    );
    operator.send("POST", &format!("/{retry}/cancel")).expect(409);
    operator.send("GET", &format!("/{NO_SUCH_TASK}")).expect(404);
}

#[test]
fn a_retry_does_again_what_has_been_undone() {
    let site = Site::new();
    let server = site.workbench();
    let operator = Operator::of(&server);
    let id = server.start("trip_blocking", json!({ "log": "log", "ms": 0, "asks": true }));
    server.questions(&id, 1);
    let asked = operator.get(&format!("/{id}"))["waitingFor"]["questions"].to_string();
    assert_mentions(&asked, &["Pay?"]);
    operator.send("POST", &format!("/{id}/cancel")).expect(200);

    let clean_up = wait_for("a clean-up", || {
        operator.get(&format!("/{id}"))["cleanUp"].as_str().map(String::from)
    });
    wait_until("its end", || operator.get(&format!("/{clean_up}"))["status"] == "completed");
    assert!(server.about("tasks/get", &clean_up)["error"].is_object());
    server.questions(&operator.retry(&id), 1);
    assert_eq!(lines(&site), ["book", "released Some(7)", "book"]);
}

#[test]
fn a_list_is_filtered_and_paged_newest_first_and_a_history_has_each_attempt() {
    let site = Site::new();
    let server = site.workbench();
    let start = |tool, arguments| {
        std::thread::sleep(std::time::Duration::from_millis(2));
        server.start(tool, arguments)
    };
    let naps = [0, FOREVER_MS, 0].map(|ms| start("nap", json!({ "ms": ms })));
    let (job, asking) = (start("job", silent()), start("approve", json!({ "step_ms": 0 })));
    server.questions(&asking, 1);
    for id in [&naps[0], &naps[2]] {
        server.outcome(id);
    }
    server.shut_down();

    let server = site.workbench();
    let operator = Operator::of(&server);
    server.questions(&asking, 1);
    let ids = |query: &str| json!(column(&operator.get(query)["tasks"], "id"));
    assert_eq!(ids("?status=&tool="), json!([asking, job, naps[2], naps[1], naps[0]]));
    assert_eq!(ids("?status=working"), json!([job, naps[1]]));
    assert_eq!(ids("?status=input_required"), json!([asking]));
    assert_eq!(ids("?tool=nap&status=completed"), json!([naps[2], naps[0]]));
    let cursor = operator.get("?limit=3")["nextCursor"].take();
    assert_eq!(ids(&format!("?cursor={}", cursor.as_str().unwrap())), json!([naps[1], naps[0]]));
    for mistake in ["?status=done", "?cursor=1", "?limit=many", "?tool=%00"] {
        operator.send("GET", mistake).expect(400);
    }

    site.wait_for_start(&job, 2);
    assert_has(
        &operator.get(&format!("/{job}"))["attempts"],
        json!([{ "outcome": "handed_over" }, { "endedAt": null }]),
    );
    let sleeping = operator.get(&format!("/{}", naps[1]));
    assert_has(
        &sleeping,
        json!({ "stage": "waiting", "steps": [{ "kind": "sleep", "status": "waiting" }] }),
    );
    assert!(sleeping["waitingFor"]["until"].is_string());
}
