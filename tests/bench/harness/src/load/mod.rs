//! Closed-loop load: each reply is checked, counted and followed by the next request.

mod http;
mod stdio;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;

use self::http::HttpLoad;
use self::stdio::StdioLoad;
use crate::call::Call;
use crate::process::Endpoint;
use crate::protocol::Ids;
use crate::workload::Transport;

/// How long a server may keep the harness waiting before its run fails.
const PATIENCE: Duration = Duration::from_secs(20);

pub enum Load {
    Http(HttpLoad),
    Stdio(StdioLoad),
}

impl Load {
    /// Opens the connections, and their sessions if the era has them.
    pub async fn open(
        endpoint: Endpoint,
        transport: Transport,
        call: Call,
        ids: Ids,
    ) -> Result<Self> {
        match (endpoint, transport) {
            (Endpoint::Http(address), Transport::Http { era, connections }) => {
                let opening = HttpLoad::open(address, era, connections, call, ids);
                Ok(Self::Http(within(PATIENCE, opening).await?))
            }
            (Endpoint::Stdio(pipes), Transport::Stdio { in_flight }) => {
                Ok(Self::Stdio(StdioLoad::new(pipes, in_flight, call, ids)))
            }
            _ => unreachable!("the server was started for this transport"),
        }
    }

    /// Sends requests for `duration`, then waits for the replies still due.
    pub async fn run(&mut self, duration: Duration) -> Result<Tally> {
        let until = Instant::now() + duration;
        let limit = duration + PATIENCE;
        match self {
            Self::Http(load) => within(limit, load.run(until)).await,
            Self::Stdio(load) => within(limit, load.run(until)).await,
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.context("the server stopped answering")?
}

/// The correct replies of one run.
pub struct Tally {
    latency_nanos: Histogram<u64>,
    pub reply_bytes: usize,
}

impl Tally {
    fn new() -> Result<Self> {
        Ok(Self { latency_nanos: Histogram::new(3)?, reply_bytes: 0 })
    }

    fn record(&mut self, latency: Duration, reply: &[u8]) -> Result<()> {
        self.reply_bytes += reply.len();
        Ok(self.latency_nanos.record(latency.as_nanos().try_into()?)?)
    }

    pub fn calls(&self) -> u64 {
        self.latency_nanos.len()
    }

    pub fn p99(&self) -> Duration {
        Duration::from_nanos(self.latency_nanos.value_at_quantile(0.99))
    }
}
