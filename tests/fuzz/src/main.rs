//! One program for all the fuzz targets, of which `FUZZ_TARGET` picks one. Start it with `run`.
#![no_main]

mod arguments;
mod envelope;
mod headers;
mod paging;
mod settings_file;
mod uri_template;

// The library keeps it private.
#[path = "../../../crates/callboard/src/paging/pages.rs"]
#[allow(unused, reason = "only its parser is wanted")]
mod pages;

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
