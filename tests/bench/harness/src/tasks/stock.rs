//! Stores of completed tasks, each filled once through the server and copied for every run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::time::timeout;

use super::{BATCH, Clients};
use crate::latency::Latencies;
use crate::process::Process;
use crate::server::Server;
use crate::trial::Setup;
use crate::workload::Case;

const FILL_LIMIT: Duration = Duration::from_secs(600);
/// Where a server keeps its store, within its state folder.
const STORE_FOLDER: &str = "callboard";

/// The stocks made so far, by their number of tasks.
#[derive(Default)]
pub struct Stocks(HashMap<usize, Stock>);

pub struct Stock {
    pub tasks: Vec<String>,
    state: TempDir,
}

impl Stocks {
    pub async fn of(
        &mut self,
        count: usize,
        setup: &Setup,
        server: &Server,
        case: &Case,
    ) -> Result<&Stock> {
        Ok(match self.0.entry(count) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                eprintln!("storing {count} tasks");
                let state = setup.scratch.folder()?;
                let mut process = Process::start(setup, server, case, state.path())?;
                let tasks = timeout(FILL_LIMIT, fill(&mut process, case, count)).await;
                let tasks = tasks.context("filling the store took too long").flatten();
                entry.insert(Stock { tasks: process.finish(tasks).await?, state })
            }
        })
    }
}

impl Stock {
    pub fn copy_to(&self, state: &Path) -> Result<()> {
        let folder = state.join(STORE_FOLDER);
        fs::create_dir(&folder)?;
        for file in fs::read_dir(self.state.path().join(STORE_FOLDER))? {
            let file = file?;
            let copy = folder.join(file.file_name());
            fs::copy(file.path(), &copy)?;
            // Or else the server's first flush would pay for the copy.
            File::open(copy)?.sync_all()?;
        }
        Ok(())
    }
}

async fn fill(process: &mut Process, case: &Case, count: usize) -> Result<Vec<String>> {
    let target = process.ready_over_http().await?;
    let mut clients = Clients::connect(process, target, case.transport.width()).await?;
    let (until, mut latencies) = (Instant::now() + FILL_LIMIT, Latencies::new()?);
    for made in (0..count).step_by(BATCH) {
        clients.make(BATCH.min(count - made), until, &mut latencies).await?;
    }
    process.shut_down().await?;
    Ok(clients.made)
}
