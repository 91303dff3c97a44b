//! The Execution actor: one call, from admission to its one outcome.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::admission::Admission;
use super::call::{Call, Purpose};
use super::ending::{Ending, Output, Stop};
use super::entry::Body;
use super::outbox::Stoppable;
use super::reply::Reply;
use super::router::finished;
use super::session_actor::Busy;
use super::{Phase, spawn_child, watchdog};

use crate::output;
use crate::tasks::submit::submit;
use crate::telemetry::metrics::{ActorKind, Outcome};
use crate::{Context, HandlerError, Next};

/// Proxies give up on a response that shows no sign of life, so a slow one becomes a stream.
const SLOW_AFTER: Duration = Duration::from_secs(1);

/// Admits a call and starts its actor, or refuses it.
pub(crate) fn launch(call: Arc<Call>, mut reply: Reply) {
    let (runtime, tool) = (&call.runtime, call.entry.tool());
    // The caller's own limits come first, so that what it is refused costs the others nothing.
    let callers =
        runtime.quota_of(call.caller(), |quota| quota.admit_call(call.entry.lane)).transpose();
    let admitted = callers.and_then(|it| {
        Ok((it, Admission::request(runtime, &call.entry, call.input.message.len())?))
    });
    let (callers_permit, admission) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => {
            tool.inspect(|tool| tool.metrics.count(Outcome::Overloaded));
            return reply.error(&runtime.refuse(refusal));
        }
    };
    reply.allow_cancel(Arc::downgrade(&call) as _);
    let mut state = call.state.lock();
    (state.reply, state.callers_permit) = (Some(reply), callers_permit);
    drop(state);
    start(call, admission);
}

/// Starts the actor of a call that has been admitted.
pub(crate) fn start(call: Arc<Call>, admission: Admission) {
    let runtime = &call.runtime;
    if let Some(metrics) = call.metrics() {
        metrics.in_flight.increment(1);
        runtime.tokens.record_input(call.input.arguments(), &metrics.input_tokens);
    }
    let mut busy = call.session.as_ref().map(|session| Busy::new(session, runtime));
    let supervisor =
        busy.as_mut().and_then(Busy::take_actor).unwrap_or_else(|| runtime.router().clone());
    runtime.metrics.count_start(ActorKind::Execution);
    let guard =
        Guard { call, admission: Some(admission), is_listed: false, ending: None, _busy: busy };
    spawn_child(Execution, Box::new(guard), supervisor);
}

struct Execution;

/// Its message type, by which a supervisor knows an Execution. None is ever sent.
pub(super) enum ExecutionMessage {}

/// Keeps the call's place in the server until the supervisor has read it, which bounds its mailbox.
#[derive(Debug, thiserror::Error)]
#[error("the handler panicked")]
struct Panicked {
    _place: Option<OwnedSemaphorePermit>,
}

impl Actor for Execution {
    type Msg = ExecutionMessage;
    type Arguments = Box<Guard>;
    type State = Box<Guard>;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        guard: Box<Guard>,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(guard)
    }

    async fn post_start(
        &self,
        myself: ActorRef<Self::Msg>,
        guard: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        Err(match guard.run().await {
            Ok(()) => finished(&myself),
            Err(()) => Box::new(Panicked { _place: guard.call.state.lock().server_permit.take() }),
        })
    }
}

/// Owns the call's reply, metric and permits. However the actor ends, even killed or never
/// started, dropping this settles all three.
struct Guard {
    call: Arc<Call>,
    admission: Option<Admission>,
    is_listed: bool,
    ending: Option<Ending>,
    _busy: Option<Busy>,
}

type Panic = Box<dyn Any + Send>;

impl Guard {
    /// Fails if the handler panicked.
    async fn run(&mut self) -> Result<(), ()> {
        let Self { call, admission, is_listed, ending, .. } = self;
        let call = &*call;
        let mut work = pin!(async {
            enter(call, admission.take()).await?;
            perform(call).await
        });
        let mut work = poll_fn(|cx| {
            let _watched = watchdog::watch(call.entry.id);
            match catch_unwind(AssertUnwindSafe(|| call.in_scope(|| work.as_mut().poll(cx)))) {
                Ok(poll) => poll.map(Ok),
                Err(panic) => Poll::Ready(Err(panic)),
            }
        });

        // Most calls finish in one poll, and need no timer and no place in the registry.
        let result = match poll_fn(|cx| Poll::Ready(Pin::new(&mut work).poll(cx))).await {
            // Left for the drop, so that the call's places are free as soon as its reply is.
            Poll::Ready(result) => result.map(|finished| *ending = Some(finished)),
            Poll::Pending => {
                *is_listed = true;
                call.state.lock().long_text = None;
                call.runtime.waiting.insert(call.id, call.clone());
                Box::pin(supervise(call, &mut work)).await
            }
        };
        result.map_err(|panic| {
            call.conclude(Err(HandlerError::internal(format!("panic: {}", panic_text(&panic)))));
        })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(ending) = self.ending.take() {
            self.call.conclude(ending);
        } else if !self.call.state.lock().is_concluded {
            let stop = self.call.stop_reason().map(HandlerError::from);
            let killed = || HandlerError::internal("its actor was killed");
            self.call.conclude(Err(stop.unwrap_or_else(killed)));
        }
        self.call.close();
        if self.is_listed {
            self.call.runtime.waiting.remove(&self.call.id);
        }
    }
}

/// Waits for the call's turn.
async fn enter(call: &Call, admission: Option<Admission>) -> Result<(), Stop> {
    let Some(admission) = admission else { return Ok(()) };
    let was_queued = matches!(admission, Admission::Queued(_));
    let permits = match admission {
        Admission::Running(permits) => permits,
        queued => Box::pin(call.until_stopped(queued.wait(&call.runtime, &call.entry))).await?,
    };
    {
        let mut state = call.state.lock();
        (state.permit, state.server_permit) = (Some(permits.handler), Some(permits.server));
    }
    if let Some(metrics) = call.metrics() {
        metrics.queue_wait.record(if was_queued { call.started.elapsed() } else { permits.waited });
    }
    call.stop_reason().map_or(Ok(()), Err)
}

async fn perform(call: &Arc<Call>) -> Ending {
    call.check_capabilities(&call.entry.requires)?;
    let context = Context::new(call.clone());
    match (&call.input.purpose, &call.entry.body) {
        (Purpose::Complete(completing), _) => match call.entry.completer(&completing.argument) {
            Some(complete) => complete(context, (**completing).clone()).await,
            None => Ok(Vec::new()),
        }
        .map(Output::Completion),
        (Purpose::Submit(form), _) if call.relayed().is_none() => {
            Box::pin(submit(call, *form)).await
        }
        (Purpose::Tasks(method), _) => Box::pin(method.perform(call)).await,
        (_, Body::TaskMethods) => Err(HandlerError::internal("no method was named")),
        (_, Body::Tool(tool)) => {
            let result = Next::start(context).await.and_then(|result| tool.checked(result));
            match tool.token_budget {
                Some(budget) => Box::pin(output::within(budget, call, result)).await,
                None => result,
            }
            .map(Output::Tool)
        }
        (_, Body::Resource(resource)) => (resource.handler)(context).await.map(Output::Resource),
        (_, Body::Prompt(prompt)) => (prompt.handler)(context).await.map(Output::Prompt),
    }
}

/// Watches a call that has to wait: for its deadline, a stop, and questions to pass on.
async fn supervise(
    call: &Arc<Call>,
    work: &mut (impl Future<Output = Result<Ending, Panic>> + Unpin),
) -> Result<(), Panic> {
    // Shutdown stops the calls that it finds listed, and may have just missed this one.
    if call.runtime.has_reached(Phase::Closed) {
        call.stop(Stop::ShuttingDown);
    }
    // One timer serves twice: for when the reply counts as slow, and then for the deadline.
    let deadline = call.deadline().map(Instant::from_std);
    let slow_from = |since: Instant| deadline.into_iter().fold(since + SLOW_AFTER, Instant::min);
    let mut timer = pin!(tokio::time::sleep_until(slow_from(call.started.into())));
    let mut is_timer_set = true;
    // A parked call can finish while there is no request to answer.
    let mut held = None;
    let stop = loop {
        tokio::select! {
            biased;
            stop = call.stopped() => break stop,
            result = &mut *work, if held.is_none() => held = Some(result?),
            () = &mut timer, if is_timer_set => match deadline {
                Some(deadline) if deadline <= timer.deadline() => call.stop(Stop::TimedOut),
                _ => {
                    call.state.lock().reply.as_ref().inspect(|reply| reply.exchange.outbox.begin_stream());
                    is_timer_set = deadline.inspect(|&at| timer.as_mut().reset(at)).is_some();
                }
            },
            () = call.attention.notified() => {
                call.park_if_asking();
                // An answer comes with a new request, whose reply may be slow in its turn.
                timer.as_mut().reset(slow_from(Instant::now()));
                is_timer_set = true;
            }
        }
        if let Some(ending) = held.take_if(|_| !call.is_parked()) {
            call.conclude(ending);
            return Ok(());
        }
    };
    // The caller is answered now, whether or not the handler heeds the signal.
    call.conclude(Err(stop.into()));
    if held.is_none()
        && let Ok(result) = tokio::time::timeout(call.runtime.settings.cancel_grace, work).await
    {
        return result.map(drop);
    }
    Ok(())
}

pub(crate) fn panic_text(panic: &Panic) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
