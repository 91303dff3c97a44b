//! One program for all the fuzz targets, of which `FUZZ_TARGET` picks one. Start it with `run`.
//!
//! Parsers that their crates keep private are included by path.
#![no_main]

mod arguments;
mod envelope;
mod headers;
mod paging;
mod settings_file;
mod uri_template;

macro_rules! included {
    ($($name:ident = $path:literal,)*) => {$(
        #[path = $path]
        #[allow(unused, reason = "only its parser is wanted")]
        mod $name;
    )*};
}

included! {
    pages = "../../../crates/callboard/src/output/pages.rs",
    commands = "../../../crates/callboard-cli/src/commands/mod.rs",
    config = "../../../crates/callboard-cli/src/config/mod.rs",
    documents = "../../../crates/callboard-cli/src/documents.rs",
    program = "../../../crates/callboard-cli/src/program.rs",
    terminal = "../../../crates/callboard-cli/src/terminal.rs",
}

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "arguments" => arguments::check,
        "config" => settings_file::check,
        "envelope" => envelope::check,
        "headers" => headers::check,
        "pages" => paging::check,
        "uri_template" => uri_template::check,
        other => panic!("there is no FUZZ_TARGET {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
