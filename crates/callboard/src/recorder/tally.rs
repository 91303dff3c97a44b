//! Counts that many threads add to at once, without sharing a cache line.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use metrics::{CounterFn, GaugeFn, HistogramFn, Key};

/// From a call that does nothing to a job that runs all night.
const SECONDS: [f64; 26] = [
    0.000_025, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5,
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0, 86_400.0,
];
/// With edges at the limits of common hosts: 10,000 and 25,000.
const TOKENS: [f64; 14] =
    [10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 2.5e4, 1e5, 2.5e5, 1e6];
/// For any other unit.
const DECADES: [f64; 13] = [1e-3, 1e-2, 0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// With more threads than this, a few share each stripe.
const STRIPES: usize = 16;

thread_local! {
    static STRIPE: usize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        THREADS.fetch_add(1, Relaxed) % STRIPES
    };
}

/// Makes the value of each new series. A histogram's buckets follow from the unit in its name.
pub(super) struct Tallies;

impl metrics_util::registry::Storage<Key> for Tallies {
    type Counter = Arc<Tally>;
    type Gauge = Arc<AtomicU64>;
    type Histogram = Arc<Tally>;

    fn counter(&self, _: &Key) -> Arc<Tally> {
        Tally::new(&[])
    }

    fn gauge(&self, _: &Key) -> Arc<AtomicU64> {
        Arc::default()
    }

    fn histogram(&self, key: &Key) -> Arc<Tally> {
        Tally::new(match key.name().rsplit(['_', '.']).next() {
            Some("seconds") => &SECONDS,
            Some("tokens") => &TOKENS,
            _ => &DECADES,
        })
    }
}

/// A histogram, or with no edges a counter. It takes little room until it is used.
pub(super) struct Tally {
    pub(super) edges: &'static [f64],
    stripes: OnceLock<Box<[OnceLock<Stripe>; STRIPES]>>,
}

/// The samples up to each edge and above the one before, those above all, and the bits of their sum.
type Stripe = Box<[AtomicU64]>;

impl Tally {
    fn new(edges: &'static [f64]) -> Arc<Self> {
        Arc::new(Self { edges, stripes: OnceLock::new() })
    }

    /// The samples between this edge and the one before. A counter's value is its bucket 0.
    pub(super) fn bucket(&self, edge: usize) -> u64 {
        self.words(edge).sum()
    }

    pub(super) fn sum(&self) -> f64 {
        self.words(self.edges.len() + 1).map(f64::from_bits).fold(0.0, |sum, part| sum + part)
    }

    fn words(&self, place: usize) -> impl Iterator<Item = u64> {
        let stripes = self.stripes.get().into_iter().flat_map(|stripes| stripes.iter());
        stripes.filter_map(OnceLock::get).map(move |stripe| stripe[place].load(Relaxed))
    }

    fn own_stripe(&self) -> &Stripe {
        let make = || (0..self.edges.len() + 2).map(|_| AtomicU64::default()).collect();
        self.stripes.get_or_init(Box::default)[STRIPE.with(|stripe| *stripe)].get_or_init(make)
    }
}

impl HistogramFn for Tally {
    fn record(&self, sample: f64) {
        let stripe = self.own_stripe();
        stripe[self.edges.iter().take_while(|&&edge| edge < sample).count()].fetch_add(1, Relaxed);
        if sample != 0.0 {
            GaugeFn::increment(&stripe[self.edges.len() + 1], sample);
        }
    }
}

impl CounterFn for Tally {
    fn increment(&self, amount: u64) {
        self.own_stripe()[0].fetch_add(amount, Relaxed);
    }

    fn absolute(&self, total: u64) {
        CounterFn::increment(self, total.saturating_sub(self.bucket(0)));
    }
}
