//! Splitting a byte stream into one message a line.

use std::ops::Range;

/// What the framer found next.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A line that is not blank, without the white space around it.
    Line(&'a [u8]),
    /// A line passed the limit. It is reported once, and the rest of it is discarded.
    TooLong,
}

/// Splits bytes into lines, however they were cut into reads, holding at most one line.
#[derive(Debug)]
pub struct LineFramer {
    buffer: Vec<u8>,
    /// Where the current line starts.
    start: usize,
    /// How far the buffer was searched, so that a long line is not searched again on each read.
    searched: usize,
    discarding: bool,
    /// A frame that has been found and not yet taken: its line, unless that was too long.
    found: Option<Option<Range<usize>>>,
    limit: usize,
}

impl LineFramer {
    /// The room made for each read: what a pipe holds.
    const READ_SIZE: usize = 64 * 1024;

    /// A framer for lines of up to `limit` bytes, not counting the line ending.
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, searched: 0, discarding: false, found: None, limit }
    }

    /// The buffer to append input to.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        if self.start > 0 && self.found.is_none() {
            self.buffer.drain(..self.start);
            self.searched -= self.start;
            self.start = 0;
            // Gives back the memory of one huge line, but not that of a run of large ones.
            self.buffer.shrink_to(16 * Self::READ_SIZE);
        }
        self.buffer.reserve(Self::READ_SIZE);
        &mut self.buffer
    }

    /// Marks the end of input, which completes a last line that has no line ending.
    pub fn finish(&mut self) {
        self.buffer.push(b'\n');
    }

    /// The next frame, or `None` when more input is needed.
    pub fn next_frame(&mut self) -> Option<Frame<'_>> {
        let found = self.found.take().or_else(|| self.find())?;
        Some(found.map_or(Frame::TooLong, |line| Frame::Line(self.buffer[line].trim_ascii())))
    }

    /// Whether [`next_frame`](Self::next_frame) would give one.
    pub fn has_frame(&mut self) -> bool {
        self.found = self.found.take().or_else(|| self.find());
        self.found.is_some()
    }

    fn find(&mut self) -> Option<Option<Range<usize>>> {
        while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self.start..self.searched + offset;
            self.start = line.end + 1;
            self.searched = self.start;
            if std::mem::take(&mut self.discarding) {
                continue;
            }
            if self.is_too_long(&self.buffer[line.clone()]) {
                return Some(None);
            }
            if !is_blank(&self.buffer[line.clone()]) {
                return Some(Some(line));
            }
        }
        self.searched = self.buffer.len();
        if !self.discarding && !self.is_too_long(&self.buffer[self.start..]) {
            return None;
        }
        self.start = self.buffer.len();
        (!std::mem::replace(&mut self.discarding, true)).then_some(None)
    }

    fn is_too_long(&self, line: &[u8]) -> bool {
        line.strip_suffix(b"\r").unwrap_or(line).len() > self.limit
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii().is_empty()
}
