//! Reading a stream a line at a time.

use callboard_protocol::LineFramer;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The lines of a stream, each within a limit.
pub struct Lines<R> {
    input: R,
    framer: LineFramer,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// For lines of up to `limit` bytes.
    pub fn new(input: R, limit: usize) -> Self {
        Self { input, framer: LineFramer::new(limit), has_ended: false }
    }

    /// The next line that is not blank, or `None` once the stream has ended or failed. It is safe
    /// to cancel: a line that is half read is kept.
    pub async fn next(&mut self) -> Option<callboard_protocol::Frame<'_>> {
        while !self.has_line() && !self.has_ended {
            self.has_ended = !matches!(self.input.read_buf(self.framer.buffer()).await, Ok(1..));
            self.has_ended.then(|| self.framer.finish());
        }
        self.framer.next_frame()
    }

    /// Whether a line is there without reading more.
    pub fn has_line(&mut self) -> bool {
        self.framer.has_frame()
    }
}
