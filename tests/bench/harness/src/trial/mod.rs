//! One run: a fresh server, and one of the ways to measure it.

mod closed_loop;
mod in_flight;
mod listeners;
mod overload;
mod sessions;
mod start;
mod steady;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::timeout;

use crate::cores::Cores;
use crate::figure::Sample;
use crate::process::Process;
use crate::server::Server;
use crate::workload::Case;

/// Long enough to fill buffers, pools and lazily built tables.
const WARM_UP: Duration = Duration::from_millis(300);
/// How much longer than its timed part a run may take before it fails.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy)]
pub enum Trial {
    /// The case's call, as fast as the server answers.
    ClosedLoop,
    /// The case's call, this many times a second.
    Steady {
        rate: u32,
    },
    /// The case's call, once, as soon as the server will take it.
    Start,
    /// Opens sessions, leaves them idle, then makes the case's call in each.
    Sessions {
        count: usize,
    },
    /// One listener on each connection.
    Listeners,
    /// One long call on each connection.
    InFlight,
    Overload,
}

pub struct Setup {
    pub cores: Cores,
    pub target_dir: PathBuf,
    pub duration: Duration,
}

/// What a trial has to work with.
struct Run<'a> {
    process: &'a mut Process,
    server: &'a Server,
    case: &'a Case,
    duration: Duration,
}

impl Trial {
    /// Whether one round is enough: these are long, and are about memory, which varies little.
    pub fn runs_once(self) -> bool {
        matches!(self, Self::InFlight | Self::Overload | Self::Sessions { .. })
    }

    async fn measure(self, run: Run<'_>) -> Result<Sample> {
        match self {
            Self::ClosedLoop => closed_loop::measure(run).await,
            Self::Steady { rate } => steady::measure(run, rate).await,
            Self::Start => start::measure(run).await,
            Self::Sessions { count } => sessions::measure(run, count).await,
            Self::Listeners => listeners::measure(run).await,
            Self::InFlight => in_flight::measure(run).await,
            Self::Overload => overload::measure(run).await,
        }
    }
}

pub async fn run(setup: &Setup, server: &Server, case: &Case) -> Result<Sample> {
    let mut process = Process::start(server, case, &setup.target_dir, &setup.cores)?;
    let run = Run { process: &mut process, server, case, duration: setup.duration };
    // Overload is the longest trial.
    let limit = setup.duration * overload::STRETCH + PATIENCE;
    let sample = timeout(limit, case.trial.measure(run)).await;
    let sample = sample.context("the server stopped answering").flatten();
    let sample = sample.map_err(|error| match process.last_log_line() {
        Some(line) => anyhow!("{error:#} (its log ends `{line}`)"),
        None => error,
    });
    let stopped = process.stop().await;
    sample.and_then(|sample| stopped.map(|()| sample))
}
