//! The server's end of one worker.

use std::io;
use std::process::Stdio;

use callboard_protocol::ToolResult;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use super::WORKER_NAME;
use super::frames::{self, Job, Order, Report};
use crate::{Child, HandlerError, ServerHandle, ToolCall, os};

/// Dropping it lets an idle worker clean up and exit, and kills one that has a call.
pub(super) struct Link {
    child: Child,
    orders: ChildStdin,
    reports: BufReader<ChildStdout>,
    /// The part of a line that has been read.
    line: Vec<u8>,
    is_ready: bool,
    is_busy: bool,
    /// The process groups that its call has started.
    groups: Vec<u32>,
}

/// Why a worker is of no more use.
pub(super) struct Lost(pub(super) String);

impl Link {
    pub(super) fn open(server: &ServerHandle, tool: &str) -> io::Result<Self> {
        let mut command = os::this_program_as(&format!("{WORKER_NAME}{tool}"))?;
        command.args(std::env::args_os().skip(1)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = server.spawn_worker(&mut command)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (orders, reports) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        Ok(Self {
            child,
            orders,
            reports: BufReader::with_capacity(64 << 10, reports),
            line: Vec::new(),
            is_ready: false,
            is_busy: false,
            groups: Vec::new(),
        })
    }

    pub(super) fn is_alive(&self) -> bool {
        !self.child.has_exited()
    }

    pub(super) fn has_started(&self) -> bool {
        self.is_ready
    }

    /// Waits for the worker to have built its state.
    pub(super) async fn until_ready(&mut self) -> Result<(), Lost> {
        while !self.is_ready {
            self.is_ready = matches!(self.next_report().await?, Report::Ready);
        }
        Ok(())
    }

    /// If this fails, the worker never had the call.
    pub(super) async fn hand_over(&mut self, tool_call: &ToolCall) -> Result<(), Lost> {
        let call = &tool_call.context().call;
        let brief = call.brief(tool_call.raw_arguments());
        self.is_busy = true;
        let (time_left, is_rehearsal) = (call.time_left(), call.is_submission());
        self.send(&Order::Call(Box::new(Job { id: call.id, brief, time_left, is_rehearsal }))).await
    }

    /// Acts as the worker's client until it has finished the call.
    pub(super) async fn attend(
        &mut self,
        tool_call: &ToolCall,
    ) -> Result<Result<ToolResult, HandlerError>, Lost> {
        let call = &tool_call.context().call;
        let (mut requests, mut is_stopped) = (FuturesUnordered::new(), false);
        loop {
            let report = tokio::select! {
                biased;
                stop = call.stopped(), if !is_stopped => {
                    is_stopped = true;
                    self.send(&Order::Stop(stop)).await?;
                    continue;
                }
                Some(answer) = requests.next() => {
                    self.send(&answer).await?;
                    continue;
                }
                report = self.next_report() => report?,
            };
            match report {
                Report::Done(result) => {
                    // The worker itself ends the groups of a call that is over.
                    (self.is_busy, self.groups) = (false, Vec::new());
                    return Ok(result.map_err(Into::into));
                }
                Report::Notice(notice) => call.tell(notice),
                Report::Request(number, request) => requests.push(async move {
                    let answer = call.request(request).await;
                    Order::Answer(number, answer.map_err(HandlerError::into_failure))
                }),
                Report::ResourceUpdated(uri) => tool_call.context().server().resource_updated(&uri),
                Report::Group { id, is_alive: true } => self.groups.push(id),
                Report::Group { id, is_alive: false } => self.groups.retain(|known| *known != id),
                Report::Ready | Report::Fatal(_) => {}
            }
        }
    }

    async fn send(&mut self, order: &Order) -> Result<(), Lost> {
        match self.orders.write_all(&frames::line(order)).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.lost().await),
        }
    }

    /// Safe to cancel: a line that is half read is kept.
    async fn next_report(&mut self) -> Result<Report, Lost> {
        loop {
            let read = self.reports.read_until(b'\n', &mut self.line).await;
            if read.is_err() || self.line.last() != Some(&b'\n') {
                return Err(self.lost().await);
            }
            match serde_json::from_slice(&std::mem::take(&mut self.line)) {
                Ok(Report::Fatal(cause)) => return Err(Lost(cause)),
                Ok(report) => return Ok(report),
                // What `main` printed before it reached the worker's entry.
                Err(_) if !self.is_ready => {}
                Err(error) => return Err(Lost(format!("its report cannot be read: {error}"))),
            }
        }
    }

    async fn lost(&mut self) -> Lost {
        Lost(match self.child.wait().await {
            Ok(status) => format!("it ended with {status}"),
            Err(error) => error.to_string(),
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_busy {
            self.child.kill();
        }
        self.groups.drain(..).for_each(os::kill_group);
    }
}
