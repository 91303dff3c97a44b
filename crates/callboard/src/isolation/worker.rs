//! The calls of a worker process.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use callboard_protocol::Frame;

use super::Uplink;
use super::frames::{Order, Report};
use crate::admission::Permits;
use crate::os;
use crate::outcome::Stoppable;
use crate::primitives::Lines;
use crate::runtime::{Call, Entry, Purpose, Runtime, execute};
use crate::supervision::Processes;

const WATCH_PARENT_EVERY: Duration = Duration::from_millis(100);
/// A program can touch about 20 MB of new memory in this time.
const WATCH_MEMORY_EVERY: Duration = Duration::from_millis(10);

/// Runs the calls that the server sends, until it closes the pipe.
pub(crate) async fn take_calls(
    runtime: &Arc<Runtime>,
    entry: &Arc<Entry>,
    uplink: &Arc<Uplink>,
    orders: os::Input,
) -> io::Result<()> {
    uplink.send(&Report::Ready);
    let (mut orders, mut current) = (Lines::new(orders, usize::MAX), Weak::<Call>::new());
    while let Some(Frame::Line(line)) = orders.next().await {
        match serde_json::from_slice(line)? {
            Order::Call(job) => {
                let purpose = if job.is_rehearsal { Purpose::Rehearse } else { Purpose::Invoke };
                let input = job.invocation.into_input(purpose, uplink.relay());
                let call = Call::new(runtime.clone(), entry.clone(), input, None);
                let call = Arc::new(Call { id: job.id, timeout: job.time_left, ..call });
                let handler = Some(entry.gate.running.take().await);
                let server = Some(runtime.admission.gate.running.take().await);
                current = Arc::downgrade(&call);
                execute(call, Permits { handler, server, ..Permits::default() }, Duration::ZERO);
            }
            Order::Stop(reason) => current.upgrade().iter().for_each(|call| call.stop(reason)),
            Order::Answer(number, answer) => uplink.answer(number, answer),
        }
    }
    Ok(())
}

/// Ends this process if its server dies or it takes too much memory, from a thread that no tool
/// can block.
pub(crate) fn guard_worker(
    processes: Arc<Processes>,
    uplink: Arc<Uplink>,
    memory_limit: Option<u64>,
) -> io::Result<()> {
    let parent = os::parent_id();
    let pause = memory_limit.map_or(WATCH_PARENT_EVERY, |_| WATCH_MEMORY_EVERY);
    let patrol = move || {
        while os::parent_id() == parent {
            let is_passed = |&limit: &u64| os::resident_bytes().is_some_and(|used| used > limit);
            if let Some(limit) = memory_limit.filter(is_passed) {
                uplink.send_last(format!("it passed its memory limit of {}", ByteSize(limit)));
                break;
            }
            std::thread::sleep(pause);
        }
        processes.kill_all();
        os::kill_group(std::process::id());
    };
    std::thread::Builder::new().name("callboard-guard".into()).spawn(patrol).map(drop)
}
