//! A new release takes over its predecessor's tasks, and a task that kills its server is told apart.

use std::net::TcpListener;
use std::process::Command;

use callboard::RpcError;
use callboard::prelude::*;

use super::site::{Site, brief, endless, silent};
use crate::support::messages::assert_error;
use crate::support::process::{ANY_PORT, Process, workbench};
use crate::support::wait_until;

fn release(build: &str, flags: &[&str]) -> Command {
    let mut command = workbench(flags);
    command.env("BUILD_ID", build);
    command
}

/// Long enough for a process to have taken a stranded task, were it going to.
fn let_it_look(site: &Site) {
    let is_long_due = "SELECT min(due) + 3000 < unixepoch('subsec') * 1000 FROM callboard_tasks";
    let database = site.database();
    wait_until("several looks", || database.query_row(is_long_due, [], |row| row.get(0)).unwrap());
}

#[test]
fn the_process_that_a_tasks_client_asks_takes_over_that_task_and_no_other() {
    let site = Site::new();
    let mut old = site.serve(release("1", &[]));
    let [asked, unasked] = [(); 2].map(|()| old.start("job", endless()));
    let step = old.step_reached(&asked);
    old.process.kill();

    let new = site.serve(release("2", &[]));
    // Once is enough, even before the old lease has run out.
    new.get(&asked);
    let start = site.wait_for_start(&asked, 2);
    assert!(new.ran(&start) && start["run"]["resumed_from"].as_u64() >= Some(step));
    let_it_look(&site);
    assert_eq!(site.starts(&unasked).len(), 1);
    assert!(new.process.log().contains("waits for its own deployment"));
}

#[test]
fn a_release_at_the_same_address_takes_over_unasked() {
    let site = Site::new();
    // Loopback has room for an address that no other test's port can clash with.
    let host = if cfg!(target_os = "linux") { "127.0.13.7:0" } else { ANY_PORT };
    let address = TcpListener::bind(host).unwrap().local_addr().unwrap().to_string();
    let at_home = |build| {
        let process =
            Process::spawn(site.adopt(release(build, &["--http", &address, "--admin", "off"])));
        let client =
            super::client::TaskClient::connect(process.http_address(), callboard::Revision::MODERN);
        (process, client)
    };
    let (mut old, client) = at_home("1");
    let id = client.start("job", endless());
    site.wait_for_start(&id, 1);
    old.signal(rustix::process::Signal::TERM);
    old.wait_for_exit();

    let _elsewhere = site.serve(release("other data", &[]));
    let_it_look(&site);
    assert_eq!(site.starts(&id).len(), 1);
    let (new, _) = at_home("2");
    assert_eq!(site.wait_for_start(&id, 2)["process"], new.id().as_raw_pid());
}

#[test]
fn asking_takes_no_task_from_a_deployment_that_is_alive_or_named() {
    for (flags, is_stopped) in [
        (&["--max-tasks", "1"][..], false),
        (&["--max-tasks", "1", "--deployment", "blue", "--drain-timeout", "0s"], true),
    ] {
        let site = Site::new();
        let maker = site.serve(release("1", flags));
        maker.start("job_once", silent());
        let id = maker.start("job", brief());
        let _alive = if is_stopped {
            maker.shut_down();
            None
        } else {
            Some(maker)
        };
        let stranger = site.serve(release("2", &[]));
        stranger.get(&id);
        let_it_look(&site);
        assert_eq!((site.starts(&id).len(), &stranger.get(&id)["status"]), (0, &json!("working")));
    }
}

/// Restarts the server until the poison has failed and the others have finished, and counts its deaths.
fn outlast_poison(after_ms: u64, [steps, step_ms]: [u64; 2]) -> usize {
    let site = Site::new();
    // Queued behind another, so that the first server lives to acknowledge them.
    let first = site.serve(workbench(&["--max-tasks", "1", "--drain-timeout", "0s"]));
    first.start("job_once", silent());
    let poison = first.start("job_poison", json!({ "after_ms": after_ms }));
    let innocent =
        [(); 5].map(|()| first.start("job", json!({ "steps": steps, "step_ms": step_ms })));
    first.shut_down();

    let (database, mut deaths) = (site.database(), 0);
    let are_over = "SELECT min(stage = 'finished') FROM callboard_tasks";
    let are_over = || database.query_row(are_over, [], |row| row.get::<_, bool>(0)).unwrap();
    while !are_over() {
        let mut server =
            Process::spawn(site.adopt(workbench(&["--http", ANY_PORT, "--admin", "off"])));
        wait_until("a death or the end", || server.has_exited() || are_over());
        deaths += usize::from(server.has_exited());
        // Spares the wait for its lease.
        database.execute("DELETE FROM callboard_members", []).unwrap();
    }
    let last = site.workbench();
    assert_error(&last.outcome(&poison), RpcError::INTERRUPTED, &["3 attempts"]);
    innocent.iter().for_each(|id| drop(last.until_status(id, "completed")));
    deaths
}

#[test]
fn the_tasks_beside_a_poison_task_finish_and_it_alone_fails() {
    assert_eq!(outlast_poison(200, [40, 100]), 3);
}

#[test]
fn a_poison_task_that_outlasts_its_trial_gets_no_other_blamed() {
    assert!((3..=5).contains(&outlast_poison(3500, [1, 4000])));
}
