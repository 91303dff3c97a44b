//! Closed-loop load: each reply is checked, counted and followed by the next request.

mod http;
mod stdio;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::http::HttpLoad;
use self::stdio::StdioLoad;
use crate::call::Call;
use crate::latency::Latencies;
use crate::process::Endpoint;
use crate::protocol::Ids;
use crate::workload::Transport;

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
            (Endpoint::Http(target), Transport::Http { era, connections }) => {
                Ok(Self::Http(HttpLoad::open(&target, era, connections, call, ids).await?))
            }
            (Endpoint::Stdio(pipes), Transport::Stdio { in_flight }) => {
                Ok(Self::Stdio(StdioLoad::new(pipes, in_flight, call, ids)))
            }
            _ => unreachable!("the server was started for this transport"),
        }
    }

    /// Sends requests for `duration`, or one round if that is longer, and waits for every reply.
    pub async fn run(&mut self, duration: Duration) -> Result<Tally> {
        let until = Instant::now() + duration;
        match self {
            Self::Http(load) => load.run(until).await,
            Self::Stdio(load) => load.run(until).await,
        }
    }
}

/// The correct replies of one run.
pub struct Tally {
    pub latencies: Latencies,
    pub reply_bytes: usize,
}

impl Tally {
    fn new() -> Result<Self> {
        Ok(Self { latencies: Latencies::new()?, reply_bytes: 0 })
    }

    fn record(&mut self, latency: Duration, reply: &[u8]) -> Result<()> {
        self.reply_bytes += reply.len();
        self.latencies.record(latency)
    }
}
