//! A server's own recorder.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};

/// From a call that does nothing to a job that runs all night.
const SECONDS: [f64; 26] = [
    0.000_025, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5,
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0, 86_400.0,
];
/// With edges at the limits of common hosts: 10,000 and 25,000.
const TOKENS: [f64; 14] =
    [10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 2.5e4, 1e5, 2.5e5, 1e6];

/// Describes and registers series in one step.
#[derive(Clone)]
pub(crate) struct Series {
    recorder: Arc<PrometheusRecorder>,
}

macro_rules! register {
    ($($method:ident -> $handle:ty: $describe:ident, $register:ident;)*) => {$(
        pub(crate) fn $method(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &str)]) -> $handle {
            let labels: Vec<_> = labels.iter().map(|&(label, value)| Label::new(label, value.to_owned())).collect();
            self.recorder.$describe(name.into(), None, help.into());
            self.recorder.$register(&Key::from_parts(name, labels), &Metadata::new("callboard", Level::INFO, None))
        }
    )*};
}

impl Series {
    pub(super) fn new() -> Self {
        let builder = (PrometheusBuilder::new().set_buckets(&SECONDS)).and_then(|builder| {
            builder.set_buckets_for_metric(Matcher::Suffix("_tokens".into()), &TOKENS)
        });
        Self { recorder: Arc::new(builder.expect("the buckets are not empty").build_recorder()) }
    }

    register! {
        counter -> Counter: describe_counter, register_counter;
        gauge -> Gauge: describe_gauge, register_gauge;
        histogram -> Histogram: describe_histogram, register_histogram;
    }

    pub(super) fn render(&self) -> String {
        self.recorder.handle().render()
    }

    /// Folds raw samples into their buckets. Without this they pile up until a scrape.
    pub(crate) fn upkeep(&self) {
        self.recorder.handle().run_upkeep();
    }
}
