//! One client of the chaos test, which checks each reply as it comes.

use std::net::SocketAddr;
use std::time::Duration;

use callboard::prelude::*;
use callboard::{Revision, RpcError};

use super::dice::Dice;
use super::ledger::{Ledger, MAYBE_SENT, UNSEEN};
use super::{DEADLINE_MS, GRACE_MS};
use crate::supervision::rig::{ACTS, act, kill_actor};
use crate::support::http::Response;
use crate::support::messages::*;
use crate::support::served::HttpClient;

pub(super) struct Caller {
    name: usize,
    dice: Dice,
    address: SocketAddr,
    era: Revision,
    client: HttpClient,
    steps: u64,
    ledger: Ledger,
}

/// What a client does after the first message about its call.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Wait,
    Cancel,
    Disconnect,
    EndSession,
}

impl Caller {
    pub(super) fn new(name: usize, dice: Dice, address: SocketAddr, era: Revision) -> Self {
        let client = HttpClient::connect(address, era);
        Self { name, dice, address, era, client, steps: 0, ledger: Ledger::default() }
    }

    pub(super) fn step(&mut self) {
        self.steps += 1;
        std::thread::sleep(Duration::from_millis(self.dice.below(40)));
        let (tool, brief) = (self.dice.pick(&ACTS), self.dice.below(20));
        let leave = if self.era.is_modern() {
            Then::Disconnect
        } else {
            self.dice.pick(&[Then::Cancel, Then::Cancel, Then::Disconnect, Then::EndSession])
        };
        match self.dice.below(100) {
            0..45 => self.act(tool, "answer", brief, Then::Wait),
            45..50 => self.act(tool, "refuse", brief, Then::Wait),
            50..60 => self.act(tool, "panic", brief, Then::Wait),
            // These race with their own end.
            60..70 => self.act(tool, "answer", brief / 4, leave),
            70..80 => self.act(tool, "tidy", 0, leave),
            80..83 => self.act(tool, "tidy", 0, Then::Wait),
            // A hang that ends, so that a long run does not use up its tool's threads.
            83..86 => self.act(tool, "answer", 2 * (DEADLINE_MS + GRACE_MS), Then::Wait),
            86..88 => {
                let how = self.dice.pick(&["segfault", "abort"]);
                self.call("isolated", call(1, "isolated", json!({ "how": how })), &[]);
            }
            88..93 => {
                drop(self.client.begin(call(1, "sleep", json!({ "ms": brief }))));
                self.ledger.add("sleep", MAYBE_SENT, 1);
            }
            _ => {
                let kind = self.dice.pick(&["execution", "execution", "session", "worker"]);
                let index = self.dice.below(4);
                self.kill(kind, index);
            }
        }
    }

    pub(super) fn kill(&mut self, kind: &str, index: u64) {
        self.call("kill_actor", kill_actor(kind, index), &["ok"]);
    }

    pub(super) fn hang(&mut self) {
        self.call("hang", call(1, "hang", json!({})), &[]);
    }

    pub(super) fn finish(self) -> Ledger {
        if !self.era.is_modern() {
            self.client.delete();
        }
        self.ledger
    }

    fn call(&mut self, tool: &'static str, request: Value, expected: &[&str]) {
        let messages = all_messages(self.post(&request));
        let [response] = &messages[..] else { panic!("{request} got {messages:?}") };
        self.record(tool, &request, response, expected);
    }

    fn act(&mut self, tool: &'static str, how: &str, ms: u64, then: Then) {
        // Some are large enough to count as buffered bytes.
        let padding = " ".repeat(self.dice.pick(&[0, 0, 0, 9000]));
        let tag = format!("caller {} step {}{padding}.", self.name, self.steps);
        // Every caller uses the same few ids, so only the tag tells whose reply this is.
        let mut request = act(self.steps % 4, tool, json!({ "tag": tag, "how": how, "ms": ms }));
        if then != Then::Wait || self.dice.below(2) == 0 {
            request = with_progress(request);
        }
        let response = self.post(&request);
        match then {
            Then::Wait => {}
            Then::Cancel => drop(self.client.post(cancel(request["id"].clone()))),
            Then::EndSession => drop(self.client.delete()),
            Then::Disconnect => return self.ledger.add(tool, UNSEEN, 1),
        }

        let mut messages = all_messages(response);
        let response = messages.pop_if(|last| last.get("id").is_some());
        assert!(messages.len() <= 1, "{request} also got {messages:?}");
        for progress in messages {
            assert_eq!(progress["params"]["message"], tag, "{request} got {progress}");
        }
        let Some(response) = response else {
            assert!(then == Then::Cancel, "{request} got no response");
            return self.ledger.add(tool, "cancelled", 1);
        };
        let expected: &[_] = match how {
            "answer" => &["ok"],
            "refuse" => &["tool_error"],
            _ => &[],
        };
        match self.record(tool, &request, &response, expected) {
            "ok" => assert_eq!(text_of(&response), tag),
            "tool_error" => {
                assert_eq!(text_of(&response), format!("Error executing tool {tool}: {tag}"))
            }
            _ => {}
        }
    }

    /// Opens a new session if the last has ended, by DELETE or by its restart budget.
    fn post(&mut self, request: &Value) -> Response {
        let response = self.client.post(request.clone());
        if response.status != 404 || self.era.is_modern() {
            return response.expect(200);
        }
        self.client = HttpClient::connect(self.address, self.era);
        self.client.post(request.clone()).expect(200)
    }

    /// Besides what is `expected`, any call may be killed, run late or lose its session.
    fn record(
        &mut self,
        tool: &'static str,
        request: &Value,
        response: &Value,
        expected: &[&str],
    ) -> &'static str {
        assert_eq!(response["id"], request["id"], "{request} got {response}");
        let outcome = if response["error"]["code"] == RpcError::INTERRUPTED && !self.era.is_modern()
        {
            "cancelled"
        } else {
            match text_of(response).strip_prefix(&format!("Error executing tool {tool}")) {
                None => "ok",
                Some("") => "crash",
                Some(why) if why.starts_with(": timed out") => "timeout",
                Some(_) => "tool_error",
            }
        };
        let is_possible =
            [&["crash", "timeout", "cancelled"], expected].concat().contains(&outcome);
        assert!(is_possible, "{request} got {response}");
        self.ledger.add(tool, outcome, 1);
        outcome
    }
}

fn all_messages(mut response: Response) -> Vec<Value> {
    if response.is_stream() { response.messages() } else { vec![response.json()] }
}
