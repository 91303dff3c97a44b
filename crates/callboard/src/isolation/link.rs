//! The server's end of one worker process.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use callboard_protocol::{Frame, ToolResult};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};

use super::WORKER_NAME;
use super::frames::{Job, Order, Report, line};
use crate::os;
use crate::outcome::{HandlerError, HandlerResult};
use crate::primitives::Lines;
use crate::runtime::{Invocation, ToolCall};
use crate::supervision::{Child, Processes, Status};

/// Dropping it lets the worker clean up and exit.
pub(super) struct Link {
    child: Child,
    pipes: tokio::sync::Mutex<(ChildStdin, Lines<ChildStdout>)>,
    /// Stays set if its call is cut off.
    is_busy: AtomicBool,
}

/// One life of a Worker actor, which owns the process.
pub(super) async fn live(
    processes: Arc<Processes>,
    tool: String,
    status: Status<Arc<Link>>,
) -> Result<(), String> {
    let started = os::this_program_as(&format!("{WORKER_NAME}{tool}")).and_then(|mut command| {
        command.args(std::env::args_os().skip(1)).stdin(Stdio::piped()).stdout(Stdio::piped());
        processes.start(&mut command)
    });
    let (mut child, owner) = started.map_err(|error| format!("it cannot be started: {error}"))?;
    let (orders, reports) = child.stdin.take().zip(child.stdout.take()).ok_or("it has no pipes")?;
    let pipes = (orders, Lines::new(reports, usize::MAX)).into();
    let link = Arc::new(Link { child, pipes, is_busy: false.into() });
    let serve = async {
        let link = link;
        // It builds its state first. What `main` printed before that is no report.
        while !matches!(link.next_report().await?, Ok(Report::Ready)) {}
        status.up(link.clone());
        Err(link.end().await)
    };
    let serve = async {
        tokio::select! { biased; () = status.dismissed() => Ok(()), ended = serve => ended }
    };
    tokio::join!(serve, owner.keep_while_held()).0
}

impl Link {
    pub(super) fn is_free(&self) -> bool {
        !self.child.has_exited() && !self.is_busy.load(Relaxed)
    }

    async fn send(&self, order: &Order) -> Result<(), String> {
        match self.pipes.lock().await.0.write_all(&line(order)).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.end().await),
        }
    }

    /// Safe to cancel. The outer error says why the worker is of no more use.
    async fn next_report(&self) -> Result<serde_json::Result<Report>, String> {
        let report = match self.pipes.lock().await.1.next().await {
            Some(Frame::Line(line)) => serde_json::from_slice(line),
            _ => return Err(self.end().await),
        };
        if let Ok(Report::Fatal(cause)) = report { Err(cause) } else { Ok(report) }
    }

    async fn end(&self) -> String {
        let exit = self.child.exited().await;
        exit.map_or_else(|error| error.to_string(), |status| format!("it ended with {status}"))
    }
}

/// One call on a worker. Dropping it before the call is done kills the process.
pub(super) struct Assignment {
    link: Arc<Link>,
    is_done: bool,
    /// The process groups that the call has started.
    groups: Vec<u32>,
}

impl Assignment {
    pub(super) fn new(link: Arc<Link>) -> Self {
        link.is_busy.store(true, Relaxed);
        Self { link, is_done: false, groups: Vec::new() }
    }

    /// If this fails, the worker never had the call.
    pub(super) async fn begin(&self, tool_call: &ToolCall) -> Result<(), String> {
        let call = &tool_call.context().call;
        let invocation = Invocation::of(call, tool_call.raw_arguments());
        let (time_left, is_rehearsal) = (call.time_left(), !call.input.is_for_handler());
        let job = Job { id: call.id, invocation, time_left, is_rehearsal };
        self.link.send(&Order::Call(Box::new(job))).await
    }

    /// Acts as the worker's client until it has finished the call.
    pub(super) async fn attend(
        mut self,
        tool_call: &ToolCall,
    ) -> Result<HandlerResult<ToolResult>, String> {
        let (call, link) = (&tool_call.context().call, &self.link);
        let (mut requests, mut is_stopped) = (FuturesUnordered::new(), false);
        loop {
            let event = tokio::select! {
                biased;
                stop = call.stopped(), if !is_stopped => Err(Order::Stop(stop)),
                Some(answer) = requests.next() => Err(answer),
                report = link.next_report() => Ok(report?),
            };
            match event {
                Err(order) => {
                    is_stopped |= matches!(order, Order::Stop(_));
                    link.send(&order).await?;
                }
                Ok(Err(error)) => return Err(format!("its report cannot be read: {error}")),
                Ok(Ok(Report::Done(result))) => {
                    self.is_done = true;
                    return Ok(result.map_err(Into::into));
                }
                Ok(Ok(Report::Notice(notice))) => call.tell(notice),
                Ok(Ok(Report::Request(number, request))) => requests.push(async move {
                    let answer = call.request(request).await;
                    Order::Answer(number, answer.map_err(HandlerError::into_failure))
                }),
                Ok(Ok(Report::ResourceUpdated(uri))) => {
                    tool_call.context().server().resource_updated(&uri)
                }
                Ok(Ok(Report::Group(id, true))) => self.groups.push(id),
                Ok(Ok(Report::Group(id, false))) => self.groups.retain(|known| *known != id),
                Ok(Ok(Report::Ready | Report::Fatal(_))) => {}
            }
        }
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        // The worker itself ends the groups of a call that is done.
        if self.is_done {
            return self.link.is_busy.store(false, Relaxed);
        }
        self.link.child.kill();
        self.groups.drain(..).for_each(os::kill_group);
    }
}
