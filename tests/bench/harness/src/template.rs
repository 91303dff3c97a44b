//! A message with holes where its request id goes, so that timed code needs no JSON work.

use memchr::memmem;

use crate::protocol::FIRST_ID;

const ID_DIGITS: usize = FIRST_ID.ilog10() as usize + 1;

pub struct Template {
    bytes: Vec<u8>,
    /// Where each occurrence of the id starts.
    holes: Vec<usize>,
}

impl Template {
    /// Makes a template from a message that carries `id`.
    pub fn new(bytes: Vec<u8>, id: u64) -> Self {
        let holes = memmem::find_iter(&bytes, &id.to_string()).collect();
        Self { bytes, holes }
    }

    pub fn with(&self, id: u64) -> Vec<u8> {
        let mut message = Vec::new();
        self.write(id, &mut message);
        message
    }

    /// Appends the message to `output`, with `id` in the holes.
    pub fn write(&self, id: u64, output: &mut Vec<u8>) {
        let start = output.len();
        output.extend_from_slice(&self.bytes);
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(id).as_bytes();
        for hole in &self.holes {
            output[start + hole..][..ID_DIGITS].copy_from_slice(digits);
        }
    }

    /// The id in `message`, if it is this template with the same id in every hole.
    pub fn id_in(&self, message: &[u8]) -> Option<u64> {
        if message.len() != self.bytes.len() {
            return None;
        }
        let digits = &message[*self.holes.first()?..][..ID_DIGITS];
        let mut from = 0;
        for &hole in &self.holes {
            if message[from..hole] != self.bytes[from..hole] || !message[hole..].starts_with(digits)
            {
                return None;
            }
            from = hole + ID_DIGITS;
        }
        if message[from..] != self.bytes[from..] {
            return None;
        }
        str::from_utf8(digits).ok()?.parse().ok()
    }
}
