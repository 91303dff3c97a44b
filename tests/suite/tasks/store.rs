//! The store's file, and a server whose store is in trouble.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::client::{NO_SUCH_TASK, assert_turned_away};
use super::lab::{Lab, server};
use super::site::{Member, Site, brief, silent};
use crate::support::memory::Journal;
use crate::support::messages::{assert_error, echo, text_of};
use crate::support::metrics::Scrape;
use crate::support::process::{Process, workbench};
use crate::support::{assert_mentions, wait_until};

#[track_caller]
fn assert_ordinary_tools_work(server: &Member) {
    assert_eq!(text_of(&server.http.ask(echo(1, "still here"))), "still here");
}

#[test]
fn the_default_store_is_made_by_the_first_task_for_its_user_alone() {
    let site = Site::new();
    let server = site.workbench();
    assert_ordinary_tools_work(&server);
    assert_error(&server.about("tasks/cancel", NO_SUCH_TASK), RpcError::INVALID_PARAMS, &[]);
    server.shut_down();
    assert_eq!(fs::read_dir(site.folder()).unwrap().count(), 0);

    let server = site.workbench();
    server.start("job_once", silent());
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    let store = site.store();
    assert_eq!((mode(&store), mode(store.parent().unwrap())), (0o600, 0o700));
    for entry in fs::read_dir(store.parent().unwrap()).unwrap() {
        assert_eq!(mode(&entry.unwrap().path()), 0o600);
    }
}

#[test]
fn the_flag_chooses_another_file_or_none() {
    for (url, is_kept) in [("sqlite://~/a b/tasks", true), ("memory", false)] {
        let site = Site::new();
        let first = site.serve(workbench(&["--store", url]));
        let id = first.start("job_once", brief());
        first.shut_down();
        let found = site.serve(workbench(&["--store", url])).about("tasks/get", &id);
        assert_eq!(found["result"]["status"] == "completed", is_kept, "{found}");
        assert_eq!(site.folder().join("a b/tasks").exists(), is_kept);
        assert!(!site.store().exists());
    }
    let mut refused = Process::spawn(workbench(&["--store", "redis://user:hunter2@localhost"]));
    assert!(!refused.wait_for_exit().success());
    assert!(refused.log().contains("--store") && !refused.log().contains("hunter2"));
}

#[test]
fn expired_tasks_leave_the_file_with_their_input_and_checkpoints() {
    let site = Site::new();
    let server = site.serve(workbench(&["--task-ttl", "10ms"]));
    let running = server.start("job_once", silent());
    server.start("job", brief());
    let database = site.database();
    let count = "SELECT (SELECT count(*) FROM callboard_tasks), count(*) FROM callboard_task_parts";
    wait_until("the purge", || database.query_row(count, [], |row| row.try_into()) == Ok((1, 0)));
    assert_eq!(server.get(&running)["status"], "working");
}

#[test]
fn a_locked_store_refuses_new_tasks_and_loses_nothing() {
    let site = Site::new();
    let server = site.workbench();
    let finished = server.start("job", brief());
    let result = server.outcome(&finished);
    let running = server.start("job_once", json!({ "steps": 1, "step_ms": 1000 }));
    let lock = site.lock();
    assert_turned_away(&server.submit("job", brief()), "store_busy", "locked");
    assert_ordinary_tools_work(&server);
    assert_eq!(server.get(&finished), result);

    // Its result is not reported until it is committed, so this is what the file says too.
    server.process.wait_for_calls("job_once", "ok", 1);
    let stage = "SELECT stage = 'finished' FROM callboard_tasks WHERE id = ?1";
    let is_stored: bool = lock.query_row(stage, [&running], |row| row.get(0)).unwrap();
    assert_eq!(server.get(&running)["status"], if is_stored { "completed" } else { "working" });
    drop(lock);
    server.until_status(&running, "completed");
    server.until_status(&server.start("job", brief()), "completed");
    assert_eq!(site.all_starts().len(), 3);
}

#[test]
fn a_checkpoint_that_waits_for_the_store_is_not_a_stall() {
    #[tool(resumable, stall_timeout = "3s")]
    async fn saves(context: Context, journal: State<Journal>) -> Result<(), ToolError> {
        while journal.events().is_empty() {
            context.checkpoint(&1).await?;
            // Leaves the lock free for the test to take.
            callboard::tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
    let site = Site::new();
    let server = server().store(format!("sqlite://{}", site.store().display())).tool(saves);
    let (lab, client) = Lab::with_client(server, Revision::MODERN);
    let id = client.start("saves", json!({}));
    let lock = site.lock();
    std::thread::sleep(Duration::from_secs(4));
    lab.journal.note("enough");
    drop(lock);
    client.until_status(&id, "completed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_store_refuses_new_tasks_and_loses_nothing() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let site = Site::new();
    let server = site.workbench();
    let finished = server.start("job", brief());
    let result = server.outcome(&finished);
    let running = server.start("job", json!({ "steps": 10, "step_ms": 100 }));
    site.wait_for_start(&running, 1);
    let usual = getrlimit(Resource::Fsize);
    let limit = |limit| prlimit(Some(server.process.id()), Resource::Fsize, limit).unwrap();
    limit(Rlimit { current: Some(0), ..usual });
    assert_turned_away(&server.submit("job", brief()), "store_failed", "full");
    server.process.wait_for_log("the store is unavailable");
    assert_ordinary_tools_work(&server);
    assert_eq!(server.get(&finished), result);

    limit(usual);
    assert_eq!(server.outcome(&running)["result"]["structuredContent"]["attempt"], 1);
    server.until_status(&server.start("job", brief()), "completed");
    assert_eq!(site.all_starts().len(), 3);
}

#[test]
fn an_unwritable_store_refuses_new_tasks_until_it_can_be_written() {
    let site = Site::new();
    // Permissions would not stop root, but a file in the folder's place stops anyone.
    let folder = site.store().parent().unwrap().to_owned();
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    fs::write(&folder, "").unwrap();
    let server = site.workbench();
    let refused = server.submit("job", brief());
    assert_turned_away(&refused, "store_failed", "unwritable");
    assert!(!refused.to_string().contains("sqlite3"), "the client is not told the path");
    server.process.wait_for_log("workbench.sqlite3 cannot be created");
    assert_ordinary_tools_work(&server);

    fs::remove_file(&folder).unwrap();
    server.until_status(&server.start("job", brief()), "completed");
    assert_eq!(site.all_starts().len(), 1);
}

#[test]
fn a_newer_or_damaged_file_is_refused_in_clear_words_and_left_untouched() {
    fn overwrite(site: &Site, from: usize) {
        let mut bytes = fs::read(site.store()).unwrap();
        bytes[from..].fill(0xab);
        fs::write(site.store(), bytes).unwrap();
    }
    type Spoil = fn(&Site);
    let cases: [(&str, Spoil); 3] = [
        ("newer", |site| site.database().pragma_update(None, "user_version", 999).unwrap()),
        ("damaged", |site| overwrite(site, 0)),
        ("damaged", |site| overwrite(site, 8192)),
    ];
    for (phrase, spoil) in cases {
        let site = Site::new();
        let first = site.workbench();
        first.start("job_once", brief());
        first.shut_down();
        // A hurried exit may have left the last writes in the log beside the file.
        site.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        spoil(&site);
        let (before, path) = (fs::read(site.store()).unwrap(), site.store().display().to_string());

        let by_default = site.workbench();
        assert_turned_away(&by_default.submit("job", brief()), "store_failed", "its log");
        assert_mentions(&by_default.process.wait_for_log(&path), &[phrase]);
        assert_ordinary_tools_work(&by_default);
        by_default.shut_down();

        let mut by_name = Process::spawn(workbench(&["--store", &format!("sqlite://{path}")]));
        assert_eq!(by_name.wait_for_exit().code(), Some(1));
        assert_mentions(&by_name.log(), &[phrase, &path]);
        assert!(fs::read(site.store()).unwrap() == before, "a {phrase} file was changed");
    }
}
