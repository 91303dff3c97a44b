//! Seeded property tests of the parsers that read what clients send.

mod framing;
mod messages;
mod outlines;
mod spelling;
mod templates;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, so that a failure always repeats.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
