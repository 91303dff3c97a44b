//! Counts that many threads add to at once, without sharing a cache line.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use metrics::{CounterFn, GaugeFn, HistogramFn};

/// With more threads than this, a few share each stripe.
const STRIPES: usize = 16;

thread_local! {
    static STRIPE: usize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        THREADS.fetch_add(1, Relaxed) % STRIPES
    };
}

/// A histogram, or with no edges a counter. It takes little room until it is used.
pub(super) struct Tally {
    pub(super) edges: &'static [f64],
    stripes: OnceLock<Box<[OnceLock<Stripe>; STRIPES]>>,
}

/// The samples up to each edge and above the one before, those above all, and the bits of their sum.
type Stripe = Box<[AtomicU64]>;

impl Tally {
    pub(super) fn new(edges: &'static [f64]) -> Self {
        Self { edges, stripes: OnceLock::new() }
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
