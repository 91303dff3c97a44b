//! Killing a server at random points under load. `SEED` chooses other points.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::client::{id_in, is_over};
use super::site::Site;
use crate::support::messages::{assert_error, call, request, with_tasks};
use crate::support::process::workbench;
use crate::support::stdio::StdioServer;
use crate::support::wait_until;

const KILLS: usize = 50;
/// The requests that are kept in flight.
const WINDOW: usize = 6;
/// The id of a `tasks/get` that was sent before its task was seen to end.
const EARLY_LOOK: &str = "early look";

/// A linear congruential generator, with Knuth's constants.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// All that the servers have told their client.
#[derive(Default)]
struct Ledger {
    /// The id and the tool of each acknowledged task.
    tasks: Vec<(String, String)>,
    /// Each task as it was first seen to have ended.
    endings: BTreeMap<String, Value>,
    /// The tasks that the client asked to cancel.
    cancelled: Vec<String>,
}

impl Ledger {
    /// A request's id says what it is: a method, or a task's tool.
    fn next_request(&mut self, dice: &mut Dice) -> Value {
        // Half of the looks are at the newest tasks, whose ends are just being written.
        let among = if dice.below(2) == 0 { WINDOW } else { self.tasks.len().max(1) };
        let known = self.tasks.iter().rev().nth(dice.below(among)).map(|(id, _)| id.clone());
        with_tasks(match (dice.below(20), known) {
            (0, Some(id)) => {
                self.cancelled.push(id.clone());
                about("tasks/cancel", &id)
            }
            (1..12, Some(id)) if !self.endings.contains_key(&id) => {
                request(EARLY_LOOK, "tasks/get", json!({ "taskId": id }))
            }
            (1..12, Some(id)) => about("tasks/get", &id),
            _ => {
                let tool = ["job", "job_once"][dice.below(2)];
                call(tool, tool, json!({ "steps": dice.below(5), "step_ms": dice.below(8) }))
            }
        })
    }

    fn note(&mut self, response: &Value) {
        let task = &response["result"];
        assert!(task.is_object(), "a request failed, or a task was lost: {response}");
        match response["id"].as_str().unwrap() {
            "tasks/cancel" => {}
            // It may have been read before a look that was answered first.
            EARLY_LOOK if !is_over(task) => {}
            EARLY_LOOK | "tasks/get" => match self.endings.get(&id_in(response)) {
                Some(ending) => assert_eq!(task, ending, "a final status changed"),
                None if is_over(task) => drop(self.endings.insert(id_in(response), task.clone())),
                None => {}
            },
            tool => self.tasks.push((id_in(response), tool.into())),
        }
    }
}

fn about(method: &str, id: &str) -> Value {
    with_tasks(request(method, method, json!({ "taskId": id })))
}

#[test]
fn fifty_kills_lose_nothing_repeat_nothing_and_change_no_final_status() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    let (site, mut dice, mut ledger) = (Site::new(), Dice(seed), Ledger::default());
    // Few places, so that kills also find tasks in the queue and on their way out of it.
    let start =
        || StdioServer::connect(site.adopt(workbench(&["--max-tasks", "6"])), Revision::MODERN);
    for _ in 0..KILLS {
        let mut server = start();
        (0..WINDOW).for_each(|_| server.send(ledger.next_request(&mut dice)));
        for _ in 0..dice.below(60) {
            ledger.note(&server.receive());
            server.send(ledger.next_request(&mut dice));
        }
        std::thread::sleep(Duration::from_micros(dice.below(5000) as u64));
        server.kill().iter().for_each(|response| ledger.note(response));
    }
    let seen_between_kills = ledger.endings.len();

    let mut server = start();
    for (id, _) in ledger.tasks.clone() {
        wait_until("every task to end", || {
            ledger.note(&server.ask(about("tasks/get", &id)));
            ledger.endings.contains_key(&id)
        });
    }
    let mut runs = HashMap::<String, Vec<Value>>::new();
    for start in site.all_starts() {
        runs.entry(start["task"].as_str().unwrap().into()).or_default().push(start["run"].clone());
    }
    let (mut interrupted, mut resumed) = (0, 0);
    for (id, tool) in &ledger.tasks {
        let (ending, runs) = (&ledger.endings[id], runs.remove(id).unwrap_or_default());
        assert!(tool == "job" || runs.len() <= 1, "{tool} started {runs:?}");
        assert!(runs.iter().all(|run| run["attempt"].as_u64() <= Some(3)), "{runs:?}");
        assert!(runs.is_sorted_by_key(|run| run["resumed_from"].as_u64()), "{runs:?}");
        match ending["status"].as_str().unwrap() {
            "completed" => assert_eq!(Some(&ending["result"]["structuredContent"]), runs.last()),
            "cancelled" => assert!(ledger.cancelled.contains(id), "{ending}"),
            _ => {
                let why = if tool == "job" { "each of its 3 attempts" } else { "not run again" };
                assert_error(ending, RpcError::INTERRUPTED, &[why]);
                interrupted += 1;
            }
        }
        resumed += usize::from(runs.len() > 1);
    }
    let all = ledger.tasks.len();
    println!(
        "{all} tasks: {seen_between_kills} seen to end between kills, {interrupted} interrupted, {resumed} resumed"
    );
    assert!(seen_between_kills > 0 && interrupted > 0 && resumed > 0, "the kills hit nothing");
}
