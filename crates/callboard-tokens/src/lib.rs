//! Estimates how many tokens the o200k tokenizer makes of a text, without its vocabulary.
//!
//! ```
//! let tokens = callboard_tokens::estimate(r#"{"query":"notes about the harbour","limit":10}"#);
//! assert!((10..=14).contains(&tokens));
//! ```

#![forbid(unsafe_code)]

mod weights;

use weights::{CONTEXT, UNIT, weigh};

/// Many short windows follow a mixed document better than a few long ones.
const WINDOWS: usize = 64;
const WINDOW: usize = 32;
const SAMPLE: usize = WINDOWS * WINDOW;

/// Up to this length, reading everything costs no more than sampling.
const READ_WHOLE: usize = 2304;
const _: () = assert!(READ_WHOLE >= SAMPLE, "each window needs a part of its own");

/// The approximate number of o200k tokens in `text`: 0 if it is empty, and otherwise between 1 and
/// its length in bytes.
///
/// It reads at most 2,304 bytes of the text, allocates nothing, and always gives a text the same count.
pub fn estimate(text: &str) -> usize {
    let text = text.as_bytes();
    if text.is_empty() {
        return 0;
    }
    let weight = if text.len() <= READ_WHOLE {
        i64::from(weigh([b'\n'; CONTEXT], text))
    } else {
        i64::from(weigh_sample(text)).saturating_mul(text.len() as i64) / SAMPLE as i64
    };
    ((weight + UNIT / 2) / UNIT).clamp(1, text.len() as i64) as usize
}

/// Weighs one window from each of [`WINDOWS`] equal parts of the text.
fn weigh_sample(text: &[u8]) -> i32 {
    const SPAN: usize = CONTEXT + WINDOW;
    let part = |n: usize| (n as u64 * text.len() as u64 / WINDOWS as u64) as usize;

    // Copying first lets the cache misses of a large text overlap.
    let mut spans = [[0; SPAN]; WINDOWS];
    let mut random = text.len() as u64;
    for (n, span) in spans.iter_mut().enumerate() {
        // At a fixed place in its part, every window could meet the same column of a table.
        random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        let room = (part(n + 1) - part(n) - WINDOW + 1) as u64;
        let start = part(n) + (((random >> 40) * room) >> 24) as usize;
        span.copy_from_slice(&text[start.saturating_sub(CONTEXT)..][..SPAN]);
    }
    spans.iter().map(|[a, b, c, window @ ..]| weigh([*a, *b, *c], window)).sum()
}
