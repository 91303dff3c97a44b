//! One run: a fresh server, and one of the ways to measure it.

mod authenticated;
mod closed_loop;
mod hosted;
mod in_flight;
mod listeners;
mod overload;
mod sessions;
mod start;
mod steady;
mod stored_tasks;
mod tasks;
mod traced;
mod workflows;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;

use crate::cores::Cores;
use crate::figure::Sample;
use crate::process::Process;
use crate::scratch::Scratch;
use crate::server::Server;
use crate::tasks::Stocks;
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
    /// Small tasks, as fast as the server acknowledges them.
    Tasks,
    /// `tasks/get`, from the start of a server whose store has this many tasks.
    StoredTasks {
        count: usize,
    },
    /// One workflow of so many steps after another, on each connection.
    Workflows {
        steps: u64,
    },
    /// So many tasks that sleep for a day.
    Sleepers {
        count: usize,
    },
    /// A closed loop, and then a call with no credentials, which must be refused.
    Authenticated,
    /// A closed loop, and then a count of the spans that arrived.
    Traced,
    /// A closed loop that tells the server's CPU from its child's.
    Hosted,
}

pub struct Setup {
    pub cores: Cores,
    pub scratch: Scratch,
    pub target_dir: PathBuf,
    pub duration: Duration,
}

/// What a trial has to work with.
struct Run<'a> {
    process: &'a mut Process,
    server: &'a Server,
    case: &'a Case,
    duration: Duration,
    /// The tasks that were in the store when the server started.
    stored: &'a [String],
}

impl Trial {
    /// Whether one round is enough: these are long, and are about memory, which varies little.
    pub fn runs_once(self) -> bool {
        matches!(
            self,
            Self::InFlight | Self::Overload | Self::Sessions { .. } | Self::Sleepers { .. }
        )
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
            Self::Tasks => tasks::measure(run).await,
            Self::StoredTasks { .. } => stored_tasks::measure(run).await,
            Self::Workflows { steps } => workflows::measure(run, steps).await,
            Self::Sleepers { count } => workflows::sleepers(run, count).await,
            Self::Authenticated => authenticated::measure(run).await,
            Self::Traced => traced::measure(run).await,
            Self::Hosted => hosted::measure(run).await,
        }
    }
}

pub async fn run(
    setup: &Setup,
    server: &Server,
    case: &Case,
    stocks: &mut Stocks,
) -> Result<Sample> {
    let state = setup.scratch.folder()?;
    let mut stored: &[String] = &[];
    if let Trial::StoredTasks { count } = case.trial {
        let stock = stocks.of(count, setup, server, case).await?;
        stock.copy_to(state.path())?;
        stored = &stock.tasks;
    }
    let mut process = Process::start(setup, server, case, state.path())?;
    let run = Run { process: &mut process, server, case, duration: setup.duration, stored };
    // Overload is the longest trial.
    let limit = setup.duration * overload::STRETCH + PATIENCE;
    let sample = timeout(limit, case.trial.measure(run)).await;
    process.finish(sample.context("the server stopped answering").flatten()).await
}
