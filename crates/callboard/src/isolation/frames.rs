//! What a server and its worker say to each other: one line of JSON each. Both are the same
//! binary, so the format has no version.

use std::time::Duration;

use callboard_protocol::ToolResult;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::outcome::{Failure, Stop};
use crate::runtime::{Demand, Invocation, Notice};

/// From the server.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Call(Box<Job>),
    Stop(Stop),
    /// To the [`Report::Request`] with this number.
    Answer(u64, Result<Value, Failure>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) id: u64,
    pub(super) invocation: Invocation,
    pub(super) time_left: Duration,
    /// Whether to go no further than the `#[resolve]` questions.
    pub(super) is_rehearsal: bool,
}

/// From the worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ready,
    Notice(Notice),
    Request(u64, Demand),
    ResourceUpdated(String),
    /// With its id, and whether it has begun or ended.
    Group(u32, bool),
    /// The call is over, and its threads have ended.
    Done(Result<ToolResult, Failure>),
    /// Why the worker is about to exit.
    Fatal(String),
}

pub(super) fn line(frame: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(frame).expect("frames are plain data");
    callboard_protocol::outgoing::unindent(&mut line);
    line.push(b'\n');
    line
}
