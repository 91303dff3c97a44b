//! Pages lose no text, and each page of a JSON document is JSON.
//!
//! The input is a byte for the size of a page, and then the text.

use callboard_protocol::Raw;

pub(crate) fn check(input: &[u8]) {
    let Some((size, Ok(text))) = input.split_first().map(|(size, it)| (size, str::from_utf8(it)))
    else {
        return;
    };
    // The smallest budget leaves 80 tokens for a page.
    let pages = crate::pages::split(vec![text], 80 + usize::from(*size));
    let blocks: Vec<_> = pages.iter().flat_map(|page| &page.blocks).map(String::as_str).collect();
    assert!(pages.len() <= text.len());
    let is_document = text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if !is_document {
        return assert_eq!(blocks.concat(), text);
    }
    if pages.iter().any(|page| page.is_quoted) {
        let unquoted = blocks.iter().map(|block| Raw::parse(block).unwrap().text().unwrap());
        return assert_eq!(unquoted.collect::<String>(), text.trim());
    }
    for block in blocks {
        serde_json::from_str::<serde::de::IgnoredAny>(block).unwrap();
    }
}
