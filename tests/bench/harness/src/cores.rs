//! Keeps the server and the load generator on separate cores, unless asked not to.

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub enum Cores {
    Pinned {
        server: usize,
        generator: usize,
    },
    /// Both may use every core.
    Shared,
}

impl Cores {
    /// Takes the first two cores that this process may use, and moves to the second.
    pub fn claim() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        let pair = cores.next().zip(cores.next());
        let (server, generator) = pair.context("the benchmark needs two cores")?;
        move_to(generator)?;
        Ok(Self::Pinned { server, generator })
    }

    /// Runs `spawn` on the server's core. A child inherits that from its first instruction, so
    /// it also sizes its thread pools for one core.
    pub fn on_server_core<T>(&self, spawn: impl FnOnce() -> T) -> Result<T> {
        let &Self::Pinned { server, generator } = self else { return Ok(spawn()) };
        move_to(server)?;
        let spawned = spawn();
        move_to(generator)?;
        Ok(spawned)
    }
}

fn move_to(core: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(core)?;
    Ok(sched_setaffinity(THIS_THREAD, &only)?)
}
