//! A server on its own threads, and an in-memory pipe to its stdio transport.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::caller::Caller;
use crate::isolation::ProcessRole;
use crate::runtime::ServerHandle;
use crate::server::Rig;
use crate::server::{ServeError, Server};
use crate::settings::Settings;
use crate::storage::StoreResult;

/// Turns a test that would hang into one that fails.
pub(super) const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

pub(super) struct Link {
    pub(super) server: ServerHandle,
    to_server: Option<UnboundedSender<Vec<u8>>>,
    from_server: mpsc::Receiver<String>,
    set_aside: VecDeque<Value>,
    thread: Option<JoinHandle<()>>,
    orders: UnboundedSender<Order>,
    /// What its next server will need.
    kept: (Rig, Caller),
}

enum Order {
    Skip(Duration, mpsc::Sender<StoreResult<()>>),
    Die,
}

impl Link {
    pub(super) fn open(server: Server, caller: Caller) -> Result<Self, ServeError> {
        Self::open_on(Rig::default(), server, caller)
    }

    pub(super) fn restart(&mut self, server: Server) -> Result<(), ServeError> {
        let (rig, caller) = (self.kept.0.kill(), self.kept.1.clone());
        let _ = self.orders.send(Order::Die);
        self.thread.take().map(JoinHandle::join);
        Self::open_on(rig, server, caller).map(|next| *self = next)
    }

    #[track_caller]
    pub(super) fn skip(&self, time: Duration) {
        let (report, skipped) = mpsc::channel();
        let _ = self.orders.send(Order::Skip(time, report));
        skipped.recv().expect("the server is running").expect("its store works");
    }

    fn open_on(rig: Rig, mut server: Server, caller: Caller) -> Result<Self, ServeError> {
        server.rig = Some(rig.clone());
        server.settings.make_private();
        // A call of a task tool gives its result, however slow the machine.
        if server.settings.handle_after == Settings::default().handle_after {
            server.settings.handle_after = GIVE_UP_AFTER;
        }
        #[cfg(feature = "sqlite")]
        server.settings.store.get_or_insert_with(|| "memory".into());
        let event_loop =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let (to_server, input) = unbounded_channel();
        let (output, from_server) = mpsc::channel();
        let (report, started) = mpsc::channel();
        let ((orders, given), kept) = (unbounded_channel(), (rig, caller.clone()));
        let thread = std::thread::spawn(move || {
            event_loop.block_on(serve(server, caller, (input, output), given, report));
            event_loop.shutdown_background();
        });
        let server =
            started.recv().map_err(|_| ServeError::Failed("the start panicked".into()))??;
        Ok(Self {
            server,
            to_server: Some(to_server),
            from_server,
            set_aside: VecDeque::new(),
            thread: Some(thread),
            orders,
            kept,
        })
    }

    pub(super) fn send(&self, mut line: Vec<u8>) {
        line.push(b'\n');
        self.to_server.as_ref().inspect(|server| drop(server.send(line)));
    }

    #[track_caller]
    pub(super) fn receive_first(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let place = self.set_aside.iter().position(&is_wanted);
        if let Some(message) = place.and_then(|place| self.set_aside.remove(place)) {
            return message;
        }
        loop {
            let line =
                self.from_server.recv_timeout(GIVE_UP_AFTER).expect("the server sends a message");
            match serde_json::from_str(&line).expect("the server sends JSON") {
                message if is_wanted(&message) => return message,
                other => self.set_aside.push_back(other),
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.to_server = None;
        self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(
    server: Server,
    caller: Caller,
    (mut input, output): (UnboundedReceiver<Vec<u8>>, mpsc::Sender<String>),
    mut orders: UnboundedReceiver<Order>,
    report: mpsc::Sender<Result<ServerHandle, ServeError>>,
) {
    let rig = server.rig.clone().unwrap_or_default();
    let mut running = match server.start_as(ProcessRole::Test).await {
        Ok(running) => running,
        Err(error) => return drop(report.send(Err(error))),
    };
    let (mut to_server, server_input) = tokio::io::duplex(1 << 16);
    let (server_output, from_server) = tokio::io::duplex(1 << 16);
    running.serve_lines(server_input, server_output, caller);
    let _ = report.send(Ok(running.handle()));
    tokio::spawn(async move {
        let mut lines = BufReader::new(from_server).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = output.send(line);
        }
    });
    tokio::spawn(async move {
        while let Some(line) = input.recv().await {
            let _ = to_server.write_all(&line).await;
        }
    });
    loop {
        let order =
            tokio::select! { () = running.stopping() => None, order = orders.recv() => order };
        match order {
            Some(Order::Skip(time, report)) => _ = report.send(running.skip(time).await),
            Some(Order::Die) => return rig.bury(running.identity()).await,
            None => break,
        }
    }
    let _ = running.shutdown().await;
}
