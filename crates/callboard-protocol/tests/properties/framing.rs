//! Splitting a stream into lines.

use callboard_protocol::{Frame, LineFramer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// The frames of `input` when it arrives in reads of these sizes. `None` is a line over the limit.
fn frames(input: &[u8], sizes: &[usize], limit: usize) -> Vec<Option<Vec<u8>>> {
    let (mut framer, mut found, mut rest) = (LineFramer::new(limit), Vec::new(), input);
    let mut drain = |framer: &mut LineFramer| {
        while let Some(frame) = framer.next_frame() {
            found.push(match frame {
                Frame::Line(line) => Some(line.to_vec()),
                Frame::TooLong => None,
            });
        }
    };
    for &size in sizes.iter().cycle() {
        if rest.is_empty() {
            break;
        }
        let (read, after) = rest.split_at(size.min(rest.len()));
        assert!(framer.buffer().len() <= limit + 1, "more than one line and its CR is held");
        framer.buffer().extend(read);
        drain(&mut framer);
        rest = after;
    }
    framer.finish();
    drain(&mut framer);
    found
}

/// The same rules, applied to the whole input at once.
fn expected(input: &[u8], limit: usize) -> Vec<Option<Vec<u8>>> {
    let judge = |line: &[u8]| {
        if line.strip_suffix(b"\r").unwrap_or(line).len() > limit {
            return Some(None);
        }
        let unmarked = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        (!unmarked.iter().all(u8::is_ascii_whitespace)).then(|| Some(line.trim_ascii().to_vec()))
    };
    input.split(|&byte| byte == b'\n').filter_map(judge).collect()
}

fn stream() -> impl Strategy<Value = Vec<u8>> {
    let pieces = ["\n", "\r\n", "\r", " ", "\t", "\u{feff}", "{}", "é", "\0", "0123456789"];
    let piece = prop_oneof![
        4 => select(pieces.to_vec()).prop_map(Vec::from),
        1 => vec(any::<u8>(), 0..8),
    ];
    vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn frames_do_not_depend_on_how_the_input_is_cut(
        input in stream(),
        sizes in vec(1..40usize, 1..6),
        limit in 1..40usize,
    ) {
        prop_assert_eq!(frames(&input, &sizes, limit), expected(&input, limit));
    }

    #[test]
    fn a_line_of_just_the_limit_passes_and_one_byte_more_does_not(
        limit in 1..200usize,
        ending in select(vec!["\n", "\r\n"]),
        size in 1..50usize,
    ) {
        let fits = "x".repeat(limit);
        let input = format!("{fits}{ending}{fits}x{ending}{fits}");
        let line = Some(fits.into_bytes());
        prop_assert_eq!(frames(input.as_bytes(), &[size], limit), [line.clone(), None, line]);
    }
}

#[test]
fn a_huge_line_in_small_reads_is_kept_whole_or_discarded_without_being_held() {
    let huge = vec![b'x'; 4 << 20];
    let input = [&huge[..], b"\nnext"].concat();
    let next = Some(b"next".to_vec());
    assert!(frames(&input, &[64], huge.len()) == [Some(huge), next.clone()]);
    assert_eq!(frames(&input, &[64], 100), [None, next]);
}
