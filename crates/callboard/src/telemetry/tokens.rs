//! How much of a model's context some text takes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use callboard_protocol::{ContentKind, ToolResult};
use callboard_tokens::estimate;
use metrics::{Counter, Gauge, Histogram};

use crate::recorder::Series;

/// A few seconds of work for an exact tokenizer. Past it, texts are estimated instead.
const MOST_UNCOUNTED_BYTES: usize = 32 << 20;
/// What a queued count takes besides its text.
const OVERHEAD: usize = 128;

/// Counts tokens for the metrics in place of the built-in estimate. It runs on a thread of its
/// own, so it may be slow.
pub trait TokenCounter: Send + 'static {
    /// Its name in `callboard_tokenizer_info`.
    fn name(&self) -> &str;

    /// The tokens in `text`.
    fn count(&mut self, text: &str) -> usize;
}

/// The exact count in OpenAI's o200k vocabulary, which is loaded on first use.
#[cfg(feature = "exact-tokens")]
#[derive(Clone, Copy, Debug)]
pub struct O200k;

#[cfg(feature = "exact-tokens")]
impl TokenCounter for O200k {
    fn name(&self) -> &str {
        "o200k"
    }

    fn count(&mut self, text: &str) -> usize {
        tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
    }
}

/// Counts tokens into metrics: at once by the estimate, or later by a [`TokenCounter`].
pub(crate) struct Tokens(Option<Background>);

struct Background {
    name: String,
    jobs: mpsc::Sender<Job>,
    uncounted: Arc<AtomicUsize>,
    estimated: Counter,
}

struct Job {
    texts: Vec<String>,
    bytes: usize,
    record: Box<dyn FnOnce(f64) + Send>,
}

impl Tokens {
    pub(crate) fn new(
        counter: Option<Box<dyn TokenCounter>>,
        series: &Series,
    ) -> std::io::Result<Self> {
        let help = "Texts that were estimated because the token counter was behind or failed.";
        let estimated = series.counter("callboard_token_counts_estimated_total", help, &[]);
        let Some(mut counter) = counter else { return Ok(Self(None)) };
        let (jobs, queue) = mpsc::channel::<Job>();
        let (name, uncounted) = (counter.name().to_owned(), Arc::<AtomicUsize>::default());
        let background =
            Background { name, jobs, uncounted: uncounted.clone(), estimated: estimated.clone() };
        std::thread::Builder::new().name("callboard-count".into()).spawn(move || {
            for job in queue {
                let count = |text: &String| {
                    let counted = catch_unwind(AssertUnwindSafe(|| counter.count(text)));
                    counted
                        .inspect_err(|_| estimated.increment(1))
                        .unwrap_or_else(|_| estimate(text))
                };
                (job.record)(job.texts.iter().map(count).sum::<usize>() as f64);
                uncounted.fetch_sub(job.bytes, Relaxed);
            }
        })?;
        Ok(Self(Some(background)))
    }

    pub(crate) fn name(&self) -> &str {
        self.0.as_ref().map_or("estimate", |background| &background.name)
    }

    pub(crate) fn record_input(&self, arguments: &str, into: &Histogram) {
        if !self.defer([arguments].into_iter(), || recorder(into)) {
            into.record(estimate(arguments) as f64);
        }
    }

    /// Gives the estimate.
    pub(crate) fn record_output(&self, result: &ToolResult, into: &Histogram) -> usize {
        let tokens = texts_in(result).map(estimate).sum();
        if !self.defer(texts_in(result), || recorder(into)) {
            into.record(tokens as f64);
        }
        tokens
    }

    pub(crate) fn record_definition(&self, json: &str, into: &Gauge) {
        into.set(estimate(json) as f64);
        self.defer([json].into_iter(), || {
            let into = into.clone();
            Box::new(move |tokens| into.set(tokens))
        });
    }

    /// Says whether the counter will take these.
    fn defer<'a>(
        &self,
        texts: impl Iterator<Item = &'a str> + Clone,
        record: impl FnOnce() -> Box<dyn FnOnce(f64) + Send>,
    ) -> bool {
        let Some(Background { jobs, uncounted, estimated, .. }) = &self.0 else { return false };
        if uncounted.load(Relaxed) > MOST_UNCOUNTED_BYTES {
            estimated.increment(1);
            return false;
        }
        let bytes = OVERHEAD + texts.clone().map(str::len).sum::<usize>();
        uncounted.fetch_add(bytes, Relaxed);
        jobs.send(Job { texts: texts.map(Into::into).collect(), bytes, record: record() }).is_ok()
    }
}

fn recorder(histogram: &Histogram) -> Box<dyn FnOnce(f64) + Send> {
    let histogram = histogram.clone();
    Box::new(move |tokens| histogram.record(tokens))
}

/// What the model reads, once: not the text's structured twin, and no base64.
fn texts_in(result: &ToolResult) -> impl Iterator<Item = &str> + Clone {
    let in_blocks = result.content.iter().flat_map(|block| match &block.kind {
        ContentKind::ResourceLink(link) => [Some(&*link.uri), Some(&*link.name)],
        _ => [block.readable_text(), None],
    });
    let structured = result.structured_content.as_ref().filter(|_| result.content.is_empty());
    in_blocks.flatten().chain(structured.map(|json| json.get()))
}
