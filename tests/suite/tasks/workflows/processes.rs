//! Workflows on threads, in workers, and across the processes that share a store.

use callboard::prelude::*;
use rustix::process::Signal;

use crate::support::metrics::Scrape;
use crate::support::{FOREVER_MS, wait_until};
use crate::tasks::client::accept;
use crate::tasks::site::Site;

pub(super) fn lines(site: &Site) -> Vec<String> {
    let log = std::fs::read_to_string(site.folder().join("log")).unwrap_or_default();
    log.lines().map(Into::into).collect()
}

#[test]
fn a_blocking_or_isolated_tool_sleeps_asks_and_is_undone_without_its_thread() {
    for tool in ["trip_blocking", "trip_isolated"] {
        let site = Site::new();
        let mut server = site.workbench();
        let asking = server.start(tool, json!({ "log": "log", "ms": 700, "asks": true }));
        let sleeping = server.start(tool, json!({ "log": "log", "ms": FOREVER_MS, "asks": false }));
        let key = server.questions(&asking, 1).remove(0);
        wait_until("both to wait", || server.process.metrics().tasks(tool, "waiting") == 2);
        let busy =
            || server.process.metrics().value("callboard_pool_threads", &[("state", "busy")]);
        wait_until("their threads to be free", || busy() == 0.0);
        server.process.kill();

        let server = site.workbench();
        server.update(&asking, json!({ key: accept(json!({ "ok": true })) }));
        assert_eq!(server.outcome(&asking)["result"]["content"][0]["text"], "done");
        server.cancel(&sleeping);
        wait_until("the clean-up", || lines(&site).len() == 4);
        assert_eq!(lines(&site), ["book", "book", "pay", "released Some(7)"]);
    }
}

#[test]
fn a_step_that_finishes_during_a_shutdown_is_kept() {
    let site = Site::new();
    let mut server = site.workbench();
    let id = server.start("flow", json!({ "steps": 20, "step_ms": 50, "log": "log" }));
    wait_until("some steps", || lines(&site).len() >= 3);
    server.process.signal(Signal::TERM);
    server.process.wait_for_exit();
    assert_eq!(site.workbench().outcome(&id)["result"]["structuredContent"], json!({ "sum": 190 }));
    assert_eq!(lines(&site), (0..20).map(|it| it.to_string()).collect::<Vec<_>>());
}

#[test]
fn calls_that_race_on_two_processes_make_one_task_for_each_key() {
    let site = Site::new();
    let servers = [site.workbench(), site.workbench()];
    for key in 0..10 {
        let ids = std::thread::scope(|scope| {
            let arguments = json!({ "key": key.to_string(), "ms": 0 });
            let racers = [0, 1, 0, 1].map(|which| (&*servers[which], arguments.clone()));
            racers
                .map(|(server, it)| scope.spawn(|| server.start("once", it)))
                .map(|it| it.join().unwrap())
        });
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    }
    let count =
        site.database().query_row("SELECT count(*) FROM callboard_tasks", [], |row| row.get(0));
    assert_eq!(count, Ok(10));
}

#[test]
fn a_task_that_is_cancelled_through_a_new_release_is_undone_by_that_release() {
    let site = Site::new();
    let old = site.workbench();
    let id = old.start("trip_blocking", json!({ "log": "log", "ms": FOREVER_MS, "asks": false }));
    wait_until("it to wait", || old.process.metrics().tasks("trip_blocking", "waiting") == 1);
    old.shut_down();
    let mut release = crate::support::process::workbench(&[]);
    release.env("RELEASE", "2");
    let new = site.serve(release);
    new.cancel(&id);
    wait_until("the clean-up", || lines(&site) == ["book", "released Some(7)"]);
}
