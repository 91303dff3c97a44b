//! The spread of a run's waiting times.

use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::figure::micros;

pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Self> {
        Ok(Self(Histogram::new(3)?))
    }

    pub fn record(&mut self, latency: Duration) -> Result<()> {
        Ok(self.0.record(latency.as_nanos().try_into()?)?)
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn micros_at(&self, quantile: f64) -> f64 {
        micros(Duration::from_nanos(self.0.value_at_quantile(quantile)))
    }
}
