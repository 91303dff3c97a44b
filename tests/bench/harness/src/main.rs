//! Measures Callboard beside other MCP servers. docs/benchmarks.md describes the method.

mod call;
mod check;
mod client;
mod collector;
mod cores;
mod credentials;
mod figure;
mod http;
mod latency;
mod load;
mod postgres;
mod process;
mod proof;
mod protocol;
mod report;
mod row;
mod schedule;
mod scratch;
mod server;
mod summary;
mod tasks;
mod template;
mod text;
mod trial;
mod usage;
mod verify;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::cores::Cores;
use crate::row::Row;
use crate::scratch::Scratch;
use crate::server::Server;
use crate::tasks::Stocks;
use crate::trial::Setup;
use crate::workload::Workload;

/// Measures Callboard beside other MCP servers and prints a Markdown table for each workload.
#[derive(Parser)]
struct Options {
    /// Workloads to run [default: all]
    workloads: Vec<Workload>,
    /// Servers to measure, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Server>,
    /// Runs for each server and workload; the tables show medians
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Length of one timed run
    #[arg(long, default_value = "1.5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Let the server and the load generator share all cores, rather than have one each
    #[arg(long)]
    unpinned: bool,
    /// The folder that tests/bench/run builds the servers in
    #[arg(long, default_value = "target")]
    target_dir: PathBuf,
    /// A folder on a disk, in which the servers' stores are made and removed
    #[arg(long, default_value = "/var/tmp")]
    scratch_dir: PathBuf,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    anyhow::ensure!(!duration.is_zero(), "must be more than zero");
    Ok(duration)
}

// One thread: the load generator has one core.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    allow_many_connections()?;
    let servers = chosen_or_all(&options.servers, server::ALL);
    let cores = if options.unpinned { Cores::Shared } else { Cores::claim()? };
    let scratch = Scratch::under(&options.scratch_dir)?;
    let setup = Setup { cores, scratch, target_dir: options.target_dir, duration: options.seconds };
    let mut exit = ExitCode::SUCCESS;
    for workload in chosen_or_all(&options.workloads, workload::ALL) {
        let rows = compare(&setup, workload, servers, options.rounds).await;
        if rows.is_empty() {
            continue;
        }
        println!("{}", report::table(workload, &rows));
        if rows.iter().any(|row| row.samples.is_err()) {
            exit = ExitCode::FAILURE;
        }
    }
    Ok(exit)
}

/// The servers inherit the higher limit.
fn allow_many_connections() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

fn chosen_or_all<'a, T>(chosen: &'a [T], all: &'a [T]) -> &'a [T] {
    if chosen.is_empty() { all } else { chosen }
}

/// Lets the servers take turns, so that a slow spell on the machine falls on all of them.
async fn compare(setup: &Setup, workload: &Workload, servers: &[Server], rounds: u32) -> Vec<Row> {
    let mut rows = Vec::new();
    for &server in servers.iter().filter(|server| workload.roles.contains(&server.role)) {
        let new_row = |&case| Row { server, case, samples: Ok(Vec::new()) };
        rows.extend(workload.cases.iter().map(new_row));
    }
    let rounds = if rows.iter().all(|row| row.case.trial.runs_once()) { 1 } else { rounds };
    let mut stocks = Stocks::default();
    for round in 1..=rounds {
        eprintln!("{}: round {round} of {rounds}", workload.name);
        for row in &mut rows {
            let Ok(samples) = &mut row.samples else {
                continue;
            };
            match trial::run(setup, &row.server, &row.case, &mut stocks).await {
                Ok(sample) => samples.push(sample),
                Err(error) => row.samples = Err(error),
            }
        }
    }
    rows
}
