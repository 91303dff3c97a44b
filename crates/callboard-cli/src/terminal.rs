//! Writing to the terminal. Text from a server or a file stays text there.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

/// Spells out the characters that would move the cursor, reorder text or start an escape.
pub(crate) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() || reorders => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Writes to standard output. A reader that has gone, as `head` does, is no failure.
pub(crate) fn write(bytes: &[u8]) -> Result<(), String> {
    let mut output = io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Prints text as whole lines: made harmless for a terminal, and exact for a pipe.
pub(crate) fn print(text: &str) -> Result<(), String> {
    let mut text = if io::stdout().is_terminal() { harmless(text) } else { text.into() };
    if !text.ends_with('\n') {
        text.push('\n');
    }
    write(text.as_bytes())
}

pub(crate) fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "callboard: {}", harmless(&message.to_string()));
}
