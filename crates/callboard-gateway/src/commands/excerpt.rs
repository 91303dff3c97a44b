//! The start and the end of a command's output, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) struct Excerpt {
    limit: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Excerpt {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, start: Vec::new(), end: VecDeque::new(), left_out: 0 }
    }

    /// Reads to the end, so that the command never blocks or dies for writing too much.
    pub(super) async fn read(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer).await {
            let room = self.limit / 2 - self.start.len();
            let (first, rest) = buffer[..count].split_at(room.min(count));
            self.start.extend(first);
            self.end.extend(rest);
            let excess = (self.start.len() + self.end.len()).saturating_sub(self.limit);
            self.end.drain(..excess);
            self.left_out += excess;
        }
    }

    pub(super) fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
