//! What a process has used, as Linux reports it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// The unit of the times in /proc.
const TICK: Duration = Duration::from_millis(10);
/// Positions in /proc/PID/stat, counting from the field after the name.
const PARENT: usize = 1;
const REAPED_TICKS: [usize; 2] = [13, 14];

#[derive(Clone, Copy)]
pub struct Usage(pub Pid);

impl Usage {
    /// User and system time of all threads and all descendants, ended ones too.
    pub fn cpu_time(self) -> Result<Duration> {
        // The clocks count nanoseconds, so only ended children are counted in ticks.
        let mut total = self.own_cpu_time()?;
        for field in REAPED_TICKS {
            total += TICK * self.stat(field).context("the process is gone")?.try_into()?;
        }
        for child in self.children()? {
            total += child.cpu_time()?;
        }
        Ok(total)
    }

    /// The same without descendants.
    pub fn own_cpu_time(self) -> Result<Duration> {
        Ok(clock_getcpuclockid(self.0)?.now()?.into())
    }

    pub fn resident_kib(self) -> Result<f64> {
        self.status_kib("VmRSS:")
    }

    /// The most memory that was ever resident.
    pub fn peak_mib(self) -> Result<f64> {
        Ok(self.status_kib("VmHWM:")? / 1024.0)
    }

    fn children(self) -> Result<impl Iterator<Item = Self>> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let processes = pids.map(|pid| Self(Pid::from_raw(pid)));
        Ok(processes.filter(move |process| process.stat(PARENT) == Some(self.0.as_raw())))
    }

    fn stat(self, field: usize) -> Option<i32> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).ok()?;
        stat.rsplit_once(')')?.1.split_whitespace().nth(field)?.parse().ok()
    }

    fn status_kib(self, name: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let size = status.lines().find_map(|line| line.strip_prefix(name));
        let size = size.context("the kernel reports no memory")?;
        Ok(size.trim_end_matches("kB").trim().parse()?)
    }
}
