//! What each byte adds to the count, given the bytes before it.
//!
//! `tests/tokens/fit.py` writes the tables and indexes them in the same way: change both together.

/// The weight of one token.
pub(crate) const UNIT: i64 = 128;

/// How many earlier bytes a byte's weight depends on.
pub(crate) const CONTEXT: usize = 3;

/// By the classes of four bytes: where words, numbers and runs of spaces or signs begin.
static SHAPES: &[u8; 1 << 12] = include_bytes!("weights/shapes.bin");

/// By a hash of three bytes: a spelling that the vocabulary lacks splits a word.
static SPELLINGS: &[u8; 1 << SPELLING_BITS] = include_bytes!("weights/spellings.bin");
const SPELLING_BITS: u32 = 14;

/// By the first two bytes of a character beyond ASCII, which tell its script.
static SCRIPTS: &[u8; 1 << 12] = include_bytes!("weights/scripts.bin");

/// A character of a rare script takes several tokens, which a byte holds only in coarser steps.
const SCRIPT_STEP: i32 = 4;

static CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a' | b'e' | b'i' | b'o' | b'u' | b'y' => 0,
            b'a'..=b'z' => 1,
            b'A'..=b'Z' => 2,
            b'0'..=b'9' => 3,
            b' ' => 4,
            b'\t' | b'\n' | b'\r' => 5,
            0x80.. => 6,
            _ => 7,
        };
        byte += 1;
    }
    classes
};

/// The last few bytes and their classes, newest in the low bits.
#[derive(Default)]
struct Recent {
    bytes: u32,
    classes: u32,
}

impl Recent {
    fn push(&mut self, byte: u8) {
        self.bytes = (self.bytes << 8) + u32::from(byte);
        self.classes = (self.classes << 3) + u32::from(CLASSES[usize::from(byte)]);
    }

    fn weight(&self) -> i32 {
        // The factor's low byte is zero, so the fourth byte drops out.
        let spelling = self.bytes.wrapping_mul(0x9e37_7900) >> (32 - SPELLING_BITS);
        signed(SHAPES[self.classes as usize % SHAPES.len()]) + signed(SPELLINGS[spelling as usize])
    }
}

/// The weight of `text`, which follows `before`. Either may begin or end inside a character.
#[inline]
pub(crate) fn weigh(before: [u8; CONTEXT], text: &[u8]) -> i32 {
    let mut recent = Recent::default();
    before.into_iter().for_each(|byte| recent.push(byte));
    let mut weight = 0;
    for &byte in text {
        recent.push(byte);
        weight += recent.weight();
    }
    if !text.is_ascii() {
        let mut lead = before[CONTEXT - 1];
        for &byte in text {
            if lead >= 0xc0 {
                let script = usize::from(lead & 0x3f) << 6 | usize::from(byte & 0x3f);
                weight += SCRIPT_STEP * signed(SCRIPTS[script]);
            }
            lead = byte;
        }
    }
    weight
}

fn signed(weight: u8) -> i32 {
    weight.cast_signed().into()
}
