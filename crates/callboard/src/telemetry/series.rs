//! A server's own series, and their text for Prometheus.
//!
//! The exporter writes the text, but its recorder does not hold the values. That would keep every
//! sample until the next upkeep, and it calibrates a clock at start by spinning for up to 200 ms.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use metrics::{Counter, Gauge, GaugeFn, Histogram, HistogramFn, Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};
use parking_lot::Mutex;

/// From a call that does nothing to a job that runs all night.
const SECONDS: [f64; 26] = [
    0.000_025, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5,
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0, 86_400.0,
];
/// With edges at the limits of common hosts: 10,000 and 25,000.
const TOKENS: [f64; 14] =
    [10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 2.5e4, 1e5, 2.5e5, 1e6];

pub(crate) type Labels<'a> = [(&'static str, &'a str)];

/// Makes a series on first use, and gives a handle that updates it with no lookup and no lock.
#[derive(Clone, Default)]
pub(crate) struct Series(Arc<Mutex<BTreeMap<&'static str, Family>>>);

#[derive(Clone)]
struct Family {
    kind: Kind,
    help: &'static str,
    members: BTreeMap<Vec<(&'static str, String)>, Arc<Cells>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Counter,
    /// A counter that need not be a whole number.
    Total,
    Gauge,
    Histogram(&'static [f64]),
}

struct Cells {
    /// A counter's number, or the bits of a float: a gauge's value or a histogram's sum.
    value: Arc<AtomicU64>,
    edges: &'static [f64],
    /// The samples up to each edge and above the one before, and last those above all.
    buckets: Box<[AtomicU64]>,
}

impl HistogramFn for Cells {
    fn record(&self, sample: f64) {
        let bucket = self.edges.iter().take_while(|&&edge| edge < sample).count();
        self.buckets[bucket].fetch_add(1, Relaxed);
        if sample != 0.0 {
            GaugeFn::increment(&self.value, sample);
        }
    }
}

impl Series {
    pub(crate) fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Counter {
        Counter::from_arc(self.cells(Kind::Counter, name, help, labels).value.clone())
    }

    pub(crate) fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Gauge {
        Gauge::from_arc(self.cells(Kind::Gauge, name, help, labels).value.clone())
    }

    /// A counter that is set from a total that something else keeps.
    pub(super) fn total(&self, name: &'static str, help: &'static str) -> Gauge {
        Gauge::from_arc(self.cells(Kind::Total, name, help, &[]).value.clone())
    }

    /// Its buckets follow from the unit that its name ends in.
    pub(crate) fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Histogram {
        let edges: &[f64] = if name.ends_with("_tokens") { &TOKENS } else { &SECONDS };
        Histogram::from_arc(self.cells(Kind::Histogram(edges), name, help, labels))
    }

    fn cells(
        &self,
        kind: Kind,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Arc<Cells> {
        let labels = labels.iter().map(|&(label, value)| (label, value.to_owned())).collect();
        let mut families = self.0.lock();
        let family = families.entry(name).or_insert(Family { kind, help, members: [].into() });
        let make = || {
            let (edges, buckets) = match kind {
                Kind::Histogram(edges) => (edges, edges.len() + 1),
                _ => (&[][..], 0),
            };
            let buckets = (0..buckets).map(|_| AtomicU64::default()).collect();
            Arc::new(Cells { value: Arc::default(), edges, buckets })
        };
        family.members.entry(labels).or_insert_with(make).clone()
    }

    pub(super) fn render(&self) -> String {
        // Copied, so that a request that makes a series does not wait for the text.
        let families = self.0.lock().clone();
        let mut text = String::new();
        for (name, Family { kind, help, members }) in families {
            let type_name = match kind {
                Kind::Counter | Kind::Total => "counter",
                Kind::Gauge => "gauge",
                Kind::Histogram(_) => "histogram",
            };
            write_help_line(&mut text, name, None, None, help);
            write_type_line(&mut text, name, None, None, type_name);
            for (labels, cells) in members {
                cells.write(kind, name, &label_set(labels), &mut text);
            }
            text.push('\n');
        }
        text
    }
}

impl Cells {
    fn write(&self, kind: Kind, name: &str, labels: &LabelSet, text: &mut String) {
        type Shown<'a> = &'a dyn std::fmt::Display;
        let mut line = |suffix, edge: Option<Shown<'_>>, value: Shown<'_>| {
            write_metric_line(text, name, suffix, labels, edge.map(|it| ("le", it)), value, None);
        };
        let value = self.value.load(Relaxed);
        match kind {
            Kind::Counter => line(None, None, &value),
            Kind::Total | Kind::Gauge => line(None, None, &f64::from_bits(value)),
            Kind::Histogram(edges) => {
                let edges = edges.iter().map(|edge| edge as Shown<'_>).chain([&"+Inf" as _]);
                let mut count = 0;
                for (edge, bucket) in edges.zip(&self.buckets) {
                    count += bucket.load(Relaxed);
                    line(Some("bucket"), Some(edge), &count);
                }
                line(Some("sum"), None, &f64::from_bits(value));
                line(Some("count"), None, &count);
            }
        }
    }
}

fn label_set(labels: Vec<(&'static str, String)>) -> LabelSet {
    // The exporter takes a backslash for an escape that is already written.
    let label = |(label, value): (_, String)| Label::new(label, value.replace('\\', r"\\"));
    let key = Key::from_parts("", labels.into_iter().map(label).collect::<Vec<_>>());
    LabelSet::from_key_and_global(&key, &Default::default())
}
