//! The figures that a run gives, and the columns that more than one module names.

use std::time::Duration;

/// All the figures of one run, in the order of their columns.
pub type Sample = Vec<(Column, f64)>;

#[derive(Clone, Copy, PartialEq)]
pub struct Column {
    pub heading: &'static str,
    pub decimals: usize,
}

pub const RATE: Column = column("Calls/s", 0);
pub const STEPS: Column = column("Steps/s", 0);
pub const CPU: Column = column("CPU a call (µs)", 1);
pub const CPU_TO_OPEN: Column = column("CPU to open (µs)", 1);
pub const CPU_A_NOTIFICATION: Column = column("CPU a notification (ms)", 2);
pub const FIRST_REPLY: Column = column("First reply (ms)", 1);
pub const P50: Column = column("p50 (µs)", 0);
pub const P99: Column = column("p99 (µs)", 0);
pub const MEMORY_EACH: Column = column("Memory each (KiB)", 2);
pub const IDLE_MEMORY: Column = column("Idle memory (MiB)", 1);
pub const PEAK_MEMORY: Column = column("Peak memory (MiB)", 1);
pub const CORE_BUSY: Column = column("Core busy (%)", 0);

pub const fn column(heading: &'static str, decimals: usize) -> Column {
    Column { heading, decimals }
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
