//! The count of message bytes that the process holds for clients.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

/// Process-wide, like the memory that it stands for.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// Charges round down to this, so that small messages touch no shared counter. The limits on
/// calls and connections bound what that leaves out.
pub(crate) const PAGE: usize = 4096;

pub(crate) fn held() -> usize {
    HELD.load(Ordering::Relaxed)
}

/// Some bytes that count as held until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Charge(usize);

impl Charge {
    pub(crate) fn of(bytes: usize) -> Self {
        let mut charge = Self::default();
        charge.resize(bytes);
        charge
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0
    }

    pub(crate) fn resize(&mut self, bytes: usize) {
        let bytes = bytes / PAGE * PAGE;
        if bytes != self.0 {
            HELD.fetch_add(bytes.wrapping_sub(self.0), Ordering::Relaxed);
            self.0 = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Bytes that count as held until the connection has written them.
pub(crate) fn charged(bytes: Vec<u8>) -> Bytes {
    struct Charged(Vec<u8>, #[expect(dead_code, reason = "held for its drop")] Charge);
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    match bytes.len() {
        0..PAGE => bytes.into(),
        size => Bytes::from_owner(Charged(bytes, Charge::of(size))),
    }
}
