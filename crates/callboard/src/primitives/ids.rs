//! Numbers that are unique, and numbers that are unguessable.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number that no other call, entry or stream of this process has.
pub(crate) fn next_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

/// An id that a call of another process, or of an earlier start, is most unlikely to have had.
pub(crate) fn call_id() -> u64 {
    // Of 14 digits at most, which every JSON parser and log store reads exactly.
    static FIRST: LazyLock<u64> = LazyLock::new(|| u64::from_ne_bytes(random()) >> 18);
    *FIRST + next_id()
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}

/// An id that no one can guess.
pub(crate) fn random_id() -> String {
    format!("{:032x}", u128::from_ne_bytes(random()))
}
