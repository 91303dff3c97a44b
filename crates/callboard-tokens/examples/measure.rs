//! Reads texts, each ended by the byte 0xff, and prints each one's estimate. With `--cost` it
//! prints nanoseconds a call instead, with the text in the cache and out of it (Linux only).

use std::hint::black_box;
use std::io::{self, Read};
use std::{env, fs, thread};

use callboard_tokens::estimate;

fn main() -> io::Result<()> {
    let cost = env::args().any(|argument| argument == "--cost");
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    for text in input.split_inclusive(|&byte| byte == 0xff) {
        let text = str::from_utf8(&text[..text.len() - 1]).map_err(io::Error::other)?;
        if cost {
            let copies = text.repeat((512 << 20) / text.len().max(1) + 1);
            println!("{} {}", nanoseconds(text, text.len()), nanoseconds(&copies, text.len()));
        } else {
            println!("{}", estimate(text));
        }
    }
    Ok(())
}

/// The best of many runs, each of which takes texts of this length from all over `copies`.
fn nanoseconds(copies: &str, length: usize) -> u64 {
    let room = copies.len() - length;
    let calls = 4_000_000 / length.clamp(20, 3000);
    let mut next = 0;
    let mut run = || {
        let before = thread_time();
        for _ in 0..calls {
            let mut text = copies;
            if room > 0 {
                next = (next + 104_395_301) % room;
                text = &copies[copies.floor_char_boundary(next)..];
                text = &text[..text.floor_char_boundary(length)];
            }
            black_box(estimate(black_box(text)));
        }
        (thread_time() - before) / calls as u64
    };
    (0..50).map(|_| run()).min().unwrap_or_default()
}

/// The thread's CPU time, which other work on the machine disturbs less than the wall clock.
fn thread_time() -> u64 {
    // The kernel brings the figure up to date when the thread yields.
    thread::yield_now();
    let figures = fs::read_to_string("/proc/thread-self/schedstat").expect("Linux's statistics");
    figures.split(' ').next().and_then(|time| time.parse().ok()).expect("a time in nanoseconds")
}
