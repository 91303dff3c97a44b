//! The limit on how deeply a message may nest.

/// The deepest nesting of arrays and objects in a message. It is far beyond any real arguments,
/// and below serde_json's own limit of 128, so that a message is refused in one place.
pub const MAX_NESTING: usize = 100;

/// Whether valid JSON nests deeper than [`MAX_NESTING`].
pub(crate) fn too_deep(json: &[u8]) -> bool {
    // Most messages have too few brackets to need a closer look.
    if memchr::memchr2_iter(b'{', b'[', json).nth(MAX_NESTING).is_none() {
        return false;
    }
    let mut depth = 0usize;
    let mut at = 0;
    while let Some(byte) = json.get(at) {
        match byte {
            b'{' | b'[' if depth == MAX_NESTING => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => at = closing_quote(json, at + 1),
            _ => {}
        }
        at += 1;
    }
    false
}

fn closing_quote(json: &[u8], start: usize) -> usize {
    let is_unescaped = |&quote: &usize| {
        json[start..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
    };
    memchr::memchr_iter(b'"', &json[start..])
        .map(|offset| start + offset)
        .find(is_unescaped)
        .unwrap_or(json.len())
}
