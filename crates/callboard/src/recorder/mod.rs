//! The `metrics` recorder, which holds the server's series and those of its author.
//!
//! The exporter writes the text, but its own recorder is not used. That keeps every sample until
//! an upkeep, reads a clock for each, and calibrates that clock by spinning for up to 200 ms.

mod scrape;
mod tally;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use metrics::{Key, KeyName, Label, Metadata, SharedString, Unit};
use parking_lot::Mutex;

use scrape::Reading;
pub(crate) use scrape::Scrape;
use tally::Tallies;

pub(crate) type Labels<'a> = [(&'static str, &'a str)];

/// Gives handles that update a series with no lookup and no lock.
#[derive(Clone)]
pub(crate) struct Recorder(Arc<Inner>);

struct Inner {
    registry: metrics_util::registry::Registry<Key, Tallies>,
    /// Each family's type and help, as they were first described.
    help: Mutex<HashMap<KeyName, (&'static str, SharedString)>>,
    /// By the name of the tool that each is for.
    groups: Mutex<HashMap<String, Weak<Series>>>,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        let registry = metrics_util::registry::Registry::new(Tallies);
        Self(Arc::new(Inner { registry, help: Mutex::default(), groups: Mutex::default() }))
    }

    /// The series of a tool, or with no name the server's. A tool that replaces another of its
    /// name gets the same, and so counts on from there.
    pub(crate) fn series(&self, tool: &str) -> Arc<Series> {
        let mut groups = self.0.groups.lock();
        groups.get(tool).and_then(Weak::upgrade).unwrap_or_else(|| {
            let series =
                Series { recorder: self.clone(), tool: tool.into(), keys: Mutex::default() };
            let series = Arc::new(series);
            groups.insert(tool.into(), Arc::downgrade(&series));
            series
        })
    }

    pub(crate) fn collect(&self, scrape: &mut Scrape) {
        let Inner { registry, help, .. } = &*self.0;
        // Copied, so that a call that makes a series does not wait for the text.
        let help = help.lock().clone();
        let mut add = |key: Key, sample: Reading| match help.get(key.name()) {
            Some((kind, _)) if *kind != sample.kind() => {}
            described => _ = scrape.add(&key, described.map_or("", |(_, help)| help), sample),
        };
        for (key, tally) in registry.get_histogram_handles() {
            add(key, Reading::Histogram(tally));
        }
        for (key, bits) in registry.get_gauge_handles() {
            add(key, Reading::Gauge(f64::from_bits(bits.load(Relaxed))));
        }
        for (key, tally) in registry.get_counter_handles() {
            add(key, Reading::Counter(tally.bucket(0) as f64));
        }
    }
}

/// Writes what is the same for each kind of series.
macro_rules! kinds {
    ($($method:ident -> $handle:ident: $describe:ident $register:ident $find:ident;)*) => {
        impl metrics::Recorder for Recorder {$(
            fn $describe(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
                self.0.help.lock().entry(name).or_insert((stringify!($method), help));
            }

            fn $register(&self, key: &Key, _: &Metadata<'_>) -> metrics::$handle {
                self.0.registry.$find(&key.to_retained(), |it| it.clone().into())
            }
        )*}

        impl Series {$(
            pub(crate) fn $method(
                &self,
                name: &'static str,
                help: &'static str,
                labels: &Labels<'_>,
            ) -> metrics::$handle {
                metrics::Recorder::$describe(&self.recorder, name.into(), None, help.into());
                let key = key_of(name, labels);
                let handle = self.recorder.0.registry.$find(&key, |it| it.clone().into());
                self.keys.lock().insert(key);
                handle
            }
        )*}
    };
}

kinds! {
    counter -> Counter: describe_counter register_counter get_or_create_counter;
    gauge -> Gauge: describe_gauge register_gauge get_or_create_gauge;
    histogram -> Histogram: describe_histogram register_histogram get_or_create_histogram;
}

fn key_of(name: &'static str, labels: &Labels<'_>) -> Key {
    let labels = labels.iter().map(|&(label, value)| Label::new(label, value.to_owned()));
    Key::from_parts(name, labels.collect::<Vec<_>>())
}

/// Makes series that leave the recorder when this is dropped.
pub(crate) struct Series {
    recorder: Recorder,
    pub(crate) tool: String,
    keys: Mutex<HashSet<Key>>,
}

impl Drop for Series {
    fn drop(&mut self) {
        let Inner { registry, groups, .. } = &*self.recorder.0;
        let mut groups = groups.lock();
        // Unless a tool of the same name has come meanwhile.
        if groups.get(&self.tool).is_some_and(|known| std::ptr::eq(known.as_ptr(), self)) {
            groups.remove(&self.tool);
            for key in self.keys.get_mut().iter() {
                let _ = registry.delete_counter(key)
                    || registry.delete_gauge(key)
                    || registry.delete_histogram(key);
            }
        }
    }
}
