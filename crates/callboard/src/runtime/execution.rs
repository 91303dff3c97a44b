//! The Execution actor: one call, from admission to its one outcome.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use ractor::{Actor, ActorCell, ActorRef, ActorStatus};
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::ending::conclude;
use super::permits::leave_queue;
use super::questions::park_if_asking;
use super::{Body, Call, Context, Next, Output, Purpose, workflow};
use crate::admission::{Permit, Permits};
use crate::observer::{ActorKind, Event};
use crate::outcome::{HandlerError, Outcome, Stop, Stoppable};
use crate::session::{Busy, Reply};
use crate::supervision::{ActorResult, Phase, watch_poll};

/// Proxies give up on a response that shows no sign of life, so a slow one becomes a stream.
const SLOW_AFTER: Duration = Duration::from_secs(1);

/// Admits a call and starts its actor, or refuses it.
pub(crate) fn launch(call: Arc<Call>, mut reply: Box<Reply>) {
    let (input, entry) = (&call.input, &call.entry);
    match call.runtime.admission.admit(&input.caller, &entry.gate, input.message.len()) {
        Ok(permits) => {
            reply.allow_cancel(Arc::downgrade(&call) as _);
            call.conversation.lock().reply = Some(reply);
            execute(call, permits, Duration::ZERO);
        }
        Err(refusal) => {
            call.runtime.observers.emit(Event::CallCounted(&entry.info, Outcome::Overloaded));
            reply.error(&refusal);
        }
    }
}

/// Starts the actor of a call that has its permits, after waiting so long for them elsewhere.
pub(crate) fn execute(call: Arc<Call>, permits: Permits, waited: Duration) {
    let observers = &call.runtime.observers;
    if call.input.is_for_handler() {
        observers.emit(Event::CallAdmitted(&call.entry.info, call.input.arguments()));
    }
    let waited = permits.queued.is_none().then_some(waited);
    call.holdings.lock().permits = permits;
    let busy = call.input.session.as_ref().map(Busy::new);
    observers.emit(Event::ActorStarted(ActorKind::Execution));
    let guard = Guard { call, waited, is_listed: false, result: None, busy };
    // Its `pre_start` never waits, so neither does this.
    unconstrained(Execution::spawn(None, Execution, Some(Box::new(guard)))).now_or_never();
}

/// It takes two shortcuts, each measured on a small call (see docs/architecture.md).
///
/// It works in `post_start`, and is linked to its supervisor only while it waits or when it fails. A
/// `Run` message and a linked exit would wake the Router's thread, for over 50% more CPU on HTTP.
struct Execution;

/// The second shortcut: once unlinked, it leaves with this, which no one sees. `stop` would start
/// ractor's message loop only to end it, for 6% more CPU on stdio.
#[derive(Debug, thiserror::Error)]
#[error("the call is over")]
struct Finished;

/// Keeps the call's permit until the supervisor has read it, which bounds its mailbox.
#[derive(Debug, thiserror::Error)]
#[error("the handler panicked")]
struct Panicked(Option<Permit>);

impl Actor for Execution {
    type Msg = ();
    type Arguments = Option<Box<Guard>>;
    type State = Option<Box<Guard>>;

    async fn pre_start(&self, _: ActorRef<()>, guard: Self::State) -> ActorResult<Self::State> {
        Ok(guard)
    }

    async fn post_start(&self, myself: ActorRef<()>, guard: &mut Self::State) -> ActorResult<()> {
        if let Some(mut guard) = guard.take() {
            guard.run(&myself).await?;
        }
        Err(Box::new(Finished))
    }
}

/// Owns the call's reply, metric and permits. However the actor ends, even killed or never
/// started, dropping this settles all three.
struct Guard {
    call: Arc<Call>,
    /// `None` while it is queued.
    waited: Option<Duration>,
    is_listed: bool,
    result: Option<CallResult>,
    busy: Option<Busy>,
}

type CallResult = Result<Output, HandlerError>;
type Panic = Box<dyn Any + Send>;

impl Guard {
    async fn run(&mut self, myself: &ActorCell) -> Result<(), Panicked> {
        let Self { call, waited, is_listed, result, busy } = self;
        let call = &*call;
        let session = busy.as_ref().and_then(|busy| busy.actor.as_ref());
        let parent = session.unwrap_or_else(|| call.runtime.supervisor.router());
        // A supervisor that has died would have taken this along.
        let is_orphan = || parent.get_status() >= ActorStatus::Draining;
        if is_orphan() {
            return Ok(());
        }
        let mut work = pin!(perform(call, *waited));
        let mut work = poll_fn(|cx| {
            let _watched = watch_poll(call.entry.info.id);
            match catch_unwind(AssertUnwindSafe(|| call.in_scope(|| work.as_mut().poll(cx)))) {
                Ok(poll) => poll.map(Ok),
                Err(panic) => Poll::Ready(Err(panic)),
            }
        });

        // Most calls finish in one poll, and need no timer and no entry in a table.
        let ran = match poll_fn(|cx| Poll::Ready(Pin::new(&mut work).poll(cx))).await {
            // Left for the drop, so that the call's permits are free as soon as its reply is.
            Poll::Ready(ran) => ran.map(|finished| *result = Some(finished)),
            Poll::Pending => {
                myself.link(parent.clone());
                if is_orphan() {
                    return Ok(());
                }
                *is_listed = true;
                call.conversation.lock().long_text = None;
                call.runtime.calls.by_id.insert(call.id, call.clone());
                Box::pin(supervise(call, &mut work))
                    .await
                    .inspect(|()| myself.unlink(parent.clone()))
            }
        };
        ran.map_err(|panic| {
            myself.link(parent.clone());
            conclude(call, Err(HandlerError::internal(format!("panic: {}", panic_text(&panic)))));
            Panicked(call.holdings.lock().permits.server.take())
        })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let call = &self.call;
        let killed = || HandlerError::internal("its actor was killed");
        let cut_off = || Err(call.stop_reason().map_or_else(killed, HandlerError::from));
        conclude(call, self.result.take().unwrap_or_else(cut_off));
        // Tells whatever the handler left running with its context.
        if Arc::strong_count(call) > 1 {
            call.stop(Stop::Cancelled);
            call.meter.clear();
        }
        call.holdings.lock().close(call);
        if self.is_listed {
            call.conversation.lock().rounds = None;
            call.runtime.calls.by_id.remove(&call.id);
        }
    }
}

/// Waits for the call's turn, and runs its handler.
async fn perform(call: &Arc<Call>, waited: Option<Duration>) -> CallResult {
    if waited.is_none() {
        Box::pin(call.until_stopped(leave_queue(call))).await?;
    }
    if call.input.is_for_handler() {
        let waited = waited.unwrap_or_else(|| call.started.elapsed());
        call.runtime.observers.emit(Event::CallStarted(&call.entry.info, waited));
    }
    call.stop_reason().map_or(Ok(()), Err)?;
    call.input.check_capabilities(&call.entry.requires)?;
    let context = Context { call: call.clone() };
    match (&call.input.purpose, &call.entry.body) {
        (Purpose::Complete(completing), _) => match call.entry.completer(&completing.argument) {
            Some(complete) => complete(context, (**completing).clone()).await,
            None => Ok(Vec::new()),
        }
        .map(Output::Completion),
        (Purpose::Operation(operation), _) => operation(context.call).await,
        (_, Body::Methods) => Err(HandlerError::internal("no method was named")),
        (_, Body::Tool(tool)) => {
            let mut result = match workflow::has_journal(call) {
                true => Box::pin(workflow::run(context, tool)).await,
                false => Next::start(tool, context).await.and_then(|it| tool.checked(it)),
            };
            for finish in &tool.finishers {
                result = finish(call.clone(), result).await;
            }
            result.map(Output::Tool)
        }
        (_, Body::Resource(resource)) => (resource.handler)(context).await.map(Output::Resource),
        (_, Body::Prompt(prompt)) => (prompt.handler)(context).await.map(Output::Prompt),
    }
}

/// Watches a call that has to wait: for its deadline, a stop, and questions to pass on.
async fn supervise(
    call: &Arc<Call>,
    work: &mut (impl Future<Output = Result<CallResult, Panic>> + Unpin),
) -> Result<(), Panic> {
    // Shutdown stops the calls that it finds listed, and may have just missed this one.
    if call.runtime.lifecycle.has_reached(Phase::Closed) {
        call.stop(Stop::ShuttingDown);
    }
    // One timer serves twice: for when the reply counts as slow, and then for the deadline.
    let deadline = call.deadline().map(Instant::from_std);
    let slow_from = |since: Instant| deadline.into_iter().fold(since + SLOW_AFTER, Instant::min);
    let mut timer = pin!(tokio::time::sleep_until(slow_from(call.started.into())));
    let mut is_timer_set = true;
    // A parked call can finish while there is no request to answer.
    let mut held = None;
    let mut attending = call.input.relay().map(|relay| relay.attend(call));
    let stop = loop {
        tokio::select! {
            biased;
            stop = call.stopped() => break stop,
            result = &mut *work, if held.is_none() => held = Some(result?),
            () = &mut timer, if is_timer_set => match deadline {
                Some(deadline) if deadline <= timer.deadline() => call.stop(Stop::TimedOut),
                _ => {
                    let reply = &call.conversation.lock().reply;
                    reply.as_ref().inspect(|reply| reply.exchange.outbox.begin_stream());
                    is_timer_set = deadline.inspect(|&at| timer.as_mut().reset(at)).is_some();
                }
            },
            Some(()) = OptionFuture::from(attending.as_mut()) => attending = None,
            () = call.signals.attention.notified() => {
                park_if_asking(call);
                // An answer comes with a new request, whose reply may be slow in its turn.
                timer.as_mut().reset(slow_from(Instant::now()));
                is_timer_set = true;
            }
        }
        let is_parked =
            || call.conversation.lock().rounds.as_ref().is_some_and(|it| it.is_parked());
        if let Some(result) = held.take_if(|_| !is_parked()) {
            conclude(call, result);
            return Ok(());
        }
    };
    drop(attending);
    // The caller is answered now, whether or not the handler heeds the signal.
    conclude(call, Err(stop.into()));
    if held.is_none()
        && let Ok(result) = tokio::time::timeout(call.runtime.settings.cancel_grace, work).await
    {
        return result.map(drop);
    }
    Ok(())
}

fn panic_text(panic: &Panic) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
