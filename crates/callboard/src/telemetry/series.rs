//! A server's own series, and their text for Prometheus.
//!
//! The exporter writes the text, but its recorder does not hold the values. That would keep every
//! sample until the next upkeep, and it calibrates a clock at start by spinning for up to 200 ms.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use metrics::{Counter, Gauge, Histogram, Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};
use parking_lot::Mutex;

use super::tally::Tally;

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
pub(crate) struct Series {
    families: Arc<Mutex<BTreeMap<&'static str, Family>>>,
    /// How many [`ToolSeries`] there are for each name.
    tools: Arc<Mutex<HashMap<String, usize>>>,
}

/// Keeps a tool's series. They leave with the last of these, so a tool that replaces another of
/// its name counts on from there.
pub(crate) struct ToolSeries {
    series: Series,
    pub(super) tool: String,
}

impl Drop for ToolSeries {
    fn drop(&mut self) {
        let mut tools = self.series.tools.lock();
        let Some(holders) = tools.get_mut(&self.tool) else { return };
        *holders -= 1;
        if *holders > 0 {
            return;
        }
        tools.remove(&self.tool);
        let by_method =
            vec![("mcp_method_name", "tools/call".into()), ("gen_ai_tool_name", self.tool.clone())];
        for start in [vec![("tool", self.tool.clone())], by_method] {
            for Family { members, .. } in self.series.families.lock().values_mut() {
                let keys = members.range(start.clone()..).map(|(labels, _)| labels);
                let own: Vec<_> =
                    keys.take_while(|labels| labels.starts_with(&start)).cloned().collect();
                own.iter().for_each(|labels| drop(members.remove(labels)));
            }
        }
    }
}

#[derive(Clone)]
struct Family {
    /// Its type, by Prometheus's name.
    kind: &'static str,
    help: &'static str,
    members: BTreeMap<Vec<(&'static str, String)>, Value>,
}

#[derive(Clone)]
enum Value {
    Tally(Arc<Tally>),
    /// The bits of a float.
    Level(Arc<AtomicU64>),
}

impl Series {
    pub(super) fn of_tool(&self, tool: &str) -> ToolSeries {
        *self.tools.lock().entry(tool.into()).or_default() += 1;
        ToolSeries { series: self.clone(), tool: tool.into() }
    }

    pub(crate) fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Counter {
        Counter::from_arc(self.tally("counter", name, help, labels, &[]))
    }

    /// Its buckets follow from the unit that its name ends in.
    pub(crate) fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Histogram {
        let edges: &[f64] = if name.ends_with("_tokens") { &TOKENS } else { &SECONDS };
        Histogram::from_arc(self.tally("histogram", name, help, labels, edges))
    }

    pub(crate) fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Gauge {
        self.level("gauge", name, help, labels)
    }

    /// A counter that is set from a total that something else keeps.
    pub(super) fn total(&self, name: &'static str, help: &'static str) -> Gauge {
        self.level("counter", name, help, &[])
    }

    fn tally(
        &self,
        kind: &'static str,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
        edges: &'static [f64],
    ) -> Arc<Tally> {
        match self.find_or_add(kind, name, help, labels, Value::Tally(Tally::new(edges).into())) {
            Value::Tally(tally) => tally,
            Value::Level(_) => unreachable!("{name} has two types"),
        }
    }

    fn level(
        &self,
        kind: &'static str,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
    ) -> Gauge {
        match self.find_or_add(kind, name, help, labels, Value::Level(Arc::default())) {
            Value::Level(bits) => Gauge::from_arc(bits),
            Value::Tally(_) => unreachable!("{name} has two types"),
        }
    }

    fn find_or_add(
        &self,
        kind: &'static str,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
        new: Value,
    ) -> Value {
        let labels = labels.iter().map(|&(label, value)| (label, value.to_owned())).collect();
        let mut families = self.families.lock();
        let family = families.entry(name).or_insert(Family { kind, help, members: [].into() });
        family.members.entry(labels).or_insert(new).clone()
    }

    pub(super) fn render(&self) -> String {
        // Copied, so that a request that makes a series does not wait for the text.
        let families = self.families.lock().clone();
        let mut text = String::new();
        for (name, Family { kind, help, members }) in families {
            write_help_line(&mut text, name, None, None, help);
            write_type_line(&mut text, name, None, None, kind);
            for (labels, value) in members {
                value.write(name, &label_set(labels), &mut text);
            }
            text.push('\n');
        }
        text
    }
}

impl Value {
    fn write(&self, name: &str, labels: &LabelSet, text: &mut String) {
        type Shown<'a> = &'a dyn std::fmt::Display;
        let mut line = |suffix, edge: Option<Shown<'_>>, value: Shown<'_>| {
            write_metric_line(text, name, suffix, labels, edge.map(|it| ("le", it)), value, None);
        };
        match self {
            Self::Level(bits) => line(None, None, &f64::from_bits(bits.load(Relaxed))),
            Self::Tally(tally) if tally.edges.is_empty() => line(None, None, &tally.bucket(0)),
            Self::Tally(tally) => {
                let edges = tally.edges.iter().map(|edge| edge as Shown<'_>).chain([&"+Inf" as _]);
                let mut count = 0;
                for (place, edge) in edges.enumerate() {
                    count += tally.bucket(place);
                    line(Some("bucket"), Some(edge), &count);
                }
                line(Some("sum"), None, &tally.sum());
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
