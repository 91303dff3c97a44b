//! No child outlives a server that is killed.

use callboard::Revision;
use callboard::prelude::*;
use rustix::process::Signal;

use super::rig::*;
use super::system::{living, signal, tree_under, wait_for_end_of_group, worker_of};
use crate::support::FOREVER_MS;
use crate::support::messages::*;

#[test]
fn children_end_after_a_kill_even_if_they_ignore_sigterm() {
    let stubborn = json!({ "stubborn": true, "ms": FOREVER_MS });
    for (tool, arguments) in [("spawn_tree", json!({})), ("leave_tree", stubborn)] {
        let mut server = on_http(&[]);
        let _call = server.client(Revision::MODERN).begin(call(1, tool, arguments));
        let group = tree_under(server.pid());
        server.process.kill();
        wait_for_end_of_group(group);
    }
}

#[test]
fn a_workers_children_end_when_it_is_killed_along_with_its_server() {
    let mut server = on_http(&[]);
    let _call = server.client(Revision::MODERN).begin(call(1, "isolated_spin", json!({})));
    let worker = worker_of(server.pid(), "isolated_spin");
    let group = tree_under(worker);
    server.signal(Signal::STOP);
    signal(Signal::KILL, worker);
    server.process.kill();
    wait_for_end_of_group(group);
}

#[test]
fn one_servers_death_ends_nothing_of_anothers() {
    let [mut killed, other] = [(); 2].map(|()| on_http(&[]));
    let _calls = [&killed, &other]
        .map(|it| it.client(Revision::MODERN).begin(call(1, "spawn_tree", json!({}))));
    let [doomed, spared] = [&killed, &other].map(|server| tree_under(server.pid()));
    killed.process.kill();
    wait_for_end_of_group(doomed);
    assert_eq!(living(|entry| entry.group == spared).len(), 2);
}
