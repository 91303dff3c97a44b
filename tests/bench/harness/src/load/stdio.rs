//! Load over stdio, for calls whose whole reply is one line.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use memchr::memchr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Tally;
use crate::call::Call;
use crate::check::Checker;
use crate::process::Pipes;
use crate::protocol::{self, Era, FIRST_ID, Ids};
use crate::template::Template;

/// All that a Linux pipe holds.
const READ_SPACE: usize = 64 << 10;

pub struct StdioLoad {
    pipes: Pipes,
    in_flight: usize,
    request: Template,
    ids: Ids,
    checker: Checker,
}

impl StdioLoad {
    pub fn new(pipes: Pipes, in_flight: usize, call: Call, ids: Ids) -> Self {
        let line = protocol::request(call, Era::Modern) + "\n";
        Self {
            pipes,
            in_flight,
            request: Template::new(line.into_bytes(), FIRST_ID),
            ids,
            checker: Checker::new(call),
        }
    }

    pub async fn run(&mut self, until: Instant) -> Result<Tally> {
        let mut tally = Tally::new()?;
        let mut sent_at = HashMap::new();
        let mut unsent = Vec::new();
        let mut unread = BytesMut::new();
        loop {
            let now = Instant::now();
            let may_send = now < until || tally.latencies.count() == 0;
            while may_send && sent_at.len() < self.in_flight {
                let id = self.ids.next();
                self.request.write(id, &mut unsent);
                sent_at.insert(id, now);
            }
            if sent_at.is_empty() {
                return Ok(tally);
            }
            self.transfer(&mut unsent, &mut unread).await?;
            while let Some(end) = memchr(b'\n', &unread) {
                let reply = &unread[..end];
                let id = self.checker.check(reply)?;
                let sent = sent_at.remove(&id).context("a reply had an unknown id")?;
                tally.record(sent.elapsed(), reply)?;
                unread.advance(end + 1);
            }
        }
    }

    /// Writes or reads, whichever is possible first: waiting on one alone could fill both pipes.
    async fn transfer(&mut self, unsent: &mut Vec<u8>, unread: &mut BytesMut) -> Result<()> {
        unread.reserve(READ_SPACE);
        tokio::select! {
            biased;
            written = self.pipes.input.write(unsent), if !unsent.is_empty() => {
                unsent.drain(..written?);
            }
            read = self.pipes.output.read_buf(unread) => {
                ensure!(read? > 0, "the server closed its output");
            }
        }
        Ok(())
    }
}
