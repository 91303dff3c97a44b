//! Admit, then spawn: mailboxes have no bound, so every call first gets its permits here.

pub(crate) mod budget;
mod gate;
mod quotas;
mod reading;
mod waiting_room;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_protocol::RpcError;

use crate::caller::Caller;
use crate::observer::Event;
use crate::outcome::{Refusal, RpcResult};
use crate::settings::Settings;
use crate::supervision::{Phase, Supervisor};
pub(crate) use budget::{Charge, PAGE};
pub(crate) use gate::{Gate, Lane, Permit, PermitPool, Permits};
pub(crate) use quotas::Quota;
use quotas::Quotas;
pub(crate) use reading::{Meter, Unread};
pub(crate) use waiting_room::{Occupant, WaitingRoom, Weight};

/// What a client is told to wait, where no rate says better.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The limits that all handlers share.
pub(crate) struct Admission {
    pub(crate) gate: Gate,
    /// Counts the calls that are not in the lane of work, and bounds nothing.
    side_gate: Gate,
    /// The calls that wait for their client.
    pub(crate) waiting_room: WaitingRoom,
    pub(crate) quotas: Quotas,
    settings: Arc<Settings>,
    supervisor: Arc<Supervisor>,
    /// Frees what is only kept in case it is wanted, until no more than so many bytes are held.
    reclaim: Box<dyn Fn(usize) + Send + Sync>,
}

impl Admission {
    pub(crate) fn new(
        settings: &Arc<Settings>,
        supervisor: &Arc<Supervisor>,
        reclaim: impl Fn(usize) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let Settings { max_concurrency, max_queue, rate_limit, .. } = **settings;
        Arc::new(Self {
            gate: Gate::new(Lane::Work, max_concurrency, max_queue, rate_limit),
            side_gate: Gate::new(Lane::Watch, usize::MAX, usize::MAX, None),
            waiting_room: WaitingRoom::new(settings),
            quotas: Quotas::new(settings.clone()),
            settings: settings.clone(),
            supervisor: supervisor.clone(),
            reclaim: Box::new(reclaim),
        })
    }

    /// Gives a call of `size` bytes its permits to run, or to queue at the handler's `gate`.
    pub(crate) fn admit(&self, by: &Caller, gate: &Gate, size: usize) -> RpcResult<Permits> {
        let too_fast = |wait| self.refuse_for(Refusal::Rate, wait);
        // The caller's own limits come first, so that what it is refused costs the others nothing.
        let caller = self.quotas.with(by, |quota| {
            let permit = quota.calls(gate.lane).try_take();
            let permit = permit.ok_or_else(|| self.refuse(Refusal::CallerFull))?;
            quota.check_rate(gate.lane).map(|()| permit).map_err(too_fast)
        });
        let (caller, shared) = (caller.transpose()?, self.gate_for(gate));
        match self.check_capacity() {
            Err(Refusal::Memory) if gate.lane != Lane::Work && size < 4 * budget::PAGE => {}
            checked => checked.map_err(|refusal| self.refuse(refusal))?,
        }
        gate.rate.check().and_then(|()| shared.rate.check()).map_err(too_fast)?;
        if gate.stuck_threads.load(Relaxed) >= gate.running.capacity {
            return Err(self.refuse(Refusal::Stuck));
        }
        if let Some(running) = Permits::try_take(&gate.running, &shared.running) {
            return Ok(Permits { caller, ..running });
        }
        let queue = |gate: &Gate, full| gate.queued.try_take().ok_or_else(|| self.refuse(full));
        let queued = [queue(gate, Refusal::HandlerFull)?, queue(shared, Refusal::ServerFull)?];
        Ok(Permits { caller, queued: Some(queued.into()), ..Permits::default() })
    }

    /// The server's gate for the calls of a handler with this one.
    pub(crate) fn gate_for(&self, handler: &Gate) -> &Gate {
        if handler.lane == Lane::Work { &self.gate } else { &self.side_gate }
    }

    pub(crate) fn has_no_calls(&self) -> bool {
        // Looked at twice, since a call moves between the room and the gate in both directions.
        let is_idle = self.gate.is_idle() && self.waiting_room.len() == 0 && self.gate.is_idle();
        is_idle && self.side_gate.is_idle()
    }

    /// Whether the server takes on anything new that holds memory.
    pub(crate) fn check_capacity(&self) -> Result<(), Refusal> {
        if self.supervisor.lifecycle.has_reached(Phase::Closed) {
            return Err(Refusal::ShuttingDown);
        }
        self.holds_at_most(self.settings.max_buffered).then_some(()).ok_or(Refusal::Memory)
    }

    /// Whether no more than this is held for clients, once what can give way has.
    pub(crate) fn holds_at_most(&self, bytes: usize) -> bool {
        if budget::held() > bytes {
            (self.reclaim)(bytes);
        }
        budget::held() <= bytes
    }

    /// Whether work that was admitted may hold `more`. It may pass the limit, up to twice over.
    pub(crate) fn may_overrun_by(&self, more: usize) -> bool {
        let room = self.settings.max_buffered.saturating_mul(2).checked_sub(more);
        room.is_some_and(|room| self.holds_at_most(room))
    }

    /// Counts a refusal and gives the error that tells the client to retry.
    pub(crate) fn refuse(&self, refusal: Refusal) -> RpcError {
        self.refuse_for(refusal, RETRY_AFTER)
    }

    fn refuse_for(&self, refusal: Refusal, wait: Duration) -> RpcError {
        self.supervisor.observers.emit(Event::Refused(refusal));
        refusal.to_error(wait)
    }
}
