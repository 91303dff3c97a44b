//! Killing a server at random points under workflows. `SEED` chooses other points.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::prelude::{Value, json};

use super::processes::lines;
use crate::support::messages::{call, request, with_tasks};
use crate::support::process::workbench;
use crate::support::stdio::StdioServer;
use crate::support::wait_until;
use crate::tasks::client::{accept, id_in, is_over};
use crate::tasks::kills::Dice;
use crate::tasks::site::Site;

const KILLS: usize = 50;
const AT_ONCE: usize = 30;
/// Stands for the five seconds in which a dead server's lease runs out.
const END_LEASES: &str = "UPDATE callboard_members SET lease_ends = 0";

#[derive(Default)]
struct Client {
    open: Vec<String>,
    endings: BTreeMap<String, Value>,
    answered: HashMap<String, String>,
}

impl Client {
    /// Looks at one open task, and answers its question.
    fn attend(&mut self, server: &mut StdioServer, index: usize) {
        let id = self.open[index].clone();
        let task = ask(server, "tasks/get", json!({ "taskId": id }));
        if is_over(&task) {
            self.endings.insert(self.open.swap_remove(index), task);
        } else if let Some(key) = task["inputRequests"].as_object().and_then(|it| it.keys().next())
        {
            let answers = json!({ key: accept(json!({ "ok": true })) });
            ask(server, "tasks/update", json!({ "taskId": id, "inputResponses": answers }));
            assert_eq!(self.answered.insert(id, key.clone()), None, "an answer was lost");
        }
    }
}

fn ask(server: &mut StdioServer, method: &str, params: Value) -> Value {
    let mut response = server.ask(with_tasks(request(1, method, params)));
    assert!(response["result"].is_object(), "a request failed, or a task was lost: {response}");
    response["result"].take()
}

fn survive_kills(site: &Site, flags: &[&str], end_leases: impl Fn()) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    let (mut dice, mut client) = (Dice(seed), Client::default());
    let start = || StdioServer::connect(site.adopt(workbench(flags)), Revision::MODERN);
    for _ in 0..KILLS {
        let (mut server, life) = (start(), Duration::from_millis(dice.below(900) as u64));
        let began = Instant::now();
        while began.elapsed() < life || client.open.is_empty() {
            if client.open.len() < AT_ONCE {
                let trip =
                    json!({ "log": "log", "ms": dice.below(800), "asks": dice.below(2) == 0 });
                client.open.push(id_in(&server.ask(with_tasks(call(1, "trip", trip)))));
            }
            let index = dice.below(client.open.len());
            if dice.below(500) == 0 {
                ask(&mut server, "tasks/cancel", json!({ "taskId": client.open[index] }));
            }
            client.attend(&mut server, index);
            std::thread::sleep(Duration::from_micros(dice.below(6000) as u64));
        }
        server.kill();
        end_leases();
    }

    let mut server = start();
    wait_until("every task to end", || {
        (0..client.open.len()).rev().for_each(|index| client.attend(&mut server, index));
        client.open.is_empty()
    });
    let by_task = || {
        let mut by_task = HashMap::<String, Vec<String>>::new();
        lines(site).into_iter().for_each(|it| by_task.entry(it[..32].into()).or_default().push(it));
        by_task
    };
    let cancelled: Vec<_> =
        client.endings.iter().filter(|it| it.1["status"] == "cancelled").collect();
    wait_until("all that was booked and cancelled to be released", || {
        let logs = by_task();
        cancelled
            .iter()
            .filter_map(|it| logs.get(it.0))
            .all(|it| it.last().unwrap().ends_with("released"))
    });
    let (logs, mut repeated) = (by_task(), 0);
    for (id, ending) in &client.endings {
        assert_eq!(
            &ask(&mut server, "tasks/get", json!({ "taskId": id })),
            ending,
            "an end changed"
        );
        if ending["status"] != "cancelled" {
            // Each step's last run gave the stored ticket, and came before any run of a later step.
            let last =
                |name| logs[id].iter().rposition(|it| it.split(' ').nth(1) == Some(name)).unwrap();
            let lasts = ["book", "aisle", "window", "pay"].map(last);
            assert_eq!(
                ending["result"]["structuredContent"]["result"],
                json!(lasts.map(|it| &logs[id][it]))
            );
            let (before, after) = logs[id].split_at(lasts[0] + 1);
            let paying = after.iter().skip_while(|it| !it.contains(" pay "));
            assert!(before.iter().all(|it| it.contains(" book ")), "{:?}", logs[id]);
            assert!(paying.into_iter().all(|it| it.contains(" pay ")), "{:?}", logs[id]);
            repeated += logs[id].len() - 4;
        }
    }
    let (all, answered) = (client.endings.len(), client.answered.len());
    println!(
        "{all} tasks: {answered} asked, {} cancelled, {repeated} steps cut short",
        cancelled.len()
    );
    assert!(all > AT_ONCE && answered > 0, "the kills hit nothing");
}

#[test]
fn fifty_kills_on_sqlite_lose_nothing_and_repeat_no_finished_step() {
    let site = Site::new();
    survive_kills(&site, &[], || site.database().execute_batch(END_LEASES).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn fifty_kills_on_postgres_lose_nothing_and_repeat_no_finished_step() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = include_str!("../../../../crates/callboard-store/tests/store/cluster.sh");
    let mut keeper = Command::new("sh");
    // PostgreSQL refuses to run as root.
    if rustix::process::geteuid().is_root() {
        keeper = Command::new("setpriv");
        keeper
            .args(["--reuid=postgres", "--regid=postgres", "--init-groups", "sh"])
            .env_remove("TMPDIR");
    }
    keeper.args(["-c", script, "cluster.sh", &port.to_string()]).current_dir("/");
    let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let is_up = BufReader::new(keeper.stdout.take().unwrap()).lines().next().is_some();
    assert!(is_up, "PostgreSQL did not start: .ci/install installs it");

    let url = format!("postgres://owner:hunter2@127.0.0.1:{port}/postgres");
    let end_leases = || Command::new("psql").args([&url, "-qc", END_LEASES]).status().unwrap();
    survive_kills(&Site::new(), &["--store", &url], || assert!(end_leases().success()));
    keeper.wait().unwrap();
}
