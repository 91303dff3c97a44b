//! The metrics at one moment, and their text for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{self, write_metric_line};

use super::tally::Tally;
use super::{Labels, key_of};
use crate::primitives::Amount;

#[derive(Default)]
pub(crate) struct Scrape(BTreeMap<String, Family>);

struct Family {
    /// Its type, by Prometheus's name.
    kind: &'static str,
    help: String,
    /// By their labels, in whatever order those were given.
    members: BTreeMap<Key, Reading>,
}

pub(super) enum Reading {
    Counter(f64),
    Gauge(f64),
    Histogram(Arc<Tally>),
}

impl Scrape {
    /// Adds to a gauge that is sampled now, and costs nothing between scrapes.
    pub(crate) fn gauge(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &Labels<'_>,
        by: impl Amount,
    ) {
        if let Some(Reading::Gauge(level)) =
            self.add(&key_of(name, labels), help, Reading::Gauge(0.0))
        {
            *level += by.into_f64();
        }
    }

    /// Sets a counter from a total that something else keeps.
    pub(crate) fn total(&mut self, name: &'static str, help: &str, total: f64) {
        self.add(&Key::from_static_name(name), help, Reading::Counter(total));
    }

    /// Gives the sizes of some of the server's own tables.
    pub(crate) fn tables(&mut self, sizes: &[(&str, usize)]) {
        for &(table, size) in sizes {
            let help = "The sizes of the server's own tables.";
            self.gauge("callboard_table_entries", help, &[("table", table)], size);
        }
    }

    /// An author may use any names. What would make Prometheus refuse the whole text is left out,
    /// and of two series that come to have one name the first stays.
    pub(super) fn add(&mut self, key: &Key, help: &str, sample: Reading) -> Option<&mut Reading> {
        let kind = sample.kind();
        let new = || Family { kind, help: help.into(), members: BTreeMap::new() };
        let family = self.0.entry(formatting::sanitize_metric_name(key.name())).or_insert_with(new);
        // The exporter takes a backslash for an escape that is already written.
        let escape = |label: &Label| {
            let name = formatting::sanitize_label_key(label.key());
            let is_reserved = name == "__name__" || name == "le" && kind == "histogram";
            let is_allowed = !name.is_empty() && !is_reserved;
            is_allowed.then(|| Label::new(name, label.value().replace('\\', r"\\")))
        };
        let labels = Key::from_parts("", key.labels().filter_map(escape).collect::<Vec<_>>());
        let is_allowed = family.kind == kind && !key.name().is_empty();
        is_allowed.then(|| family.members.entry(labels).or_insert(sample))
    }

    pub(crate) fn render(self) -> String {
        let mut text = String::new();
        for (name, family) in self.0.into_iter().filter(|(_, it)| !it.members.is_empty()) {
            if !family.help.is_empty() {
                formatting::write_help_line(&mut text, &name, None, None, &family.help);
            }
            formatting::write_type_line(&mut text, &name, None, None, family.kind);
            for (labels, sample) in family.members {
                sample.write(&labels, &name, &mut text);
            }
            text.push('\n');
        }
        text
    }
}

impl Reading {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Counter(_) => "counter",
            Self::Gauge(_) => "gauge",
            Self::Histogram(_) => "histogram",
        }
    }
    fn write(&self, labels: &Key, name: &str, text: &mut String) {
        let labels = LabelSet::from_key_and_global(labels, &Default::default());
        let mut line = |suffix, edge: Option<&dyn Display>, value: &dyn Display| {
            write_metric_line(text, name, suffix, &labels, edge.map(|it| ("le", it)), value, None);
        };
        let tally = match self {
            Self::Counter(value) | Self::Gauge(value) => return line(None, None, value),
            Self::Histogram(tally) => tally,
        };
        let edges = tally.edges.iter().map(|edge| edge as &dyn Display).chain([&"+Inf" as _]);
        let mut count = 0;
        for (place, edge) in edges.enumerate() {
            count += tally.bucket(place);
            line(Some("bucket"), Some(edge), &count);
        }
        line(Some("sum"), None, &tally.sum());
        line(Some("count"), None, &count);
    }
}
